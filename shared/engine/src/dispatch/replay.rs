//! Starting a run again: from its start, or from where it failed.

use std::sync::Arc;

use oncue_model::definitions::action::{Action, ActionType};
use oncue_model::definitions::trigger::{OnCrash, Recovery};
use oncue_model::definitions::workflow::Workflow;
use oncue_model::definitions::workflow::resume::{StoppingPoint, may_have_acted};
use oncue_model::project::Project;
use oncue_model::values::envelope::{Invoker, InvokerKind, Keys};
use oncue_model::values::outcome::{SkipReason, Status};
use oncue_model::values::target::Target;

use super::{Start, resumed_already};
use crate::project::{Definitions, without_links};
use crate::run::{FlowRules, Input, Origin, QueueName, Run, RunData, Runs};
use crate::storage::Storage;
use crate::{Error, Result};

pub fn refusal_to_resume(objection: &str) -> String {
    format!(
        "{objection}. Replay the run from its start, or resume it with `force` once you have made sure that this is safe"
    )
}

impl Origin {
    pub fn replay_of(run: &Run) -> Self {
        Self {
            replay_of: Some(run.id()),
            lineage: run.origin.lineage.clone(),
            scheduled_at: run.origin.scheduled_at,
            key_owner: Some(run.origin.key_owner(run.envelope.invoker.as_ref())),
            lane: run.origin.lane,
            ..Self::default()
        }
    }
}

pub struct Replays {
    pub(crate) storage: Arc<Storage>,
    pub(crate) runs: Arc<Runs>,
    pub(crate) run_data: Arc<RunData>,
    pub(crate) definitions: Arc<Definitions>,
}

impl Replays {
    /// A new start of what `run` was started with, under `project`'s definitions and without an idempotency
    /// key.
    pub async fn start_of(&self, run: &Run, project: &Project, caller: &Invoker) -> Result<Start> {
        let mut input = self.run_data.input(run).await?;
        // The caller may have written the script that would get an inbox item's link.
        if caller.kind != InvokerKind::Admin {
            input.payload = without_links(&input.payload);
            input.action.params = without_links(&input.action.params);
        }
        let payload = input.payload.clone();
        let (action, recovery) = self.todays_action(run, project, input).await?;
        let envelope = run.envelope.clone();
        let queue = run.slot().map(|slot| slot.queue.clone());
        Ok(Start {
            keys: Keys { idempotency: None, concurrency: envelope.concurrency_key, thread: envelope.thread },
            attachments: self.run_data.attachments(run).await?,
            origin: Origin::replay_of(run),
            recovery,
            // A replay is asked for, so nothing drops it, but it still takes its turn.
            flow: FlowRules { throttle: run.throttle().cloned(), ..FlowRules::default() },
            concurrency_limit: run.slot().map_or(1, |slot| slot.limit),
            webhook_queue: queue.filter(|queue| matches!(queue, QueueName::Webhook(_))),
            ..Start::new(action, envelope.trigger, envelope.source, payload)
        })
    }

    /// What the run's trigger would start now. If the trigger is gone, what it started then.
    async fn todays_action(&self, run: &Run, project: &Project, input: Input) -> Result<(Action, Recovery)> {
        let envelope = &run.envelope;
        let written = match envelope.trigger.definition() {
            Some((folder, name)) => self.definitions.find(project, folder, name).await?,
            None => None,
        };
        let written = written.as_ref().and_then(|written| written.definition.trigger());
        let Some(trigger) = written.or_else(|| project.trigger(&envelope.trigger, &envelope.target)) else {
            let on_crash = if run.at_most_once { OnCrash::Fail } else { OnCrash::Resume };
            return Ok((input.action, Recovery { retry: input.retry, on_crash }));
        };
        let scope =
            |variable: &str| project.trigger_variable(variable, &input.payload, run.origin.scheduled_at);
        let action = match trigger.action.resolve(&scope) {
            Ok(action) => action,
            Err(error) if run.end().is_some_and(|end| end.reason == Some(SkipReason::Validation)) => {
                return Err(Error::Invalid(format!("the run cannot be replayed: {error}")));
            }
            // A delivery's headers are not kept, so `params` that read them stay as they were evaluated.
            Err(_) => Action { params: input.action.params, ..trigger.action.action.clone() },
        };
        Ok((action, trigger.recovery.clone()))
    }

    /// Has `replay` go on where `run` failed. A script has no such place, and starts over.
    pub async fn resume(&self, replay: &mut Start, run: &Run, project: &Project, force: bool) -> Result<()> {
        if !run.has_ended() || run.status() == Status::Completed {
            return Err(Error::Conflict(format!(
                "run {} is {}; `fromFailed` is for one that has ended without success",
                run.id(),
                run.status()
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
            if self.runs.find(&run.reference().with_id(id)).await?.is_some() {
                return Ok(());
            }
        }
        let stopped = self.last_that_began(run.clone()).await?;
        let objection = match self.resumed_by(&stopped).await? {
            Some(other) => Some(resumed_already(&other)),
            None => self.objection_to_resuming(&stopped, project).await?,
        };
        match objection {
            Some(objection) if !force => Err(Error::Conflict(refusal_to_resume(&objection))),
            _ => Ok(()),
        }
    }

    /// A resumption that ended before it began stands for the run that it was to resume.
    pub async fn last_that_began(&self, mut run: Run) -> Result<Run> {
        while let Some(id) = run.origin.resumes.filter(|_| !has_begun(&run)) {
            run = self.runs.get(&run.reference().with_id(id)).await?.value;
        }
        Ok(run)
    }

    /// Why going on from where `run` stopped could repeat an effect, or build on one that was undone.
    pub async fn objection_to_resuming(&self, run: &Run, project: &Project) -> Result<Option<String>> {
        Ok(match self.stopping_point(run, project).await? {
            Some((point, workflow)) => point.objection(workflow, run.was_interrupted()),
            None => run.was_interrupted().then(|| may_have_acted(&run.envelope.target.to_string())),
        })
    }

    /// `None` if `run` is not of one of the project's workflows.
    pub async fn stopping_point<'a>(
        &self,
        run: &Run,
        project: &'a Project,
    ) -> Result<Option<(StoppingPoint, &'a Workflow)>> {
        let Target::Workflow(name) = &run.envelope.target else { return Ok(None) };
        let Ok(workflow) = project.workflow(name) else { return Ok(None) };
        let point = self.run_data.checkpoint(run).await?.unwrap_or_else(|| StoppingPoint::start_of(workflow));
        Ok(Some((StoppingPoint { parent_has_acted: run.origin.parent_has_acted, ..point }, workflow)))
    }
}

/// Whether the run has recorded any work of its own.
pub(super) fn has_begun(run: &Run) -> bool {
    run.checkpoint().is_some() || run.status() == Status::Completed
}
