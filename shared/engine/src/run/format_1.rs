//! Reading a run as format 1 stores it, where its phase is implied by several fields.

use oncue_model::Time;
use oncue_model::definitions::action::ActionType;
use oncue_model::definitions::flow::{Debounce, Rate};
use oncue_model::values::conversation::Usage;
use oncue_model::values::envelope::Envelope;
use oncue_model::values::name::Name;
use oncue_model::values::outcome::Status;
use oncue_model::values::revision::RevisionId;
use serde::Deserialize;

use super::record::Counts;
use super::retention::Retention;
use super::{End, File, Labels, Lease, Log, Metered, Origin, Phase, QueueName, QueueSlot, Stored};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Run {
    project: Name,
    revision: RevisionId,
    envelope: Envelope,
    kind: ActionType,
    run_as: Option<String>,
    #[serde(default)]
    origin: Origin,
    #[serde(default)]
    files: Vec<File>,
    /// Stored as `[processName, title]`. serde reads a struct from a list of its fields too.
    #[serde(default)]
    labels: Labels,
    status: Status,
    #[serde(default)]
    usage: Usage,
    #[serde(default)]
    attempt: u32,
    started_at: Option<Time>,
    end: Option<End>,
    #[serde(default)]
    log: Log,
    progress: Option<Stored>,
    #[serde(default)]
    flow: Flow,
    place: Option<Place>,
    lease: Option<Lease>,
    resume_at: Option<Time>,
    #[serde(default)]
    nudged: bool,
    #[serde(default)]
    watched: bool,
    due: Option<Time>,
    #[serde(default)]
    tally: Counts,
    #[serde(default)]
    at_most_once: bool,
    #[serde(default)]
    unsettled: bool,
    storage: Storage,
}

/// Each rule is a list of its meter and itself, which reads as a [`Metered`].
#[derive(Default, Deserialize)]
#[serde(default)]
struct Flow {
    debounce: Option<Metered<Debounce>>,
    rate_limit: Option<Metered<Rate>>,
    throttle: Option<Metered<Rate>>,
    debounced: bool,
}

#[derive(Deserialize)]
struct Place {
    line: Option<String>,
    limit: u32,
    standing: Standing,
    #[serde(default)]
    round: u32,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Standing {
    Joining,
    Waiting,
    Holding,
    Leaving,
    Away,
}

#[derive(Deserialize)]
struct Storage {
    days: u32,
    claim: Option<String>,
    #[serde(default)]
    pinned: bool,
    #[serde(default)]
    spread: bool,
}

impl Run {
    fn phase(&self) -> Phase {
        let rate_limit = self.flow.rate_limit.clone();
        match (self.end.clone(), self.lease.clone()) {
            (Some(end), lease) if self.unsettled => return Phase::Finalizing { end, lease },
            (Some(end), _) => return Phase::Ended(end),
            (None, Some(lease)) => return Phase::Running { lease, woken: self.nudged },
            (None, None) => {}
        }
        match (self.flow.debounce.clone(), self.resume_at, rate_limit) {
            (Some(debounce), None, rate_limit) => return Phase::JoiningBurst { debounce, rate_limit },
            (Some(debounce), Some(until), rate_limit) => {
                return Phase::Debouncing { meter: debounce.meter, until, rate_limit };
            }
            (None, _, Some(rate_limit)) => return Phase::CheckingRateLimit(rate_limit),
            (None, _, None) => {}
        }
        // A sleeping run that has been woken has no time.
        let until = self.resume_at.unwrap_or(Time::EPOCH);
        match self.place.as_ref().map(|place| place.standing) {
            Some(Standing::Joining) => Phase::JoiningKeyQueue,
            Some(Standing::Waiting) => Phase::InKeyQueue,
            Some(Standing::Leaving) => Phase::ReleasingKey { until },
            Some(Standing::Away) => Phase::SleepingWithoutKey { until },
            _ if self.resume_at.is_none() => Phase::Ready,
            // Its throttle has reserved this time for it, and does not list it.
            _ if self.status == Status::Queued => Phase::Deferred { until },
            // A retry in format 1 drops the checkpoint.
            _ if self.progress.is_none() => Phase::BackingOff { until },
            _ => Phase::Sleeping { until },
        }
    }

