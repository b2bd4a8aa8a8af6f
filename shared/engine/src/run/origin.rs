//! How a run relates to other runs.

use oncue_model::Time;
use oncue_model::values::envelope::{Invoker, RunId};
use oncue_model::values::permission::Lineage;
use serde::{Deserialize, Serialize};

use crate::storage::is_default;

/// Where a run came from, beyond its envelope.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Origin {
    #[serde(skip_serializing_if = "is_default")]
    pub parent: Option<RunId>,
    /// The parent waits for it.
    #[serde(skip_serializing_if = "is_default")]
    pub awaited: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub depth: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub lineage: Lineage,
    #[serde(skip_serializing_if = "is_default")]
    pub replay_of: Option<RunId>,
    /// A run whose work, as far as it succeeded, this one does not do again.
    #[serde(skip_serializing_if = "is_default")]
    pub resumes: Option<RunId>,
    #[serde(skip_serializing_if = "is_default")]
    pub scheduled_at: Option<Time>,
    /// The resume goes ahead even where that may repeat an effect, or build on one that was undone.
    #[serde(skip_serializing_if = "is_default")]
    pub forced: bool,
    /// A workflow above it has done something outside, which a `catch` route of this one could undo.
    #[serde(skip_serializing_if = "is_default")]
    pub parent_has_acted: bool,
    /// Whose idempotency keys and threads the run uses, if not its invoker's: a replay uses the original's.
    #[serde(skip_serializing_if = "is_default")]
    pub key_owner: Option<KeyOwner>,
    /// The lane that it shares with other runs, if not that of its own trigger.
    #[serde(skip_serializing_if = "is_default")]
    pub lane: Option<u32>,
    /// No hook hears of its end.
    #[serde(skip_serializing_if = "is_default")]
    pub silent: bool,
}

/// The caller within whose runs an idempotency key or a thread counts. Both are empty for runs without one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KeyOwner {
    pub kind: String,
    pub id: String,
}

impl Origin {
    pub fn key_owner(&self, invoker: Option<&Invoker>) -> KeyOwner {
        let of_invoker =
            || invoker.map(|invoker| KeyOwner { kind: invoker.kind.to_string(), id: invoker.id.clone() });
        self.key_owner.clone().or_else(of_invoker).unwrap_or_default()
    }
}
