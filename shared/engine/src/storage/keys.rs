//! Where each record and blob is stored. Stored keys are written and parsed here, and nowhere else.
//!
//! They never change, so some have other words than the code: `line` for a key queue, `tie` for a dependent.

use std::fmt;

use oncue_model::Time;
use oncue_model::values::envelope::RunId;
use oncue_model::values::folder::Folder;
use oncue_model::values::name::{InnerPath, Name};
use oncue_model::values::revision::RevisionId;
use serde::{Deserialize, Serialize};

use crate::ports::Key;

/// A run's full name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RunRef {
    pub project: Name,
    pub id: RunId,
}

impl RunRef {
    /// Another run of the same project.
    pub fn with_id(&self, id: RunId) -> Self {
        Self { project: self.project.clone(), id }
    }

    /// Of the run's record.
    pub fn key(&self) -> Key {
        RecordKey::Run(self.clone()).into()
    }

    /// Of the run's blobs.
    pub fn folder(&self) -> String {
        BlobFolder::Runs.name(&self.project, self.id)
    }
}

/// A schedule's full name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScheduleRef {
    pub project: Name,
    pub name: Name,
}

/// One event and one value of its correlation key. It is stored as the name of its partition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct SignalChannel {
    pub(crate) project: Name,
    pub(crate) digest: String,
}

impl From<SignalChannel> for String {
    fn from(channel: SignalChannel) -> Self {
        Partition::Signals(channel).to_string()
    }
}

impl TryFrom<String> for SignalChannel {
    type Error = String;

    fn try_from(partition: String) -> Result<Self, String> {
        match RecordKey::parse(&Key::new(&partition, "latest")) {
            Some(RecordKey::LatestSignal(channel)) => Ok(channel),
            _ => Err(format!("`{partition}` is not a partition of signals")),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct KeyQueueId {
    pub project: Name,
    pub digest: String,
}

/// A time as text that sorts in the order of time.
pub(crate) fn time_in_key(at: Time) -> String {
    format!("{:012x}", at.millis())
}

/// Records that are read or deleted together.
#[derive(Clone, Debug)]
pub(crate) enum Partition {
    Project(Name),
    Definitions(Name),
    Documents(Name),
    Workspaces(Name),
    Cursors(Name),
    /// Of all projects, as an event from a rule does not say which project it is for.
    RuleBindings,
    Run(RunRef),
    KeyQueue(KeyQueueId),
    Signals(SignalChannel),
    /// Of one flow rule of a webhook, and one value of its key.
    Meter(Name, String),
    Fleet,
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Project(project) => write!(f, "project/{project}"),
            Self::Definitions(project) => write!(f, "definitions/{project}"),
            Self::Documents(project) => write!(f, "documents/{project}"),
            Self::Workspaces(project) => write!(f, "workspaces/{project}"),
            Self::Cursors(project) => write!(f, "schedules/{project}"),
            Self::RuleBindings => f.write_str("rules"),
            Self::Run(RunRef { project, id }) => write!(f, "run/{project}/{id}"),
            Self::KeyQueue(KeyQueueId { project, digest }) => write!(f, "line/{project}/{digest}"),
            Self::Signals(SignalChannel { project, digest }) => write!(f, "signal/{project}/{digest}"),
            Self::Meter(project, name) => write!(f, "flow/{project}/{name}"),
            Self::Fleet => f.write_str("workers"),
        }
    }
}

/// Every kind of record. A `String` in one is a digest or a random name, unless its comment says otherwise.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum RecordKey {
    Pointer(Name),
    /// With the revision's id, and a suffix for its outline.
    Revision(Name, String),
    RevisionHold(Name, RevisionId),
    Definition(Name, Folder, Name),
    Document(Name, InnerPath),
    /// With the workspace's name.
    Workspace(Name, String),
    Cursor(ScheduleRef),
    RuleBinding(ScheduleRef),

    Run(RunRef),
    Body(RunRef),
    /// The body of a run with an idempotency key.
    IdempotencyClaim(Name, String),
    /// With the name in [`Stored::Item`](crate::run::Stored::Item).
    Value(RunRef, String),
    LogPage {
        run: RunRef,
        number: u32,
        lease: u32,
        write: u32,
    },
    Dependent {
        run: RunRef,
        name: String,
        retries: u32,
    },
    Resumption(RunRef),
    InboxItem(Name, RunId),

    KeyQueue(KeyQueueId),
    KeyQueueChunk {
        queue: KeyQueueId,
        epoch: u32,
        number: u64,
    },
    Meter(Name, String),
    Throttle(Name, String),
    ThrottleWaiter {
        project: Name,
        throttle: String,
        received: Time,
        run: RunId,
    },
    FlowRuleChange(Name),
    FleetMember(String),

    LatestSignal(SignalChannel),
    Signal {
        channel: SignalChannel,
        at: Time,
        sequence: u32,
        id: String,
    },
    SignalClaim(SignalChannel, String),
    SignalWaiter(SignalChannel, RunId),

