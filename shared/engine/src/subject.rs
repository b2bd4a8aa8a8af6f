//! What a message or a due time asks someone to look at.

use std::time::Duration;

use oncue_model::values::envelope::RunId;
use oncue_model::values::folder::Folder;
use oncue_model::values::name::Name;
use oncue_model::{Json, Time};
use serde::{Deserialize, Serialize};

use crate::Engine;
use crate::lanes::Lane;
use crate::ports::{Key, MAX_DELAY, Message};
use crate::run::Run;
use crate::schedules::ScheduleRef;

/// A run's full name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RunRef {
    pub project: Name,
    pub id: RunId,
}

impl RunRef {
    /// Holds the run's record and its other parts.
    pub fn partition(&self) -> String {
        format!("run/{}/{}", self.project, self.id)
    }

    pub fn part(&self, name: impl Into<String>) -> Key {
        Key::new(self.partition(), name)
    }

    pub fn key(&self) -> Key {
        self.part("run")
    }

    /// Holds the run's blobs.
    pub fn folder(&self) -> String {
        format!("runs/{}/{}", self.project, self.id)
    }

    pub fn with_id(&self, id: RunId) -> Self {
        Self { project: self.project.clone(), id }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Subject {
    Run(RunRef),
    /// Blobs that were written for a run that may never have been.
    Upload(RunRef),
    Schedule {
        #[serde(flatten)]
        schedule: ScheduleRef,
        /// The tick that a delayed message was sent for.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        tick: Option<Time>,
    },
    Project(Name),
    Revision(Name, String),
    Inbox(RunRef),
    Signal(String, String),
    /// Blobs that may be named by no record. This is the partition of the note that lists them.
    Cleanup(String),
    /// One that was written at run time.
    Definition(Name, Folder, Name),
    Throttle {
        project: Name,
        name: String,
        /// The time that a delayed message was sent for.
        wake: Option<Time>,
    },
    /// The runs that wait under the project's flow control, whose rules may have changed.
    FlowRules(Name),
}

impl Subject {
    pub(crate) fn of_key(key: &Key) -> Option<Self> {
        let mut parts = key.partition.split('/');
        let (kind, project, name) = (parts.next()?, parts.next()?.parse().ok()?, parts.next());
        let run = |project| Some(RunRef { project, id: name?.parse().ok()? });
        match (kind, key.sort.as_str()) {
            ("run", "run") => run(project).map(Self::Run),
            ("run", "upload") => run(project).map(Self::Upload),
            ("schedules", name) => Some(Self::Schedule {
                schedule: ScheduleRef { project, name: name.parse().ok()? },
                tick: None,
            }),
            ("inbox", _) => run(project).map(Self::Inbox),
            ("signal", sort) => Some(Self::Signal(key.partition.clone(), sort.into())),
            ("cleanup", _) => Some(Self::Cleanup(key.partition.clone())),
            ("definitions", sort) => {
                let (folder, name) = sort.split_once('/')?;
                Some(Self::Definition(project, folder.parse().ok()?, name.parse().ok()?))
            }
            ("flow", _) => Some(Self::Throttle { project, name: name?.into(), wake: None }),
            ("flow-rules", _) => Some(Self::FlowRules(project)),
            ("project", "pointer") => Some(Self::Project(project)),
            ("project", sort) => Some(Self::Revision(project, sort.strip_prefix("hold/")?.into())),
            _ => None,
        }
    }
}

impl Engine {
    /// Asks a worker to look at `subject`. A failure is only logged: the subject has a due time, and
    /// the sweep sends the message again.
    pub async fn announce(&self, subject: Subject, delay: Duration) {
        self.send(subject, None, false, delay).await
    }

    /// Announces a run in its lane, if `delay` is within a queue's reach. What is left to do for one that has ended
    /// is brief, and does not wait behind work.
    pub(crate) async fn announce_run(&self, run: &Run, delay: Duration) {
        let lane = (!run.status.has_ended()).then(|| run.lane());
        if delay <= MAX_DELAY {
            self.send(run.subject(), lane, run.started_at.is_some() || !delay.is_zero(), delay).await
        }
    }

    async fn send(&self, subject: Subject, lane: Option<Lane>, is_wake_up: bool, delay: Duration) {
        let message = Message { body: Json::of(&subject).to_string(), lane, is_wake_up };
        if let Err(error) = self.ports.queue.send(message, delay).await {
            tracing::warn!(?subject, %error, "a message was not sent; the sweep will send it");
        }
    }

    /// Announces `subject` for the time `at`, if that is within a queue's reach.
    pub async fn announce_at(&self, subject: Subject, at: Time) {
        let delay = at.since(self.now());
        if delay <= MAX_DELAY {
            self.announce(subject, delay).await;
        }
    }
}
