//! What a project consists of: its revisions, the definitions that runs have written, and its secrets.
//!
//! These parts store and read. Changing a project also concerns its schedules and waiting runs, and is in
//! [`deploy`](crate::deploy).

mod definitions;
mod holds;
mod pointer;
mod redactor;
mod revisions;
mod secrets;

pub(crate) use self::definitions::{
    CompiledDefinitions, DefinitionMetadata, StoredDefinition, is_in_revision,
};
pub use self::definitions::{Definitions, FoundWebhook, RunTimeDefinition};
pub(crate) use self::pointer::LiveCache;
pub use self::pointer::{Pointer, Projects, RunTimeSummary, no_project};
pub(crate) use self::redactor::{LINK_MARK, without_links};
pub use self::redactor::{Redacted, Redactor, Redactors};
pub(crate) use self::revisions::CompiledRevisions;
pub use self::revisions::Revisions;
pub(crate) use self::secrets::SecretCache;
pub use self::secrets::SecretReader;
