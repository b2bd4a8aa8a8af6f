//! Starting a run again.

use crate::flow::Flow;
use crate::redactor::without_links;
use crate::resumption::resumed_already;
use crate::run::{Origin, Run};
use crate::start::Start;
use crate::{Engine, Error, Result};
use oncue_model::definitions::action::{Action, ActionType};
use oncue_model::definitions::trigger::{OnCrash, Recovery};
use oncue_model::definitions::workflow::Workflow;
use oncue_model::definitions::workflow::resume::{StoppingPoint, may_have_acted};
use oncue_model::project::Project;
use oncue_model::values::envelope::{Invoker, InvokerKind, Keys};
use oncue_model::values::folder::Folder;
use oncue_model::values::outcome::{SkipReason, Status};

impl Engine {
    /// A new start of what `run` was started with, under `project`'s definitions and without an idempotency key.
    pub async fn replay_of(&self, run: &Run, project: &Project, caller: &Invoker) -> Result<Start> {
        let (mut input, envelope) = (self.input(run).await?, run.envelope.clone());
        // The caller may have written the script that would get an inbox item's link.
        if caller.kind != InvokerKind::Admin {
            [&mut input.payload, &mut input.action.params]
                .into_iter()
                .for_each(|given| *given = without_links(given));
        }
        let on_crash = if run.at_most_once { OnCrash::Fail } else { OnCrash::Resume };
        let scope =
            |variable: &str| project.trigger_variable(variable, &input.payload, run.origin.scheduled_at);
        let written = match envelope.trigger.split_once(':') {
            Some(("event", name)) => self.run_time_definition(project, Folder::Events, name).await?,
            Some(("scheduler", name)) => self.run_time_definition(project, Folder::Schedules, name).await?,
            Some(("hook", name)) => self.run_time_definition(project, Folder::Hooks, name).await?,
            _ => None,
        };
        let today = written.as_ref().and_then(|written| written.definition.trigger());
        let (action, recovery) = match today
            .or_else(|| project.trigger(&envelope.trigger, &envelope.target))
            .map(|today| (today, today.action.resolve(&scope)))
        {
            Some((today, Ok(action))) => (action, today.recovery.clone()),
            Some((_, Err(error)))
                if run.end.as_ref().is_some_and(|end| end.reason == Some(SkipReason::Validation)) =>
            {
                return Err(Error::Invalid(format!("the run cannot be replayed: {error}")));
            }
            // A delivery's headers are not kept, so `params` that read them stay as they were evaluated.
            Some((today, Err(_))) => (
                Action { params: input.action.params, ..today.action.action.clone() },
                today.recovery.clone(),
            ),
            None => (input.action, Recovery { retry: input.retry, on_crash }),
        };
        Ok(Start {
            keys: Keys { idempotency: None, concurrency: envelope.concurrency_key, thread: envelope.thread },
            attachments: self.read_files(run).await?,
            origin: run.origin_of_replay(),
            recovery,
            // A replay is asked for, so nothing drops it, but it still takes its turn.
            flow: Flow { throttle: run.flow.throttle.clone(), ..Flow::default() },
            concurrency_limit: run.place.as_ref().map_or(1, |place| place.limit),
            line: run.place.as_ref().and_then(|place| place.line.clone()),
            ..Start::new(action, envelope.trigger, envelope.source, input.payload)
        })
    }
}

impl Run {
    pub fn origin_of_replay(&self) -> Origin {
        Origin {
            replay_of: Some(self.id()),
            lineage: self.origin.lineage.clone(),
            scheduled_at: self.origin.scheduled_at,
            key_owner: Some(self.origin.key_owner(self.envelope.invoker.as_ref())),
            lane: self.origin.lane,
            ..Origin::default()
        }
    }
}

impl Engine {
    /// Has `replay` go on where `run` failed. A script has no such place, and starts over.
    pub async fn resume(&self, replay: &mut Start, run: &Run, project: &Project, force: bool) -> Result<()> {
        if !run.status.has_ended() || run.status == Status::Completed {
            return Err(Error::Conflict(format!(
                "run {} is {}; `fromFailed` is for one that has ended without success",
                run.id(),
                run.status
            )));
        }
        if run.kind != ActionType::Script {
            if replay.action.work.target() != run.envelope.target {
                return Err(Error::Conflict(format!("its trigger no longer starts {}", run.envelope.target)));
            }
            replay.origin.resumes = Some(run.id());
            replay.origin.forced = force;
            replay.origin.parent_has_acted = run.origin.parent_has_acted;
            // A second resumption would repeat what the first has done.
            let id = Run::derived_id(run.id(), 0, "resume");
            replay.id = Some(id);
            replay.recovery.retry = None;
            if self.find_run(&run.reference().with_id(id)).await?.is_some() {
                return Ok(());
            }
        }
        let stopped = self.last_that_began(run.clone()).await?;
        let objection = match self.resumed_by(&stopped).await? {
            Some(other) => Some(resumed_already(&other)),
            None => self.objection_to_resuming(&stopped, project).await?,
        };
        match objection.filter(|_| !force) {
            Some(objection) => Err(Error::Conflict(refusal_to_resume(&objection))),
            None => Ok(()),
        }
    }

    /// A resumption that ended before it began stands for the run that it was to resume.
    pub async fn last_that_began(&self, mut run: Run) -> Result<Run> {
        while let Some(id) =
            run.origin.resumes.filter(|_| run.progress.is_none() && run.status != Status::Completed)
        {
            run = self.run(&run.reference().with_id(id)).await?.value;
        }
        Ok(run)
    }

    /// Why going on from where `run` stopped could repeat an effect, or build on one that was undone.
    pub async fn objection_to_resuming(&self, run: &Run, project: &Project) -> Result<Option<String>> {
        Ok(match self.stopping_point(run, project).await? {
            Some((point, workflow)) => point.objection(workflow, run.was_interrupted()),
            None => run.was_interrupted().then(|| may_have_acted(&run.envelope.target)),
        })
    }

    /// `None` if `run` is not of one of the project's workflows.
    pub async fn stopping_point<'a>(
        &self,
        run: &Run,
        project: &'a Project,
    ) -> Result<Option<(StoppingPoint, &'a Workflow)>> {
        let name = run.envelope.target.strip_prefix("workflow:");
        let Some(workflow) = name.and_then(|name| project.workflow(name).ok()) else { return Ok(None) };
        let point = match &run.progress {
            Some(progress) => self.fetch_as(&run.reference(), progress).await?,
            None => StoppingPoint::start_of(workflow),
        };
        Ok(Some((StoppingPoint { parent_has_acted: run.origin.parent_has_acted, ..point }, workflow)))
    }
}

pub fn refusal_to_resume(objection: &str) -> String {
    format!(
        "{objection}. Replay the run from its start, or resume it with `force` once you have made sure that this is safe"
    )
}
