//! Events, schedules and hooks that runs write. Each is a record of its own, apart from the revisions, so
//! a change costs the same however many there are.
//!
//! A change leaves the record due. Whoever made it brings the schedule's cursor in line; if they die
//! first, the sweep does.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use oncue_model::project::{Definition, Endpoint, Project};
use oncue_model::values::folder::Folder;
use oncue_model::values::name::Name;
use oncue_model::values::permission::Author;
use oncue_model::values::secret::SecretName;
use oncue_model::values::time::HOUR;
use oncue_model::{Json, Time, limits};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::content::WithContent;
use crate::lifecycle::GRACE;
use crate::ports::{Index, Key, Page};
use crate::records::{Put, Record, Saved};
use crate::release::{Pointer, files_of, no_project, pointer_key};
use crate::schedules::Defined;
use crate::{Engine, Error, Result, digest};

/// How many definitions a process keeps compiled.
const COMPILED: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub enum Edit<'a> {
    Create(&'a Json),
    Update(&'a Json),
    Delete,
}

/// The run that makes an edit.
pub struct Editor {
    pub author: Author,
    /// The identity that the definition's runs are recorded under.
    pub run_as: Option<String>,
    /// Names this call, the same way after a crash.
    pub call: String,
}

/// What a project's pointer tells of its run-time definitions, to spare reading them. It only grows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RunTimeSummary {
    pub has_any: bool,
    pub has_events: bool,
    pub has_hooks: bool,
    /// Those that events name.
    pub secrets: BTreeSet<SecretName>,
}

/// What a record says about the text that it carries.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct About {
    /// Of the text. Absent once the definition is deleted.
    digest: Option<String>,
    author: Author,
    run_as: Option<String>,
    /// New each time that the name is created.
    generation: String,
    /// Grows with each change, so that a slow process cannot take a cursor back to an earlier one.
    edition: u64,
    due: Option<Time>,
}

impl About {
    /// A definition of format 1 stays marked as deleted for as long as another process may still be moving it
    /// out of its revision, and would bring it back.
    fn deletion_kept_until(&self) -> Option<Time> {
        let is_adopted = self.generation.is_empty();
        (self.digest.is_none() && is_adopted).then(|| Time::from_millis(self.edition as i64) + HOUR)
    }
}

impl Record for About {
    fn index(&self) -> Index {
        Index { due: self.due, ..Index::default() }
    }
}

type Stored = Saved<WithContent<About>>;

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

/// By the key and version of the record.
#[derive(Default)]
pub(crate) struct Cache(Mutex<HashMap<(Key, u64), Arc<RunTimeDefinition>>>);

pub(crate) fn partition(project: &Name) -> String {
    format!("definitions/{project}")
}

fn key(project: &Name, folder: Folder, name: &str) -> Key {
    Key::new(partition(project), format!("{folder}/{name}"))
}

fn digest_of(text: &Json) -> String {
    format!("{:032x}", digest(&[text.text()]))
}

/// Whether the revision has a definition of this name, which then comes first.
fn is_in_revision(project: &Project, folder: Folder, name: &Name) -> bool {
    project.has_file_for(folder, name) || project.definitions.contains_key(&(folder, name.clone()))
}

impl Engine {
    /// The run-time definition of this name, unless the revision has one.
    pub async fn run_time_definition(
        &self,
        project: &Project,
        folder: Folder,
        name: &str,
    ) -> Result<Option<Arc<RunTimeDefinition>>> {
        project.require_readable(folder, name).map_err(Error::Unreadable)?;
        let Some(name) = name.parse().ok().filter(|name| !is_in_revision(project, folder, name)) else {
            return Ok(None);
        };
        // Anyone can ask for an event, and should not cause a read by it.
        if folder == Folder::Events
            && !self.live(project.name()).await?.is_some_and(|live| live.run_time.has_events)
        {
            return Ok(None);
        }
        match self.get(&key(project.name(), folder, &name)).await? {
            Some(stored) => self.compiled(folder, name, stored).await,
            None => Ok(None),
        }
    }

    /// One page of them, by name.
    pub async fn run_time_definitions(
        &self,
        project: &Project,
        folder: Folder,
        after: Option<&Name>,
    ) -> Result<Page<Arc<RunTimeDefinition>>> {
        let prefix = format!("{folder}/");
        let from = after.map(|name| format!("{prefix}{name} ")).unwrap_or_default();
        let records: Vec<Stored> =
            self.range(&partition(project.name()), &prefix, &from, limits::DEFINITIONS_PER_PAGE).await?;
        let name_of = |stored: &Stored| stored.key.sort[prefix.len()..].to_owned();
        let mut page =
            Page { items: Vec::new(), next: records.get(limits::DEFINITIONS_PER_PAGE - 1).map(name_of) };
        for stored in records {
            let name = name_of(&stored).parse().map_err(Error::Unreadable)?;
            if !is_in_revision(project, folder, &name) {
                page.items.extend(self.compiled(folder, name, stored).await?);
            }
        }
        Ok(page)
    }