    /// The clean-up note for the files of a dispatch.
    UploadCleanup(RunRef),
    /// The clean-up note for the payload of a signal.
    SignalCleanup(SignalChannel, String),
    Cleanup(Name, String),

    Refusals {
        project: Name,
        webhook: String,
        kind: &'static str,
    },
    Thread(Name, String),
    Socket(String),
}

impl From<RecordKey> for Key {
    fn from(key: RecordKey) -> Self {
        use RecordKey::*;
        fn at(partition: impl ToString, sort: impl Into<String>) -> Key {
            Key::new(partition.to_string(), sort)
        }
        match key {
            Pointer(project) => at(Partition::Project(project), "pointer"),
            Revision(project, name) => at(Partition::Project(project), format!("revision/{name}")),
            RevisionHold(project, revision) => at(Partition::Project(project), format!("hold/{revision}")),
            Definition(project, folder, name) => Collection::Definitions(project, folder).key(name),
            Document(project, path) => at(Partition::Documents(project), &*path),
            Workspace(project, name) => at(Partition::Workspaces(project), name),
            Cursor(ScheduleRef { project, name }) => at(Partition::Cursors(project), &*name),
            RuleBinding(ScheduleRef { project, name }) => Collection::RuleBindings(project).key(name),

            Run(run) => at(Partition::Run(run), "run"),
            Body(run) => at(Partition::Run(run), "body"),
            IdempotencyClaim(project, claim) => at(format_args!("claim/{project}/{claim}"), "body"),
            Value(run, name) => at(Partition::Run(run), name),
            LogPage { run, number, lease, write } => {
                Collection::LogPages(run).key(format_args!("{number:010}/{lease:010}/{write:010}"))
            }
            Dependent { run, name, retries: 0 } => Collection::Dependents(run).key(name),
            Dependent { run, name, retries } => {
                Collection::Dependents(run).key(format_args!("{name}@{retries}"))
            }
            Resumption(RunRef { project, id }) => at(format_args!("resumption/{project}/{id}"), "resumption"),
            InboxItem(project, id) => at(format_args!("inbox/{project}/{id}"), "item"),

            KeyQueue(queue) => at(Partition::KeyQueue(queue), "line"),
            KeyQueueChunk { queue, epoch, number } => {
                at(Partition::KeyQueue(queue), format!("chunk/{epoch}/{number}"))
            }
            Meter(project, name) => at(Partition::Meter(project, name), "meter"),
            Throttle(project, name) => at(Partition::Meter(project, name), "throttle"),
            ThrottleWaiter { project, throttle, received, run } => {
                Collection::ThrottleWaiters(project, throttle)
                    .key(format_args!("{}{run}", time_in_key(received)))
            }
            FlowRuleChange(project) => at(format_args!("flow-rules/{project}"), "change"),
            FleetMember(name) => at(Partition::Fleet, name),

            LatestSignal(channel) => at(Partition::Signals(channel), "latest"),
            // Format 1 has no sequence. The `n` sorts after the hexadecimal digits of its ids.
            Signal { channel, at, sequence: 0, id } => {
                Collection::Signals(channel).key(time_in_key(at) + &id)
            }
            Signal { channel, at, sequence, id } => {
                Collection::Signals(channel).key(format_args!("{}n{sequence:08x}{id}", time_in_key(at)))
            }
            SignalClaim(channel, claim) => at(Partition::Signals(channel), claim),
            SignalWaiter(channel, run) => Collection::SignalWaiters(channel).key(run),

            UploadCleanup(run) => at(Partition::Run(run), "upload"),
            SignalCleanup(channel, id) => at(Partition::Signals(channel), format!("parcel/{id}")),
            Cleanup(project, name) => at(format_args!("cleanup/{project}/{name}"), "note"),

            Refusals { project, webhook, kind } => at(format_args!("refusals/{project}/{webhook}"), kind),
            Thread(project, name) => at(format_args!("thread/{project}/{name}"), "thread"),
            Socket(connection) => at(format_args!("socket/{connection}"), "session"),
        }
    }
}