    fn slot(&self) -> Option<QueueSlot> {
        let place = self.place.as_ref()?;
        let queue = match place.line.clone() {
            None => QueueName::ConcurrencyKey,
            Some(name) if name.starts_with(&self.envelope.trigger.to_string()) => QueueName::Webhook(name),
            Some(name) => QueueName::Thread(name),
        };
        Some(QueueSlot { queue, limit: place.limit, round: place.round })
    }
}

impl From<Run> for super::Run {
    fn from(old: Run) -> Self {
        let phase = old.phase();
        let slot = old.slot();
        let Storage { days, claim, pinned, spread } = old.storage;
        // The name of a throttle's meter is followed by its rate.
        let throttle = old.flow.throttle.map(|Metered { meter, rule }| Metered {
            meter: meter.split('-').next().unwrap_or_default().to_owned(),
            rule,
        });
        Self {
            project: old.project,
            revision: old.revision,
            envelope: old.envelope,
            kind: old.kind,
            run_as: old.run_as,
            origin: old.origin,
            labels: old.labels,
            at_most_once: old.at_most_once,
            phase,
            due: old.due,
            slot,
            throttle,
            started_at: old.started_at,
            counts: Counts { attempts: old.attempt, ..old.tally },
            checkpoint: old.progress,
            log: old.log,
            files: old.files,
            usage: old.usage,
            retention: Retention { days, claim, pinned, has_parts: spread },
            debounced: old.flow.debounced,
            crashed: old.status == Status::Interrupted,
            winding_down: false,
            watched: old.watched,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(state: &Value) -> crate::run::Run {
        let id = "3564b0f8-d7a5-4e8a-8b29-8aaaa665a72e";
        let envelope = json!({
            "id": id, "receivedAt": 1, "target": "workflow:w", "trigger": "event:e", "source": "webhook",
        });
        let mut run = json!({
            "project": "p", "revision": "r", "envelope": envelope, "kind": "workflow",
            "storage": {"days": 30},
        });
        run.as_object_mut().unwrap().extend(state.as_object().unwrap().clone());
        serde_json::from_str::<Run>(&run.to_string()).unwrap().into()
    }

    #[test]
    fn each_state_of_format_1_has_a_phase_and_keeps_its_status() {
        let second = json!({"secs": 1, "nanos": 0});
        let debounce = json!({"debounce": ["m", {"period": second, "max_wait": null}]});
        let rate = json!(["m-1-1000", {"limit": 1, "period": second}]);
        let place = |standing: &str| json!({"limit": 1, "standing": standing});
        let lease = json!({"token": 1, "until": 9});
        let end = |outcome: &str| json!({"at": 5, "outcome": outcome, "output": {"inline": {}}});
        let progress = json!({"inline": {}});
        let cases = [
            (json!({"status": "queued", "flow": debounce, "place": place("joining")}), "JoiningBurst"),
            (json!({"status": "queued", "flow": debounce, "resumeAt": 9}), "Debouncing"),
            (json!({"status": "queued", "flow": {"rate_limit": rate}}), "CheckingRateLimit"),
            (json!({"status": "queued", "flow": {"throttle": rate}, "resumeAt": 9}), "Deferred"),
            (json!({"status": "queued", "place": place("joining")}), "JoiningKeyQueue"),
            (json!({"status": "queued", "place": place("waiting")}), "InKeyQueue"),
            (json!({"status": "queued", "place": place("holding"), "labels": [null, "t"]}), "Ready"),
            (json!({"status": "running", "startedAt": 2, "lease": lease, "nudged": true}), "Running"),
            (json!({"status": "interrupted", "startedAt": 2, "tally": {"crashes": 1}}), "Ready"),
            (json!({"status": "waiting", "startedAt": 2, "resumeAt": 9}), "BackingOff"),
            (json!({"status": "waiting", "startedAt": 2, "resumeAt": 9, "progress": progress}), "Sleeping {"),
            (json!({"status": "waiting", "startedAt": 2, "progress": progress}), "Ready"),
            (json!({"status": "waiting", "startedAt": 2, "place": place("leaving")}), "ReleasingKey"),
            (json!({"status": "waiting", "startedAt": 2, "place": place("away")}), "SleepingWithoutKey"),
            (
                json!({"status": "cancelled", "end": end("cancelled"), "unsettled": true, "lease": lease}),
                "Finalizing",
            ),
            (json!({"status": "failed", "end": end("timeout")}), "Ended"),
        ];
        for (state, phase) in cases {
            let run = read(&state);
            assert!(format!("{:?}", run.phase()).starts_with(phase), "{state} gave {:?}", run.phase());
            assert_eq!(run.status().to_string(), state["status"], "{state}");
        }
        let throttled = read(&json!({"status": "queued", "flow": {"throttle": rate}}));
        assert_eq!(throttled.throttle().unwrap().meter, "m");
    }
}
