//! Telling hooks, and the event bus, of what has happened.
//!
//! A hook's run has an id derived from the event and the hook, so telling twice fires it once.

use std::sync::Arc;

use oncue_model::definitions::hook::{Hook, Occasion};
use oncue_model::expression::EvalError;
use oncue_model::project::Project;
use oncue_model::values::envelope::{RunId, Source};
use oncue_model::values::folder::Folder;
use oncue_model::values::name::Name;
use oncue_model::values::outcome::SkipReason;
use oncue_model::values::permission::Permission;
use oncue_model::values::trigger_id::TriggerId;
use oncue_model::{Json, limits};

use crate::dispatch::{Dispatcher, Skip, Start};
use crate::ports::Rules;
use crate::project::{Definitions, Projects};
use crate::run::Run;
use crate::views::{RunView, Views};
use crate::{Error, Result, digest};

/// Those who hear of one event.
pub(crate) struct Audience {
    /// The live revision.
    pub project: Arc<Project>,
    occasion: Occasion,
    hooks: Vec<(Name, Hook)>,
}

pub(crate) struct Hooks {
    pub projects: Arc<Projects>,
    pub definitions: Arc<Definitions>,
    pub dispatcher: Arc<Dispatcher>,
    pub views: Arc<Views>,
    pub bus: Option<Arc<dyn Rules>>,
}

impl Hooks {
    pub async fn tell_of_end(&self, run: &Run) -> Result<()> {
        let Some(audience) = self.audience(run, Occasion::RunEnded(run.kind, run.status())).await? else {
            return Ok(());
        };
        let redactor = self.views.redactors.for_run(run).await?;
        let summary = Json::of(&RunView::summary(run, &redactor));
        // The whole view takes reads, and only hooks get it.
        let whole =
            if audience.hooks.is_empty() { Json::null() } else { Json::of(&self.views.run(run).await?) };
        self.tell(&audience, run, run.id(), &summary, |_| whole.clone()).await
    }

    /// Who listens for something that the run `cause` has brought about. `None` if the project has no hooks,
    /// and publishes no events.
    pub async fn audience(&self, cause: &Run, occasion: Occasion) -> Result<Option<Audience>> {
        let Some(live) = self.projects.cached(&cause.project).await?.filter(|live| live.is_watched) else {
            return Ok(None);
        };
        let project = live.project.clone();
        // The event waits until it is known which hooks want it.
        project.require_all_readable(Folder::Hooks).map_err(Error::unreadable)?;
        let written =
            if live.run_time.has_hooks { self.definitions.all_hooks(&project).await? } else { Vec::new() };
        let written = written.iter().filter_map(|written| Some((&written.name, written.definition.hook()?)));
        let listens = |(name, hook): &(&Name, &Hook)| {
            let author = hook.trigger.author.invoker.as_ref();
            let may_read = author.is_none_or(|author| cause.is_open_to(author, &Permission::ReadRuns));
            hook.listens_for(occasion) && may_read && !cause.origin.lineage.hooks.contains(name)
        };
        let listening = project.hooks.iter().chain(written).filter(listens);
        let hooks = listening.map(|(name, hook)| (name.clone(), hook.clone())).collect();
        Ok(Some(Audience { project, occasion, hooks }))
    }

    /// Fires each hook with what `event_for` gives, and publishes the `summary`. The event is `about` a run
    /// or an inbox item.
    pub async fn tell(
        &self,
        audience: &Audience,
        cause: &Run,
        about: RunId,
        summary: &Json,
        event_for: impl Fn(&Hook) -> Json,
    ) -> Result<()> {
        let project = &audience.project;
        let starts: Vec<_> = (audience.hooks.iter())
            .filter_map(|(name, hook)| Some((name, start_of(project, name, hook, &event_for(hook))?)))
            .collect();
        // None of the hooks that fire here fires for the run of another, or their number would grow without
        // bound.
        let mut excluded = cause.origin.lineage.hooks.clone();
        excluded.extend(starts.iter().map(|(name, _)| (*name).clone()));
        for (name, mut start) in starts {
            start.id = Some(RunId::from_bits(digest(&[&about.to_string(), "hook", name])));
            // A hook must be able to report the run that failed at the limit of depth.
            start.origin.depth = (cause.origin.depth + 1).min(limits::SPAWN_DEPTH);
            start.origin.lineage.hooks.extend(excluded.iter().cloned());
            match self.dispatcher.dispatch(project, start).await {
                Ok(_) => {}
                Err(error) if error.is_transient() => return Err(error),
                Err(error) => {
                    tracing::error!(project = %cause.project, hook = %name, %error, "a hook was refused")
                }
            }
        }
        if let Some(bus) = self.bus.as_ref().filter(|_| project.config.publish_events) {
            bus.publish(&audience.occasion.names(), summary).await?;
        }
        Ok(())
    }
}

/// `None` if the hook's filter rules the event out. Events differ in their members, so a missing one does
/// that too. Any other failure of the filter is kept as a skipped run.
fn start_of(project: &Project, name: &Name, hook: &Hook, event: &Json) -> Option<Start> {
    let scope = |variable: &str| project.trigger_variable(variable, event, None);
    let failure = match hook.filter.as_ref().map_or(Ok(true), |filter| filter.holds(&scope)) {
        Ok(true) => None,
        Ok(false) | Err(EvalError::Missing { .. }) => return None,
        Err(error) => Some(error),
    };
    let mut start =
        Start::by(&hook.trigger, TriggerId::Hook(name.clone()), Source::Hook, event.clone(), &scope);
    if let Some(error) = failure {
        start.skip = Some(Skip { reason: SkipReason::Validation, why: format!("filter: {error}") });
        start.origin.silent = true;
    }
    Some(start)
}
