//! Changing a project: publishing, rolling back, destroying, and the definitions that runs write.
//!
//! Each change is one write that leaves its record due. Whoever made it then brings schedules, rules and
//! waiting runs in line; if they die first, the sweep does.

mod adoption;
mod editor;
mod publisher;
mod reconciler;
mod summary;
mod teardown;

pub use self::editor::{DefinitionEditor, Edit, EditedBy};
pub use self::publisher::Publisher;
pub use self::reconciler::Reconciler;
pub(crate) use self::teardown::Teardown;
