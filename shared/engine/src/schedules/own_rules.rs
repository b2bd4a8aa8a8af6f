//! Schedules whose clock, or source, is an operator's own EventBridge rule.

use oncue_model::definitions::schedule::{Clock, Schedule};
use oncue_model::project::Project;
use oncue_model::values::folder::Folder;
use oncue_model::values::name::Name;
use oncue_model::{Json, Time};
use serde::{Deserialize, Serialize};

use super::fire::Turn;
use super::{Defined, ScheduleRef};
use crate::ports::{Expect, Key};
use crate::records::{Record, Saved};
use crate::{Engine, Error, Result};

/// An event does not say which project it is for, so the bindings of all projects stand together.
const BINDINGS: &str = "rules";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Binding {
    rule: String,
    schedule: ScheduleRef,
    /// Its schedule was written at run time, and is part of no revision.
    #[serde(default)]
    run_time: bool,
}

impl Record for Binding {}

impl Binding {
    fn of(name: ScheduleRef, schedule: &Schedule) -> Option<Self> {
        match &schedule.clock {
            Clock::Rule(rule) if schedule.trigger.enabled => Some(Self {
                rule: rule.clone(),
                schedule: name,
                run_time: schedule.trigger.generation.is_some(),
            }),
            _ => None,
        }
    }
}

fn key(schedule: &ScheduleRef) -> Key {
    Key::new(BINDINGS, format!("{}/{}", schedule.project, schedule.name))
}

#[derive(Deserialize)]
struct Event {
    id: String,
    time: String,
    source: String,
    #[serde(default)]
    resources: Vec<String>,
}

impl Engine {
    async fn bindings(&self, prefix: &str) -> Result<Vec<Saved<Binding>>> {
        self.range(BINDINGS, prefix, "", usize::MAX).await
    }

    /// Records the rules that `project` follows. Without a project, there are none.
    pub(crate) async fn reconcile_bindings(&self, name: &Name, project: Option<&Project>) -> Result<()> {
        let wanted =
            project.into_iter().flat_map(|project| &project.schedules).filter_map(|(own, schedule)| {
                Binding::of(ScheduleRef { project: name.clone(), name: own.clone() }, schedule)
            });
        let (wanted, stored): (Vec<_>, _) = (wanted.collect(), self.bindings(&format!("{name}/")).await?);
        for binding in wanted.iter().filter(|binding| stored.iter().all(|stored| stored.value != **binding)) {
            self.put(key(&binding.schedule), binding.clone(), Expect::Anything).await?;
        }
        for binding in
            stored.iter().filter(|stored| wanted.iter().all(|binding| binding.schedule != stored.schedule))
        {
            let stands_apart = |project: &Project| {
                binding.run_time && !project.schedules.contains_key(&binding.schedule.name)
            };
            if !project.is_some_and(stands_apart) {
                self.delete(&binding.key).await?;
            }
        }
        Ok(())
    }

    /// Records the rule that a run-time schedule follows, if any. Without `schedule`, it has been deleted.
    pub(super) async fn bind_run_time_schedule(
        &self,
        name: &ScheduleRef,
        schedule: Option<&Schedule>,
    ) -> Result<()> {
        match schedule.and_then(|schedule| Binding::of(name.clone(), schedule)) {
            Some(binding) => self.put(key(name), binding, Expect::Anything).await.map(drop),
            None if self.get::<Binding>(&key(name)).await?.is_some() => self.delete(&key(name)).await,
            None => Ok(()),
        }
    }

    /// Starts the schedules that follow the rule which sent `json`, and tells how many there were.
    pub async fn on_rule_event(&self, json: &Json) -> Result<usize> {
        let event: Event = json.read().map_err(|error| {
            Error::Invalid(format!("this is not a whole EventBridge event ({error}); give the rule's target the matched event as its input"))
        })?;
        let (at, mut started): (Time, _) = (event.time.parse().map_err(Error::Invalid)?, 0);
        let mut failure = None;
        for binding in self.bindings("").await? {
            match self.fire_bound(&binding, &event, json, at).await {
                Ok(fired) => started += usize::from(fired),
                Err(error) => failure = Some(error),
            }
        }
        // Lambda then gives the event again, and its id keeps those that did start from starting twice.
        failure.map_or(Ok(started), Err)
    }

    async fn fire_bound(&self, binding: &Binding, event: &Event, json: &Json, at: Time) -> Result<bool> {
        // A scheduled rule names itself in its event. One with a pattern does not, so the pattern is tried.
        let is_clock =
            event.source == "aws.events" && event.resources.iter().any(|arn| arn.contains(":rule/"));
        let is_meant = match &self.ports.rules {
            _ if is_clock => {
                event.resources.iter().any(|arn| arn.ends_with(&format!(":rule/{}", binding.rule)))
            }
            Some(rules) => rules.matches(&binding.rule, json).await?,
            None => false,
        };
        let project = if is_meant { self.live_project(&binding.schedule.project).await? } else { None };
        let Some(project) = project else { return Ok(false) };
        let written = self.run_time_definition(&project, Folder::Schedules, &binding.schedule.name).await?;
        let Ok(defined) = Defined::find(&project, &binding.schedule.name, written.as_deref()) else {
            return Ok(false);
        };
        let mut start =
            defined.start(at, if is_clock { defined.schedule.payload.clone() } else { json.clone() });
        start.keys.idempotency = Some(event.id.clone());
        // Each event is news of its own, and not a later look at the same thing, so none is skipped unasked.
        let turn = if is_clock || defined.schedule.overlap_is_given { Turn::Usual } else { Turn::InOrder };
        self.fire_apart(defined, start, turn).await.map(|_| true)
    }
}
