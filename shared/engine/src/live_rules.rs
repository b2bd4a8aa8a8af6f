//! Holding the runs that wait to the `throttle` and `concurrencyLimit` of the live revision, and not to those
//! that they were accepted under.

use std::time::Duration;

use oncue_model::project::{Endpoint, Project};
use oncue_model::values::envelope::Source;
use oncue_model::values::folder::Folder;
use oncue_model::values::name::Name;
use oncue_model::{Json, Time};
use serde::{Deserialize, Serialize};

use crate::flow::meter_name;
use crate::lifecycle::{Duty, GRACE};
use crate::listing::belonging;
use crate::ports::{Expect, Index, Key, Listing};
use crate::records::{Record, Saved};
use crate::run::{Place, Run, Standing};
use crate::subject::Subject;
use crate::{Engine, Result, line};

/// Names a webhook in any revision, as the envelopes of its runs do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Webhook {
    pub project: Name,
    pub trigger: String,
    pub target: String,
}

impl Webhook {
    pub fn of(run: &Run) -> Self {
        Self {
            project: run.project.clone(),
            trigger: run.envelope.trigger.clone(),
            target: run.envelope.target.clone(),
        }
    }
}

pub(crate) fn is_of_a_webhook(run: &Run) -> bool {
    matches!(run.envelope.source, Source::Webhook | Source::Github)
}

/// For a run that was accepted before its webhook had a `concurrencyLimit`.
pub(crate) fn place_under_limit(endpoint: &Endpoint) -> Option<Place> {
    Some(Place {
        line: Some(line::of_webhook(&endpoint.trigger, &endpoint.name)),
        limit: endpoint.event.flow.concurrency_limit?,
        standing: Standing::Joining,
        round: 0,
    })
}

/// Has the sweep apply a change of rules whose messages are lost.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RuleChange {
    /// By then no process has the earlier rules cached.
    known_to_all: Time,
}

impl Record for RuleChange {
    fn index(&self) -> Index {
        Index { due: Some(self.known_to_all + GRACE), ..Index::default() }
    }
}

fn change_key(project: &Name) -> Key {
    Key::new(format!("flow-rules/{project}"), "change")
}

fn waiting_list(project: &Name) -> String {
    format!("waiting/{project}")
}

/// Lists a line or a throttle as one that a changed rule may concern.
pub(crate) fn with_waiting_runs(project: &Name, key: &Key) -> Listing {
    Listing { list: waiting_list(project), ..belonging(project, key) }
}

impl Engine {
    /// Reads the webhook's live definition. `None` if it has none.
    pub(crate) async fn read_webhook<T>(
        &self,
        webhook: &Webhook,
        read: impl FnOnce(&Project, &Endpoint) -> T,
    ) -> Result<Option<T>> {
        let Some(live) = self.live(&webhook.project).await? else { return Ok(None) };
        if let Some(endpoint) = live.project.endpoint_behind(&webhook.trigger, &webhook.target) {
            return Ok(Some(read(&live.project, &endpoint)));
        }
        let Some(name) = webhook
            .trigger
            .strip_prefix("event:")
            .filter(|name| live.project.require_readable(Folder::Events, name).is_ok())
        else {
            return Ok(None);
        };
        let written = self.run_time_definition(&live.project, Folder::Events, name).await?;
        Ok(written
            .as_ref()
            .and_then(|written| written.endpoint())
            .map(|endpoint| read(&live.project, &endpoint)))
    }

    /// For a run that has yet to start: answers whether it may now. If not, it has been given something to wait for.
    pub(crate) async fn pass_live_rules(&self, run: &mut Saved<Run>, payload: &Json) -> Result<bool> {
        if !is_of_a_webhook(run) {
            return Ok(true);
        }
        // Format 1 has the rate after the name.
        let own = run
            .flow
            .throttle
            .clone()
            .map(|(name, rate)| (name.split('-').next().unwrap_or_default().to_owned(), rate));
        let read = |project: &Project, endpoint: &Endpoint| {
            let control = &endpoint.event.flow;
            let throttle = control.throttle.as_ref().map(|keyed| {
                // A delivery's headers are not kept, so a key that reads them stays as it was.
                let scope = |variable: &str| project.trigger_variable(variable, payload, None);
                let key = keyed.key.as_ref().map_or(Some(String::new()), |key| key.key(&scope).ok());
                let name = match (key, &own) {
                    (None, Some((name, _))) => name.clone(),
                    (key, _) => meter_name("throttle", &endpoint.name, &key.unwrap_or_default()),
                };
                (name, keyed.rule)
            });
            (place_under_limit(endpoint).filter(|_| run.place.is_none()), throttle)
        };
        let live = self.read_webhook(&Webhook::of(run), read).await?;
        match live.unwrap_or((None, own)) {
            (Some(place), _) => {
                let join = |run: &mut Run, now| {
                    run.duty(now) == Duty::Start && run.place.replace(place.clone()).is_none()
                };
                self.change(run, join).await.map(|_| false)
            }
            (None, Some((name, rate))) => self.pass_throttle(run, &name, rate).await,
            (None, None) => Ok(true),
        }
    }

    /// Lets in the runs that a changed rule has made room for.
    pub(crate) async fn apply_flow_rules(&self, project: &Name) -> Result<()> {
        let change = self.get::<RuleChange>(&change_key(project)).await?;
        let change = change.filter(|change| change.known_to_all <= self.now());
        self.projects.forget(project);
        let apply = |key: Key| async move {
            match Subject::of_key(&key) {
                Some(Subject::Throttle { name, .. }) => self.give_slots(project, &name, None).await,
                _ => self.check_line_at(project, &key).await,
            }
        };
        self.for_each_listed(waiting_list(project), apply).await?;
        if let Some(applied) = change {
            self.delete_unchanged(&applied).await?;
        }
        Ok(())
    }

    /// Follows a change of a project's webhooks. [`Self::apply_flow_rules`] is done in the background: now, and
    /// again when no process has the earlier rules cached.
    pub(crate) async fn follow_flow_rules(&self, project: &Name) -> Result<()> {
        let known_to_all = self.now() + self.cache_delay();
        self.put(change_key(project), RuleChange { known_to_all }, Expect::Anything).await?;
        let line_up = |key: Key| async move {
            match Subject::of_key(&key) {
                Some(Subject::Throttle { name, .. }) => self.line_up_backlog(project, &name).await,
                _ => Ok(()),
            }
        };
        self.for_each_listed(waiting_list(project), line_up).await?;
        for delay in [Duration::ZERO, self.cache_delay()] {
            self.announce(Subject::FlowRules(project.clone()), delay).await;
        }
        Ok(())
    }
}
