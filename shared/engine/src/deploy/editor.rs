//! Writing the events, schedules and hooks that runs define.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use oncue_model::project::{Definition, Project};
use oncue_model::values::folder::Folder;
use oncue_model::values::name::Name;
use oncue_model::values::permission::Author;
use oncue_model::{Json, Time};

use super::Publisher;
use super::publisher::Source;
use crate::flow::LiveRules;
use crate::messages::{Outbox, Subject};
use crate::ports::Key;
use crate::project::{
    DefinitionMetadata, Definitions, Projects, StoredDefinition, is_in_revision, no_project,
};
use crate::schedules::{DefinedSchedule, ScheduleRef, Schedules};
use crate::storage::{Decision, RecordKey, Storage};
use crate::timing::GRACE;
use crate::{Error, Result, hex_digest};

#[derive(Clone, Copy, Debug)]
pub enum Edit<'a> {
    Create(&'a Json),
    Update(&'a Json),
    Delete,
}

/// The run that makes an edit.
pub struct EditedBy {
    pub author: Author,
    /// The identity that the definition's runs are recorded under.
    pub run_as: Option<String>,
    /// Names this call, the same way after a crash.
    pub call: String,
}

impl<'a> Edit<'a> {
    fn text(self) -> Option<&'a Json> {
        match self {
            Self::Create(text) | Self::Update(text) => Some(text),
            Self::Delete => None,
        }
    }

    /// The metadata after this edit. `None` if the edit changes nothing.
    fn apply(
        self,
        before: Option<&DefinitionMetadata>,
        folder: Folder,
        name: &Name,
        by: &EditedBy,
        now: Time,
    ) -> Result<Option<DefinitionMetadata>> {
        let digest = self.text().map(|text| hex_digest(&[text.text()]));
        let existing = before.filter(|before| before.digest.is_some());
        let is_same = existing.and_then(|existing| existing.digest.as_ref()) == digest.as_ref();
        match (self, existing) {
            (Self::Create(_), Some(_)) if !is_same => {
                return Err(Error::Conflict(format!("{folder}/{name} exists already")));
            }
            (Self::Update(_), None) => return Err(Error::NotFound(format!("there is no {folder}/{name}"))),
            // Its runs get the permissions of whoever wrote it last.
            (Self::Update(_), Some(existing)) if existing.author != by.author => {}
            _ if is_same => return Ok(None),
            _ => {}
        }
        Ok(Some(DefinitionMetadata {
            author: by.author.clone(),
            run_as: by.run_as.clone(),
            generation: existing.map_or(&by.call, |existing| &existing.generation).clone(),
            edition: before.map_or(0, |before| before.edition + 1).max(now.millis() as u64),
            due: (folder == Folder::Schedules || digest.is_none()).then(|| now + GRACE),
            digest,
        }))
    }
}

pub struct DefinitionEditor {
    pub(crate) storage: Arc<Storage>,
    pub(crate) outbox: Arc<Outbox>,
    pub(crate) projects: Arc<Projects>,
    pub(crate) definitions: Arc<Definitions>,
    pub(crate) publisher: Arc<Publisher>,
    pub(crate) schedules: Arc<Schedules>,
    pub(crate) live_rules: Arc<LiveRules>,
}

fn key(project: &Name, folder: Folder, name: &Name) -> Key {
    RecordKey::Definition(project.clone(), folder, name.clone()).into()
}