    pub(crate) async fn all_run_time_hooks(&self, project: &Project) -> Result<Vec<Arc<RunTimeDefinition>>> {
        let mut page = self.run_time_definitions(project, Folder::Hooks, None).await?;
        let mut all = page.items;
        while let Some(after) = page.next.and_then(|name| name.parse().ok()) {
            page = self.run_time_definitions(project, Folder::Hooks, Some(&after)).await?;
            all.extend(page.items);
        }
        Ok(all)
    }

    async fn compiled(
        &self,
        folder: Folder,
        name: Name,
        stored: Stored,
    ) -> Result<Option<Arc<RunTimeDefinition>>> {
        let key = stored.key.clone();
        if let Some(known) = self.definitions.0.lock().get(&(key.clone(), stored.version)) {
            return Ok(Some(known.clone()));
        }
        let found = self.with_bytes(&key, Some(stored)).await?;
        let Some((stored, text)) = found.filter(|(stored, _)| stored.about.digest.is_some()) else {
            return Ok(None);
        };
        let read = Json::parse(&text)
            .map_err(|error| error.to_string())
            .and_then(|text| Definition::read(folder, &text));
        let mut definition = read.map_err(|why| Error::Unreadable(format!("{folder}/{name}: {why}")))?;
        let About { author, run_as, generation, edition, .. } = stored.value.about;
        if let Some(trigger) = definition.trigger_mut() {
            trigger.author = author;
            trigger.created_by = trigger.created_by.take().or(run_as);
            trigger.generation = Some(generation);
        }
        let compiled = Arc::new(RunTimeDefinition { name, definition, edition });
        let mut cache = self.definitions.0.lock();
        if cache.len() == COMPILED {
            cache.clear();
        }
        cache.insert((key, stored.version), compiled.clone());
        Ok(Some(compiled))
    }

    /// Changes one definition. Doing the same again changes nothing, so a script that is restarted may.
    /// Answers whether anything changed.
    pub async fn define(
        &self,
        project: &Name,
        folder: Folder,
        name: &Name,
        edit: Edit<'_>,
        editor: &Editor,
    ) -> Result<bool> {
        let live = self.live_project(project).await?.ok_or_else(|| no_project(project))?;
        if live.has_file_for(folder, name) {
            return Err(Error::Conflict(format!(
                "{folder}/{name} comes from a file, and only that file can change it"
            )));
        } else if is_in_revision(&live, folder, name) {
            self.revise(project, |live| live.map(files_of).ok_or_else(|| no_project(project)), |_| {})
                .await?;
            self.announce(crate::subject::Subject::Project(project.clone()), std::time::Duration::ZERO).await;
        }
        let text = match edit {
            Edit::Create(text) | Edit::Update(text) => Some(text),
            Edit::Delete => None,
        };
        if let Some(text) = text {
            let definition = Definition::check(folder, text, &live).map_err(Error::Invalid)?;
            if let Some((invoker, trigger)) = editor.author.invoker.as_ref().zip(definition.trigger()) {
                invoker.require_to_start(&trigger.action.action.work).map_err(Error::Forbidden)?;
            }
            self.summarise(
                project,
                folder,
                definition.event().into_iter().flat_map(|event| event.auth.secret_names()).collect(),
            )
            .await?;
        }

        let digest = text.map(digest_of);
        let mut changed = false;
        let change = |before: Option<&About>| {
            let existing = before.filter(|before| before.digest.is_some());
            let is_same = existing.and_then(|existing| existing.digest.as_ref()) == digest.as_ref();
            match (edit, existing) {
                (Edit::Create(_), Some(_)) if !is_same => {
                    return Err(Error::Conflict(format!("{folder}/{name} exists already")));
                }
                (Edit::Update(_), None) => {
                    return Err(Error::NotFound(format!("there is no {folder}/{name}")));
                }
                (Edit::Update(_), Some(existing)) if existing.author != editor.author => {}
                _ if is_same => return Ok(None),
                _ => {}
            }
            changed = true;
            let now = self.now();
            Ok(Some(About {
                digest: digest.clone(),
                author: editor.author.clone(),
                run_as: editor.run_as.clone(),
                generation: existing.map_or(&editor.call, |existing| &existing.generation).clone(),
                edition: before.map_or(0, |before| before.edition + 1).max(now.millis() as u64),
                due: (folder == Folder::Schedules || digest.is_none()).then(|| now + GRACE),
            }))
        };
        let bytes = text.map_or_else(Bytes::new, |text| text.to_string().into());
        self.write_content(project, &key(project, folder, name), &bytes, change).await?;
        self.follow_definition(project, folder, name).await?;
        if folder == Folder::Events && !matches!(edit, Edit::Delete) {
            self.follow_flow_rules(project).await?;
        }
        Ok(changed)
    }

