//! An event, schedule or hook that a run has written. It is read like a file, but is part of no revision.

use super::Project;
use super::bundle::Bundle;
use super::compiler::{Compiler, Partial};
use crate::Json;
use crate::definitions::event::Event;
use crate::definitions::hook::Hook;
use crate::definitions::schedule::Schedule;
use crate::definitions::trigger::Trigger;
use crate::parse::reference::{ReferenceAt, Severity};
use crate::values::folder::Folder;

#[derive(Clone, Debug)]
pub enum Definition {
    Event(Box<Event>),
    Schedule(Box<Schedule>),
    Hook(Box<Hook>),
}

impl Definition {
    /// For one that was checked when it was written. What it names may have gone since.
    pub fn read(folder: Folder, text: &Json) -> Result<Self, String> {
        Self::with_references(folder, text).map(|(definition, _)| definition)
    }

    /// Reads it, and requires that `project` has all that it names.
    pub fn check(folder: Folder, text: &Json, project: &Project) -> Result<Self, String> {
        let (definition, references) = Self::with_references(folder, text)?;
        let issues: Vec<_> = project
            .unresolved("", &references, Severity::Error)
            .map(|issue| format!("{}: {}. {}", issue.code, issue.message, issue.remedy))
            .collect();
        if issues.is_empty() { Ok(definition) } else { Err(issues.join("; ")) }
    }

    fn with_references(folder: Folder, text: &Json) -> Result<(Self, Vec<ReferenceAt>), String> {
        let path = format!("{folder}/definition.yaml");
        let mut bundle = Bundle::default();
        bundle.add("", path.parse()?, text.to_string().into());
        let mut compiler = Compiler::new(&bundle, Partial::Discard);
        let definition = match folder {
            Folder::Events => compiler.file(&path, Event::read).map(Box::new).map(Self::Event),
            Folder::Schedules => compiler.file(&path, Schedule::read).map(Box::new).map(Self::Schedule),
            Folder::Hooks => compiler.file(&path, Hook::read).map(Box::new).map(Self::Hook),
            Folder::Recipes | Folder::Workflows => return Err(format!("{folder} come only from files")),
        };
        let Some(definition) = definition else {
            let problems = compiler.problems.iter();
            let described =
                problems.map(|problem| format!("{}: {}. {}", problem.code, problem.message, problem.remedy));
            return Err(described.collect::<Vec<_>>().join("; "));
        };
        let references = compiler.references.into_iter().flat_map(|file| file.references).collect();
        Ok((definition, references))
    }

    pub fn event(&self) -> Option<&Event> {
        if let Self::Event(event) = self { Some(event) } else { None }
    }

    pub fn schedule(&self) -> Option<&Schedule> {
        if let Self::Schedule(schedule) = self { Some(schedule) } else { None }
    }

    pub fn hook(&self) -> Option<&Hook> {
        if let Self::Hook(hook) = self { Some(hook) } else { None }
    }

    /// An event that is only waited for has none.
    pub fn trigger(&self) -> Option<&Trigger> {
        match self {
            Self::Event(event) => event.trigger.as_ref(),
            Self::Schedule(schedule) => Some(&schedule.trigger),
            Self::Hook(hook) => Some(&hook.trigger),
        }
    }

    pub fn trigger_mut(&mut self) -> Option<&mut Trigger> {
        match self {
            Self::Event(event) => event.trigger.as_mut(),
            Self::Schedule(schedule) => Some(&mut schedule.trigger),
            Self::Hook(hook) => Some(&mut hook.trigger),
        }
    }
}