impl RecordKey {
    /// Only for the kinds that the sweep, a list or a scan finds and then has to identify. Others give
    /// `None`.
    pub fn parse(key: &Key) -> Option<Self> {
        let mut segments = key.partition.split('/');
        let kind = segments.next()?;
        let project: Name = segments.next()?.parse().ok()?;
        let name = segments.next().unwrap_or_default().to_owned();
        let run = || Some(RunRef { project: project.clone(), id: name.parse().ok()? });
        let channel = || SignalChannel { project: project.clone(), digest: name.clone() };
        let (first, rest) = key.sort.split_once('/').unwrap_or((&key.sort, ""));
        Some(match (kind, first) {
            ("project", "pointer") => Self::Pointer(project),
            ("project", "hold") => Self::RevisionHold(project, rest.parse().ok()?),
            ("definitions", folder) => Self::Definition(project, folder.parse().ok()?, rest.parse().ok()?),
            ("schedules", name) => Self::Cursor(ScheduleRef { project, name: name.parse().ok()? }),
            ("run", "run") => Self::Run(run()?),
            ("run", "upload") => Self::UploadCleanup(run()?),
            ("run", "tie") => {
                let (name, retries) = rest.rsplit_once('@').unwrap_or((rest, "0"));
                Self::Dependent { run: run()?, name: name.to_owned(), retries: retries.parse().ok()? }
            }
            ("inbox", _) => Self::InboxItem(project, name.parse().ok()?),
            ("line", "line") => Self::KeyQueue(KeyQueueId { project, digest: name }),
            ("flow", "throttle") => Self::Throttle(project, name),
            ("flow-rules", _) => Self::FlowRuleChange(project),
            ("signal", "latest") => Self::LatestSignal(channel()),
            ("signal", "parcel") => Self::SignalCleanup(channel(), rest.to_owned()),
            ("cleanup", _) => Self::Cleanup(project, name),
            _ => return None,
        })
    }
}

/// The project that a record belongs to. Every partition of a project has its name in second place.
pub(super) fn project_of(key: &Key) -> &str {
    key.partition.split('/').nth(1).unwrap_or_default()
}

/// Records of one kind that are read in the order of their keys.
#[derive(Clone, Debug)]
pub(crate) enum Collection {
    All(Partition),
    Definitions(Name, Folder),
    /// Those whose path starts with this.
    Documents(Name, String),
    RuleBindings(Name),
    LogPages(RunRef),
    Dependents(RunRef),
    ThrottleWaiters(Name, String),
    Signals(SignalChannel),
    SignalWaiters(SignalChannel),
}

impl Collection {
    /// The key of the member whose name, after what all members share, is `name`.
    pub fn key(self, name: impl fmt::Display) -> Key {
        let (partition, prefix) = match self {
            Self::All(partition) => (partition, String::new()),
            Self::Definitions(project, folder) => (Partition::Definitions(project), format!("{folder}/")),
            Self::Documents(project, prefix) => (Partition::Documents(project), prefix),
            Self::RuleBindings(project) => (Partition::RuleBindings, format!("{project}/")),
            Self::LogPages(run) => (Partition::Run(run), "log/".into()),
            Self::Dependents(run) => (Partition::Run(run), "tie/".into()),
            Self::ThrottleWaiters(project, name) => (Partition::Meter(project, name), "waiting/".into()),
            Self::Signals(channel) => (Partition::Signals(channel), "delivery/".into()),
            Self::SignalWaiters(channel) => (Partition::Signals(channel), "waiter/".into()),
        };
        Key::new(partition.to_string(), format!("{prefix}{name}"))
    }
}

oncue_model::words! {
    /// Each has a folder of blobs for each project. template.yaml grants them to the functions one by one.
    pub(crate) enum BlobFolder {
        Contents = "contents",
        Runs = "runs",
        Revisions = "revisions",
        Shell = "shell",
        Signals = "signals",
        Workspaces = "workspaces",
    }
}

impl BlobFolder {
    pub fn of_project(self, project: &Name) -> String {
        format!("{self}/{project}")
    }

    pub fn name(self, project: &Name, name: impl fmt::Display) -> String {
        format!("{self}/{project}/{name}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_that_the_sweep_finds_is_parsed_back() {
        let project = Name::default_project();
        let run = RunRef { project: project.clone(), id: RunId::from_bits(1) };
        let channel = SignalChannel { project: project.clone(), digest: "ab".into() };
        let keys = [
            RecordKey::Pointer(project.clone()),
            RecordKey::RevisionHold(project.clone(), RevisionId::of(b"")),
            RecordKey::Definition(project.clone(), Folder::Hooks, project.clone()),
            RecordKey::Cursor(ScheduleRef { project: project.clone(), name: project.clone() }),
            RecordKey::Run(run.clone()),
            RecordKey::UploadCleanup(run.clone()),
            RecordKey::Dependent { run: run.clone(), name: channel.clone().into(), retries: 0 },
            RecordKey::Dependent { run: run.clone(), name: "a".into(), retries: 2 },
            RecordKey::InboxItem(project.clone(), run.id),
            RecordKey::KeyQueue(KeyQueueId { project: project.clone(), digest: "ab".into() }),
            RecordKey::Throttle(project.clone(), "ab".into()),
            RecordKey::FlowRuleChange(project.clone()),
            RecordKey::LatestSignal(channel.clone()),
            RecordKey::SignalCleanup(channel, "ab".into()),
            RecordKey::Cleanup(project, "ab".into()),
        ];
        for key in keys {
            let stored = Key::from(key.clone());
            assert_eq!(project_of(&stored), "default");
            assert_eq!(RecordKey::parse(&stored), Some(key));
        }
    }
}