    /// Comes before a definition is written, so that no process can have the one without the other.
    async fn summarise(&self, project: &Name, folder: Folder, secrets: Vec<&SecretName>) -> Result<()> {
        let mut changed = false;
        let add = |pointer: Option<&Pointer>, _| {
            let mut summary = pointer?.run_time.clone();
            summary.has_any = true;
            summary.has_events |= folder == Folder::Events;
            summary.has_hooks |= folder == Folder::Hooks;
            summary.secrets.extend(secrets.iter().copied().cloned());
            changed |= summary != pointer?.run_time;
            pointer
                .filter(|pointer| summary != pointer.run_time)
                .map(|pointer| Pointer { run_time: summary, ..pointer.clone() })
        };
        let written = self.upsert(&pointer_key(project), add).await;
        if changed {
            self.projects.forget(project);
        }
        written.map(drop)
    }

    /// Brings a schedule's cursor in line with its record, and removes a record that is deleted or that a file has replaced.
    pub(crate) async fn follow_definition(&self, project: &Name, folder: Folder, name: &Name) -> Result<()> {
        let key = key(project, folder, name);
        let mut found: Option<Stored> = self.get(&key).await?;
        let Some(live) = self.live_project(project).await?.filter(|_| found.is_some()) else {
            return self.delete_if_orphaned(project, found).await;
        };
        let is_replaced = live.has_file_for(folder, name);
        if is_replaced {
            let delete = |before: Option<&About>| {
                Ok(before.map(|before| About {
                    digest: None,
                    due: Some(self.now() + GRACE),
                    ..before.clone()
                }))
            };
            found = self.write_content(project, &key, &Bytes::new(), delete).await?;
        } else if is_in_revision(&live, folder, name) {
            // It is being moved out of a revision of format 1, and stays due until that is done.
            return Ok(());
        }
        while let Some(stored) = found.filter(|stored| stored.about.due.is_some()) {
            let written = self.compiled(folder, name.clone(), stored.clone()).await?;
            if folder == Folder::Schedules && !is_replaced {
                let defined = Defined::find(&live, name, written.as_deref()).ok();
                self.follow_run_time_schedule(project, name, defined, stored.about.edition).await?;
            }
            let kept_until = stored.about.deletion_kept_until().filter(|until| *until > self.now());
            let is_done = if written.is_none() && kept_until.is_none() {
                self.delete_unchanged(&stored).await?
            } else {
                let mut followed = stored.value.clone();
                followed.about.due = kept_until;
                matches!(self.put(key.clone(), followed, stored.expect()).await?, Put::Done(_))
            };
            found = if is_done { None } else { self.get(&key).await? };
        }
        Ok(())
    }

    /// A run may write a definition while its project is being destroyed.
    async fn delete_if_orphaned(&self, project: &Name, found: Option<Stored>) -> Result<()> {
        match found {
            Some(stored) if self.live_project(project).await?.is_none() => {
                self.delete_unchanged(&stored).await.map(drop)
            }
            _ => Ok(()),
        }
    }

    /// Deletes the run-time definitions that have the name of one of the project's files.
    pub(crate) async fn drop_replaced_definitions(&self, project: &Project) -> Result<()> {
        let of_files = project
            .definitions
            .keys()
            .filter(|(folder, _)| !matches!(folder, Folder::Recipes | Folder::Workflows));
        let drops: Vec<_> =
            of_files.map(|(folder, name)| self.follow_definition(project.name(), *folder, name)).collect();
        stream::iter(drops).buffer_unordered(16).try_collect().await
    }

    /// Gives the run-time definitions that a revision of format 1 holds records of their own, before it is replaced.
    pub(crate) async fn adopt_definitions(&self, live: &Project) -> Result<()> {
        let project = live.name();
        for ((folder, name), path) in &live.definitions {
            let Some(document) = live.bundle.documents.get(path.as_str()) else { continue };
            let Some(author) = &document.author else { continue };
            let mut text =
                Json::parse(&document.bytes).map_err(|error| Error::Unreadable(error.to_string()))?;
            // It will have no rule, so one that an operator has disabled cannot go on pausing it.
            if *folder == Folder::Schedules && self.is_paused_by_rule(project, name).await? {
                let disabled = Json::of(&false);
                let mut members = oncue_model::json::members(text.raw()).unwrap_or_default();
                members.retain(|(member, _)| member != "enabled");
                members.push(("enabled".into(), disabled.raw()));
                text = Json::object(members);
            }
            let event = live.events.get(name).filter(|_| *folder == Folder::Events);
            self.summarise(
                project,
                *folder,
                event.into_iter().flat_map(|event| event.auth.secret_names()).collect(),
            )
            .await?;
            let about = About {
                digest: Some(digest_of(&without_creator(&text))),
                author: author.clone(),
                run_as: None,
                generation: String::new(),
                edition: 0,
                due: (*folder == Folder::Schedules).then(|| self.now() + GRACE),
            };
            let adopt = |before: Option<&About>| Ok(before.is_none().then(|| about.clone()));
            self.write_content(project, &key(project, *folder, name), &text.to_string().into(), adopt)
                .await?;
        }
        Ok(())
    }
}

/// The text as its run wrote it. Format 1 adds `createdBy` to it.
fn without_creator(text: &Json) -> Json {
    let members = oncue_model::json::members(text.raw()).unwrap_or_default();
    Json::object(members.into_iter().filter(|(member, _)| member != "createdBy"))
}
