//! The folders of a project that hold definitions.

use crate::Word;

crate::words! {
    pub enum Folder {
        Events = "events",
        Schedules = "schedules",
        Hooks = "hooks",
        Recipes = "recipes",
        Workflows = "workflows",
    }
}

/// A file's name without `.yaml` or `.yml`. `None` if it has another ending.
pub(crate) fn yaml_stem(file: &str) -> Option<&str> {
    let (stem, extension) = file.rsplit_once('.')?;
    let is_yaml = extension.eq_ignore_ascii_case("yaml") || extension.eq_ignore_ascii_case("yml");
    is_yaml.then_some(stem)
}

impl Folder {
    /// The folder and the name of the definition at `path`, if it is one.
    pub fn of(path: &str) -> Option<(Self, &str)> {
        let (folder, file) = path.split_once('/')?;
        Some((Self::from_word(folder).ok()?, yaml_stem(file)?))
    }
}
