//! What runs keep for later runs: [`Workspaces`], which are folders of files, and [`Documents`].

mod documents;
mod manifest;
mod workspaces;

pub use self::documents::{Condition, Document, Documents, Written};
pub use self::manifest::{Changes, Content, Entry, Kind, Manifest};
pub use self::workspaces::{Workspace, Workspaces};
