//! Schedules whose clock, or source, is an operator's own EventBridge rule.

use oncue_model::definitions::schedule::{Clock, Schedule};
use oncue_model::project::Project;
use oncue_model::values::name::Name;
use oncue_model::{Json, Time};
use serde::{Deserialize, Serialize};

use super::due_ticks::Treatment;
use super::{ScheduleRef, Schedules};
use crate::ports::Key;
use crate::storage::{Collection, Partition, Record, RecordKey};
use crate::{Error, Result};

/// Says that a schedule follows a rule.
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
        let Clock::Rule(rule) = &schedule.clock else { return None };
        let run_time = schedule.trigger.generation.is_some();
        schedule.trigger.enabled.then(|| Self { rule: rule.clone(), schedule: name, run_time })
    }
}

fn key(schedule: &ScheduleRef) -> Key {
    RecordKey::RuleBinding(schedule.clone()).into()
}

/// What oncue reads of an EventBridge event.
#[derive(Deserialize)]
struct RuleEvent {
    id: String,
    time: String,
    source: String,
    #[serde(default)]
    resources: Vec<String>,
}

impl RuleEvent {
    /// Whether a scheduled rule has sent it, and not one with a pattern.
    fn is_scheduled(&self) -> bool {
        self.source == "aws.events" && self.resources.iter().any(|arn| arn.contains(":rule/"))
    }
}

impl Schedules {
    /// Records the rules that `project` follows. Without a project, there are none.
    pub(crate) async fn reconcile_bindings(&self, name: &Name, project: Option<&Project>) -> Result<()> {
        let schedules = project.into_iter().flat_map(|project| &project.schedules);
        let wanted: Vec<_> = schedules
            .filter_map(|(own, schedule)| {
                Binding::of(ScheduleRef { project: name.clone(), name: own.clone() }, schedule)
            })
            .collect();
        let stored = self.storage.all::<Binding>(Collection::RuleBindings(name.clone())).await?;
        for binding in &wanted {
            if stored.iter().all(|stored| stored.value != *binding) {
                self.storage.put(key(&binding.schedule), binding.clone()).await?;
            }
        }
        for binding in &stored {
            let is_wanted = wanted.iter().any(|wanted| wanted.schedule == binding.schedule);
            let is_of_a_run = |project: &Project| {
                binding.run_time && !project.schedules.contains_key(&binding.schedule.name)
            };
            if !is_wanted && !project.is_some_and(is_of_a_run) {
                self.storage.delete(&binding.key).await?;
            }
        }
        Ok(())
    }

    /// Records the rule that a run-time schedule follows, if any. Without `schedule`, it has been deleted.
    pub(super) async fn bind_run_time(&self, name: &ScheduleRef, schedule: Option<&Schedule>) -> Result<()> {
        match schedule.and_then(|schedule| Binding::of(name.clone(), schedule)) {
            Some(binding) => self.storage.put(key(name), binding).await,
            None if self.storage.get::<Binding>(&key(name)).await?.is_some() => {
                self.storage.delete(&key(name)).await
            }
            None => Ok(()),
        }
    }

    /// Starts the schedules that follow the rule which sent `json`, and tells how many there were.
    pub async fn on_rule_event(&self, json: &Json) -> Result<usize> {
        let event: RuleEvent = json.read().map_err(|error| {
            Error::Invalid(format!(
                "this is not a whole EventBridge event ({error}); give the rule's target the matched event as its input"
            ))
        })?;
        let at: Time = event.time.parse().map_err(Error::Invalid)?;
        let mut started = 0;
        let mut failure = None;
        for binding in self.storage.all::<Binding>(Collection::All(Partition::RuleBindings)).await? {
            match self.fire_bound(&binding, &event, json, at).await {
                Ok(has_fired) => started += usize::from(has_fired),
                Err(error) => failure = Some(error),
            }
        }
        // Lambda then gives the event again, and its id keeps those that did start from starting twice.
        failure.map_or(Ok(started), Err)
    }

    async fn is_from_rule(&self, rule: &str, event: &RuleEvent, json: &Json) -> Result<bool> {
        // A scheduled rule names itself in its event. One with a pattern does not, so the pattern is tried.
        if event.is_scheduled() {
            return Ok(event.resources.iter().any(|arn| arn.ends_with(&format!(":rule/{rule}"))));
        }
        let Some(rules) = &self.rules.port else { return Ok(false) };
        rules.matches(rule, json).await
    }

    async fn fire_bound(&self, binding: &Binding, event: &RuleEvent, json: &Json, at: Time) -> Result<bool> {
        if !self.is_from_rule(&binding.rule, event, json).await? {
            return Ok(false);
        }
        let Some(project) = self.projects.current(&binding.schedule.project).await? else { return Ok(false) };
        let Some(defined) = self.find(&project, &binding.schedule.name).await? else { return Ok(false) };
        let payload = if event.is_scheduled() { &defined.schedule.payload } else { json };
        let mut start = defined.start(at, payload.clone());
        start.keys.idempotency = Some(event.id.clone());
        // Each event is news of its own, and not a later look at the same thing, so none is skipped unasked.
        let may_overlap = event.is_scheduled() || defined.schedule.overlap_is_given;
        let treatment = if may_overlap { Treatment::Usual } else { Treatment::InOrder };
        self.fire_outside_timetable(&defined, start, treatment).await.map(|_| true)
    }
}
