//! A revision's documents, checked and compiled into definitions.
//!
//! `build` makes a [`Project`] from its [`Bundle`]: `compiler` reads each file, and `references` then checks
//! that what the files name exists. `lookup` and `endpoint` find things in the finished project.

mod build;
pub mod bundle;
mod compiler;
mod endpoint;
mod lookup;
mod references;
mod run_time;
#[cfg(test)]
pub(crate) mod tests;

use std::collections::{BTreeMap, BTreeSet};

use self::bundle::Bundle;
pub use self::bundle::is_config;
use self::compiler::FileReferences;
pub use self::endpoint::{Endpoint, GITHUB_ENDPOINT};
pub use self::run_time::Definition;
use crate::definitions::config::Config;
use crate::definitions::event::Event;
use crate::definitions::hook::Hook;
use crate::definitions::recipe::Recipe;
use crate::definitions::schedule::Schedule;
use crate::definitions::workflow::Workflow;
use crate::parse::problem::Problem;
use crate::values::folder::Folder;
use crate::values::name::Name;
use crate::values::revision::RevisionId;

/// Finding a line takes a pass over the file, so a file reports only this many problems.
const PROBLEMS_PER_FILE: usize = 100;

#[derive(Debug)]
pub struct Project {
    pub revision: RevisionId,
    pub bundle: Bundle,
    pub config: Config,
    pub events: BTreeMap<Name, Event>,
    /// Those in schedules/, and the `cron` triggers of recipes.
    pub schedules: BTreeMap<Name, Schedule>,
    pub hooks: BTreeMap<Name, Hook>,
    pub recipes: BTreeMap<Name, Recipe>,
    pub workflows: BTreeMap<Name, Workflow>,
    /// Those that oncue.yaml lists, in any layer.
    pub workspaces: BTreeSet<Name>,
    /// The path of each definition's document.
    pub definitions: BTreeMap<(Folder, Name), String>,
    /// The documents that definitions run as scripts.
    pub scripts: BTreeSet<String>,
    references: Vec<FileReferences>,
    /// The first problem of each document that could not be read whole, by its path.
    unreadable: BTreeMap<String, Problem>,
}

/// What the names of a recipe's schedules start with. A number follows, so the recipe's name is cut short
/// to keep the whole within the length of a [`Name`].
fn recipe_schedule_prefix(recipe: &str) -> String {
    format!("{recipe:.54}.cron")
}
