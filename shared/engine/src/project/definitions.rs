//! Reading the events, schedules and hooks that runs have written. Each is a record of its own, apart from
//! the revisions, so a change costs the same however many there are.

use std::collections::HashMap;
use std::sync::Arc;

use oncue_model::project::{Definition, Endpoint, Project};
use oncue_model::values::folder::Folder;
use oncue_model::values::name::Name;
use oncue_model::values::permission::Author;
use oncue_model::values::target::Target;
use oncue_model::values::trigger_id::TriggerId;
use oncue_model::{Json, Time, limits};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Projects;
use crate::ports::{Index, Key, Page};
use crate::storage::{Collection, Record, RecordKey, Saved, Storage, WithContent};
use crate::{Error, Result};

/// How many definitions a process keeps compiled.
const COMPILED: usize = 4096;

/// What a record says about the definition's text that it carries.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DefinitionMetadata {
    /// Of the text. Absent once the definition is deleted.
    pub digest: Option<String>,
    pub author: Author,
    pub run_as: Option<String>,
    /// New each time that the name is created. Empty for one that was moved out of a revision of format 1.
    pub generation: String,
    /// Grows with each change, so that a slow process cannot take a cursor back to an earlier one.
    /// It is at least the time of the change, in milliseconds.
    pub edition: u64,
    /// Set until what follows from the last change is done.
    pub due: Option<Time>,
}

impl Record for DefinitionMetadata {
    fn index(&self, _: &Key) -> Index {
        Index { due: self.due, ..Index::default() }
    }
}

pub(crate) type StoredDefinition = Saved<WithContent<DefinitionMetadata>>;

#[derive(Debug)]
pub struct RunTimeDefinition {
    pub name: Name,
    pub definition: Definition,
    pub(crate) edition: u64,
}

impl RunTimeDefinition {
    pub fn endpoint(&self) -> Option<Endpoint<'_>> {
        self.definition.event().map(|event| Endpoint::of_event(&self.name, event))
    }
}

/// What [`Definitions::webhook`] has found.
pub struct FoundWebhook<'a> {
    in_revision: Option<Endpoint<'a>>,
    written: Option<Arc<RunTimeDefinition>>,
}

impl FoundWebhook<'_> {
    /// `None` if there is no such webhook.
    pub fn endpoint(&self) -> Option<Endpoint<'_>> {
        self.in_revision.clone().or_else(|| self.written.as_ref()?.endpoint())
    }
}

/// By the key and version of the record.
#[derive(Default)]
pub(crate) struct CompiledDefinitions(Mutex<HashMap<(Key, u64), Arc<RunTimeDefinition>>>);

/// Whether the revision has a definition of this name, which then comes first.
pub(crate) fn is_in_revision(project: &Project, folder: Folder, name: &Name) -> bool {
    project.has_file_for(folder, name) || project.definitions.contains_key(&(folder, name.clone()))
}

pub struct Definitions {
    pub(crate) storage: Arc<Storage>,
    pub(crate) projects: Arc<Projects>,
    pub(crate) compiled: Arc<CompiledDefinitions>,
}

impl Definitions {
    /// The run-time definition of this name, unless the revision has one.
    pub async fn find(
        &self,
        project: &Project,
        folder: Folder,
        name: &str,
    ) -> Result<Option<Arc<RunTimeDefinition>>> {
        project.require_readable(folder, name).map_err(Error::unreadable)?;
        let Some(name) = name.parse().ok().filter(|name| !is_in_revision(project, folder, name)) else {
            return Ok(None);
        };
        // Anyone can post to /events/NAME. In a project without run-time events, that must not cost a read.
        if folder == Folder::Events
            && !self.projects.cached(project.name()).await?.is_some_and(|live| live.run_time.has_events)
        {
            return Ok(None);
        }
        let key = RecordKey::Definition(project.name().clone(), folder, name.clone());
        let Some(stored) = self.storage.get(&key.into()).await? else { return Ok(None) };
        self.compile(folder, name, stored).await
    }

    /// The event of this name: the revision's, or else one that a run has written.
    pub async fn event<'a>(&self, project: &'a Project, name: &str) -> Result<FoundWebhook<'a>> {
        let in_revision = project.event_endpoint(name);
        let written =
            if in_revision.is_none() { self.find(project, Folder::Events, name).await? } else { None };
        Ok(FoundWebhook { in_revision, written })
    }

    /// The webhook behind an envelope's `trigger` and `target`, which may also be a recipe's own.
    pub async fn webhook<'a>(
        &self,
        project: &'a Project,
        trigger: &TriggerId,
        target: &Target,
    ) -> Result<FoundWebhook<'a>> {
        match trigger {
            TriggerId::Event(name) => self.event(project, name).await,
            _ => Ok(FoundWebhook { in_revision: project.endpoint_behind(trigger, target), written: None }),
        }
    }

    /// One page of run-time definitions, by name.
    pub async fn page(
        &self,
        project: &Project,
        folder: Folder,
        after: Option<&Name>,
    ) -> Result<Page<Arc<RunTimeDefinition>>> {
        let all = Collection::Definitions(project.name().clone(), folder);
        let mut scan = self.storage.scan(all.clone());
        if let Some(name) = after {
            scan = scan.starting_after(&all.key(name).sort);
        }
        let mut page = Page { items: Vec::new(), next: None };
        for stored in scan.next_page(limits::DEFINITIONS_PER_PAGE).await?.unwrap_or_default() {
            let Some(RecordKey::Definition(_, _, name)) = RecordKey::parse(&stored.key) else {
                return Err(Error::unreadable(format!("`{}` names no definition", stored.key.sort)));
            };
            page.next = scan.has_more().then(|| name.to_string());
            if !is_in_revision(project, folder, &name) {
                page.items.extend(self.compile(folder, name, stored).await?);
            }
        }
        Ok(page)
    }

    pub(crate) async fn all_hooks(&self, project: &Project) -> Result<Vec<Arc<RunTimeDefinition>>> {
        let mut page = self.page(project, Folder::Hooks, None).await?;
        let mut all = page.items;
        while let Some(after) = page.next.and_then(|name| name.parse().ok()) {
            page = self.page(project, Folder::Hooks, Some(&after)).await?;
            all.extend(page.items);
        }
        Ok(all)
    }

    /// `None` if the definition has been deleted.
    pub(crate) async fn compile(
        &self,
        folder: Folder,
        name: Name,
        stored: StoredDefinition,
    ) -> Result<Option<Arc<RunTimeDefinition>>> {
        let version = (stored.key.clone(), stored.version);
        if let Some(known) = self.compiled.0.lock().get(&version) {
            return Ok(Some(known.clone()));
        }
        let found = self.storage.read_content(stored).await?;
        let Some((metadata, text)) = found.filter(|(metadata, _)| metadata.digest.is_some()) else {
            return Ok(None);
        };
        let place = format!("{folder}/{name}");
        let text = Json::parse(&text).map_err(|error| Error::unreadable_at(&place, error))?;
        let mut definition =
            Definition::read(folder, &text).map_err(|why| Error::unreadable_at(&place, why))?;
        if let Some(trigger) = definition.trigger_mut() {
            trigger.author = metadata.author;
            trigger.created_by = trigger.created_by.take().or(metadata.run_as);
            trigger.generation = Some(metadata.generation);
        }
        let compiled = Arc::new(RunTimeDefinition { name, definition, edition: metadata.edition });
        let mut cache = self.compiled.0.lock();
        if cache.len() == COMPILED {
            cache.clear();
        }
        cache.insert(version, compiled.clone());
        Ok(Some(compiled))
    }
}