impl DefinitionEditor {
    /// Changes one definition. Doing the same again changes nothing, so a script that is restarted may.
    /// Answers whether anything changed.
    pub async fn edit(
        &self,
        project: &Name,
        folder: Folder,
        name: &Name,
        edit: Edit<'_>,
        by: &EditedBy,
    ) -> Result<bool> {
        let live = self.projects.current(project).await?.ok_or_else(|| no_project(project))?;
        if live.has_file_for(folder, name) {
            return Err(Error::Conflict(format!(
                "{folder}/{name} comes from a file, and only that file can change it"
            )));
        }
        if is_in_revision(&live, folder, name) {
            // The revision has format 1. Its run-time definitions become records first.
            self.publisher.make_live(project, Source::Live).await?;
            self.outbox.send(Subject::Project(project.clone()), Duration::ZERO).await;
        }
        if let Some(text) = edit.text() {
            let definition = Definition::check(folder, text, &live).map_err(Error::Invalid)?;
            if let Some((invoker, trigger)) = by.author.invoker.as_ref().zip(definition.trigger()) {
                invoker.require_to_start(&trigger.target()).map_err(Error::Forbidden)?;
            }
            self.publisher.summarise(project, folder, definition.event()).await?;
        }

        let mut has_changed = false;
        let change = |before: Option<&DefinitionMetadata>| {
            let after = edit.apply(before, folder, name, by, self.storage.now())?;
            has_changed |= after.is_some();
            Ok(after)
        };
        let key = key(project, folder, name);
        let bytes = edit.text().map_or_else(Bytes::new, |text| text.to_string().into());
        self.storage.write_content(project, &key, self.storage.get(&key).await?, &bytes, change).await?;
        self.follow_up(project, folder, name).await?;
        if folder == Folder::Events && edit.text().is_some() {
            self.live_rules.note_change(project).await?;
        }
        Ok(has_changed)
    }

    /// Brings a schedule's cursor in line with its record, and removes a record that is deleted or that a
    /// file has replaced.
    pub(crate) async fn follow_up(&self, project: &Name, folder: Folder, name: &Name) -> Result<()> {
        let key = key(project, folder, name);
        let Some(stored): Option<StoredDefinition> = self.storage.get(&key).await? else { return Ok(()) };
        let Some(live) = self.projects.current(project).await? else {
            // A run has written it while its project was being destroyed.
            return self.storage.delete_if_unchanged(&stored).await.map(drop);
        };
        let mut stored = Some(stored);
        let is_replaced = live.has_file_for(folder, name);
        if is_replaced {
            let due = Some(self.storage.now() + GRACE);
            let mark_deleted = |before: Option<&DefinitionMetadata>| {
                Ok(before.map(|before| DefinitionMetadata { digest: None, due, ..before.clone() }))
            };
            stored = self.storage.write_content(project, &key, stored, &Bytes::new(), mark_deleted).await?;
        } else if is_in_revision(&live, folder, name) {
            // It is being moved out of a revision of format 1, and stays due until that is done.
            return Ok(());
        }

        let live = &*live;
        let follow = |stored: Option<StoredDefinition>| async move {
            let Some(stored) = stored.filter(|stored| stored.metadata.due.is_some()) else {
                return Ok(Decision::Keep(()));
            };
            let written = self.definitions.compile(folder, name.clone(), stored.clone()).await?;
            if folder == Folder::Schedules && !is_replaced {
                let schedule = ScheduleRef { project: project.clone(), name: name.clone() };
                match written.as_deref().and_then(|written| DefinedSchedule::of_run_time(live, written)) {
                    Some(defined) => self.schedules.follow_run_time(&defined).await?,
                    None => self.schedules.forget_run_time(&schedule, stored.metadata.edition).await?,
                }
            }
            let mut followed = stored.value;
            followed.metadata.due =
                followed.metadata.deletion_kept_until().filter(|until| *until > self.storage.now());
            if written.is_none() && followed.metadata.due.is_none() {
                return Ok(Decision::Delete(()));
            }
            Ok(Decision::Put(self.storage.encode(followed)?, ()))
        };
        self.storage.compare_and_swap(&key, stored, follow).await.map(drop)
    }

    /// Deletes the run-time definitions that have the name of one of the project's files.
    pub(super) async fn drop_replaced(&self, project: &Project) -> Result<()> {
        let of_files = project
            .definitions
            .keys()
            .filter(|(folder, _)| !matches!(folder, Folder::Recipes | Folder::Workflows));
        let drops: Vec<_> =
            of_files.map(|(folder, name)| self.follow_up(project.name(), *folder, name)).collect();
        stream::iter(drops).buffer_unordered(16).try_collect().await
    }
}
