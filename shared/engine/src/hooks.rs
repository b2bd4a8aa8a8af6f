//! Telling hooks, and the event bus, of what has happened.
//!
//! A hook's run has an id derived from the event and the hook, so telling twice fires it once.

use oncue_model::definitions::hook::{Hook, Occasion};
use oncue_model::expression::EvalError;
use oncue_model::project::Project;
use oncue_model::values::envelope::{RunId, Source};
use oncue_model::values::folder::Folder;
use oncue_model::values::name::Name;
use oncue_model::values::outcome::SkipReason;
use oncue_model::{Json, limits};

use crate::inbox::InboxItem;
use crate::run::Run;
use crate::start::Start;
use crate::{Engine, Error, Result, digest};

impl Engine {
    /// Whether the end of a run is of interest to anything.
    pub(crate) async fn is_watched(&self, project: &Name) -> Result<bool> {
        Ok(self.live(project).await?.is_some_and(|live| live.is_watched))
    }

    /// Tells of the end of `cause`, or else of the inbox `item` that it made.
    pub(crate) async fn tell(&self, cause: &Run, item: Option<&InboxItem>) -> Result<()> {
        let Some(live) = self.live(&cause.project).await?.filter(|live| live.is_watched) else {
            return Ok(());
        };
        let project = &live.project;
        // The event waits until it is known which hooks want it.
        project.require_all_readable(Folder::Hooks).map_err(Error::Unreadable)?;
        let redactor = self.redactor_for(cause).await?;
        let (occasion, about, brief) = match item {
            Some(item) => (Occasion::InboxItemCreated, item.id, Json::of(&item.view(&redactor))),
            None => (
                Occasion::RunEnded(cause.kind, cause.status),
                cause.id(),
                Json::of(&cause.summary(&redactor)),
            ),
        };
        let written =
            if live.run_time.has_hooks { self.all_run_time_hooks(project).await? } else { Vec::new() };
        let written = written.iter().filter_map(|written| Some((&written.name, written.definition.hook()?)));
        let hears = |(name, hook): &(&Name, &Hook)| {
            let may_read =
                hook.trigger.author.invoker.as_ref().is_none_or(|author| cause.is_open_to(author, "read"));
            hook.listens_for(occasion) && may_read && !cause.origin.lineage.hooks.contains(name)
        };
        let listening: Vec<_> = project.hooks.iter().chain(written).filter(hears).collect();
        if !listening.is_empty() {
            let event = match item {
                Some(item) => Json::of(&self.view_with_link(project, item, &redactor)),
                None => Json::of(&self.view(cause).await?),
            };
            // Whoever may not answer gets no link to do it with.
            let event_for = |hook: &Hook| match item.zip(hook.trigger.author.invoker.as_ref()) {
                Some((item, author)) if item.require_to_answer(author).is_err() => &brief,
                _ => &event,
            };
            let starts = listening
                .into_iter()
                .filter_map(|(name, hook)| Some((name, start_of(project, name, hook, event_for(hook))?)));
            self.fire_hooks(project, about, cause, starts.collect()).await?;
        }
        if let Some(bus) = self.ports.rules.as_ref().filter(|_| project.config.publish_events) {
            bus.publish(&occasion.names(), &brief).await?;
        }
        Ok(())
    }

    /// None of the hooks that fire here fires for the run of another, or their number would grow without bound.
    async fn fire_hooks(
        &self,
        project: &Project,
        about: RunId,
        cause: &Run,
        starts: Vec<(&Name, Start)>,
    ) -> Result<()> {
        let firing = starts.iter().map(|(name, _)| *name);
        let deaf: Vec<_> = cause.origin.lineage.hooks.iter().chain(firing).cloned().collect();
        for (name, mut start) in starts {
            start.id = Some(RunId::from_bits(digest(&[&about.to_string(), "hook", name])));
            // A hook must be able to report the run that failed at the limit of depth.
            start.origin.depth = (cause.origin.depth + 1).min(limits::SPAWN_DEPTH);
            start.origin.lineage.hooks.extend(deaf.iter().cloned());
            match self.dispatch(project, start).await {
                Err(error) if !error.is_transient() => {
                    tracing::error!(project = %cause.project, hook = %name, %error, "a hook was refused")
                }
                result => result.map(|_| ())?,
            }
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
    let mut start = Start::by(&hook.trigger, format!("hook:{name}"), Source::Hook, event.clone(), &scope);
    if let Some(error) = failure {
        start.skip = Some((SkipReason::Validation, format!("filter: {error}")));
        start.origin.silent = true;
    }
    Some(start)
}
