//! Workspaces: named, lasting folders of a project.
//!
//! Files lie in immutable blobs, several to a blob. A manifest says where, and one small record names
//! the manifest, so a change of any number of files is one conditional write.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use futures_util::future::try_join_all;
use oncue_model::project::Project;
use oncue_model::values::envelope::RunId;
use oncue_model::values::name::{InnerPath, Name};
use oncue_model::{Json, Time, limits};
use serde::{Deserialize, Serialize};

use crate::cleanup::{Suspects, pair};
use crate::ports::{Expect, Key};
use crate::records::{Contention, Put, Record, Saved};
use crate::run::Run;
use crate::{Engine, Error, Result, codec};

/// With more blobs than this, the smaller half become one.
const PACKS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    File,
    Executable,
    Folder,
    /// Its content is where it leads.
    Link,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Content {
    pub kind: Kind,
    /// In seconds since the epoch.
    pub modified: u64,
    pub bytes: Bytes,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub kind: Kind,
    pub modified: u64,
    pub size: usize,
    pack: String,
    pack_size: usize,
    offset: usize,
}

pub type Manifest = BTreeMap<InnerPath, Entry>;
/// `None` deletes.
pub type Changes = BTreeMap<InnerPath, Option<Content>>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Head {
    /// The folder of its blobs. A workspace that is made again gets another, out of a deletion's way.
    generation: String,
    manifest: Option<String>,
    /// The run whose turn it is to use a shell here, and until when.
    turn: Option<(RunId, Time)>,
}

impl Record for Head {}

pub(crate) fn partition(project: &Name) -> String {
    format!("workspaces/{project}")
}

pub struct Workspace<'a> {
    engine: &'a Engine,
    project: Name,
    key: Key,
    /// oncue.yaml lists it, so it exists even before it has a record.
    declared: bool,
}

impl Engine {
    pub fn workspace(&self, project: &Project, name: &Name) -> Workspace<'_> {
        Workspace {
            engine: self,
            project: project.name().clone(),
            key: Key::new(partition(project.name()), &**name),
            declared: project.workspaces.contains(name),
        }
    }

    /// For a `name` that no user's workspace can have.
    pub(crate) fn internal_workspace(&self, project: &Name, name: &str) -> Workspace<'_> {
        Workspace {
            engine: self,
            project: project.clone(),
            key: Key::new(partition(project), name),
            declared: true,
        }
    }

    /// The folder of blobs of the workspace whose record has this key, if there is one.
    pub(crate) async fn workspace_folder(&self, key: &Key) -> Result<Option<String>> {
        Ok(self.get::<Head>(key).await?.map(|head| blob(key, &head.generation)))
    }

    /// The blobs that it names.
    pub(crate) async fn workspace_blobs(&self, key: &Key) -> Result<BTreeSet<String>> {
        let mut contention = Contention::default();
        while let Some(head) = self.get::<Head>(key).await? {
            if let Some(manifest) = self.manifest_of(&head).await? {
                return Ok(blobs_of(&head, &manifest));
            }
            contention.next::<Head>(self, key, None).await?;
        }
        Ok(BTreeSet::new())
    }

    /// `None` if a writer has replaced it since `head` was read.
    async fn manifest_of(&self, head: &Saved<Head>) -> Result<Option<Manifest>> {
        let Some(name) = &head.manifest else { return Ok(Some(Manifest::new())) };
        let Some(blob) = self.ports.blobs.get(&blob(&head.key, name)).await? else { return Ok(None) };
        serde_json::from_slice(&codec::decode(&blob)?)
            .map(Some)
            .map_err(|error| Error::Unreadable(error.to_string()))
    }

    pub async fn workspaces(&self, project: &Project) -> Result<BTreeSet<Name>> {
        let stored = self.range::<Head>(&partition(project.name()), "", "", usize::MAX).await?;
        Ok(stored
            .iter()
            .filter_map(|head| head.key.sort.parse().ok())
            .chain(project.workspaces.iter().cloned())
            .collect())
    }
}

/// The full name of one of the blobs of the workspace with this key.
fn blob(key: &Key, name: &str) -> String {
    format!("{}/{}/{name}", key.partition, key.sort)
}

fn blobs_of(head: &Saved<Head>, manifest: &Manifest) -> BTreeSet<String> {
    packs(manifest).keys().chain(&head.manifest).map(|name| blob(&head.key, name)).collect()
}

impl Workspace<'_> {
    fn blob(&self, name: &str) -> String {
        blob(&self.key, name)
    }

    fn empty(&self) -> Head {
        Head { generation: self.engine.fresh_name(), manifest: None, turn: None }
    }

    fn missing(&self) -> Error {
        Error::NotFound(format!("there is no workspace `{}`", self.key.sort))
    }

    pub async fn exists(&self) -> Result<bool> {
        Ok(self.declared || self.engine.get::<Head>(&self.key).await?.is_some())
    }

    /// Answers whether it is new.
    pub async fn create(&self) -> Result<bool> {
        Ok(matches!(self.engine.put(self.key.clone(), self.empty(), Expect::Absent).await?, Put::Done(_))
            && !self.declared)
    }

    /// One that oncue.yaml lists is only emptied.
    pub async fn delete(&self) -> Result<()> {
        let Some(head) = self.engine.get::<Head>(&self.key).await? else { return Ok(()) };
        let suspects = Suspects::Generation { key: pair(&self.key), folder: self.blob(&head.generation) };
        let cleanup = self.engine.plan_cleanup(&self.project, suspects).await?;
        // One that has been made again since is another workspace.
        while let Some(current) =
            self.engine.get::<Head>(&self.key).await?.filter(|current| current.generation == head.generation)
        {
            self.engine.delete_unchanged(&current).await?;
        }
        self.engine.clean_up(cleanup).await;
        Ok(())
    }

    async fn head(&self) -> Result<Saved<Head>> {
        match self.engine.get(&self.key).await? {
            Some(head) => Ok(head),
            None if self.declared => self.engine.create(self.key.clone(), self.empty()).await,
            None => Err(self.missing()),
        }
    }

    /// The entries that `wanted` picks, with their bytes if `with_bytes`, all from one version.
    pub async fn read(
        &self,
        wanted: impl Fn(&InnerPath) -> bool + Send + Sync,
        with_bytes: bool,
    ) -> Result<BTreeMap<InnerPath, (Entry, Bytes)>> {
        let mut contention = Contention::default();
        loop {
            let Some(head) = self.engine.get::<Head>(&self.key).await? else {
                return if self.declared { Ok(BTreeMap::new()) } else { Err(self.missing()) };
            };
            if let Some(mut manifest) = self.engine.manifest_of(&head).await? {
                manifest.retain(|path, _| wanted(path));
                if let Some(found) = self.fetch(manifest, with_bytes).await? {
                    return Ok(found);
                }
            }
            contention.next::<Head>(self.engine, &self.key, None).await?;
        }
    }

    /// `None` if a writer has replaced one of their blobs.
    async fn fetch(
        &self,
        entries: Manifest,
        with_bytes: bool,
    ) -> Result<Option<BTreeMap<InnerPath, (Entry, Bytes)>>> {
        let names = if with_bytes { packs(&entries) } else { BTreeMap::new() };
        let get = |name: String| async move {
            Ok::<_, Error>(self.engine.ports.blobs.get(&self.blob(&name)).await?.map(|pack| (name, pack)))
        };
        let found: Option<BTreeMap<_, _>> =
            try_join_all(names.into_keys().map(get)).await?.into_iter().collect();
        Ok(found.map(|packs| {
            let bytes = |entry: &Entry| {
                packs.get(&entry.pack).map(|pack| pack.slice(entry.offset..entry.offset + entry.size))
            };
            entries
                .into_iter()
                .map(|(path, entry)| (path, (entry.clone(), bytes(&entry).unwrap_or_default())))
                .collect()
        }))
    }

    /// `None` if there is no such file. Links are not followed.
    pub async fn file(&self, path: &InnerPath) -> Result<Option<Bytes>> {
        match self.read(|other| other == path, true).await?.remove(path) {
            Some((entry, _)) if matches!(entry.kind, Kind::Folder | Kind::Link) => {
                Err(Error::Invalid(format!("`{path}` is not a file")))
            }
            found => Ok(found.map(|(_, bytes)| bytes)),
        }
    }

    /// Takes the turn for `run` until `until`, unless it is another's that is still at work.
    pub async fn take_turn(&self, run: &Run, until: Time) -> Result<bool> {
        let (mut head, id) = (self.head().await?, run.id());
        let mut given_up = None;
        if let Some((holder, until)) = head.turn.filter(|(holder, _)| *holder != id) {
            let holder = self.engine.find_run(&run.reference().with_id(holder)).await?;
            // The clock may have jumped, so a worker in this process keeps its turn whatever the time.
            let keeps_it = |holder: Saved<Run>| {
                self.engine.presences.attend(&holder)
                    || holder.is_leased(self.engine.now()) && self.engine.now() < until
            };
            given_up = head.turn.filter(|_| !holder.is_some_and(keeps_it));
        }
        let take = |head: &mut Head, _| {
            head.turn.replace((id, until)).is_none_or(|turn| turn.0 == id || Some(turn) == given_up)
        };
        self.engine.update(&mut head, take).await?;
        Ok(head.turn.is_some_and(|(holder, _)| holder == id))
    }

    pub async fn end_turn(&self, run: RunId) -> Result<()> {
        let Some(mut head) = self.engine.get::<Head>(&self.key).await? else { return Ok(()) };
        self.engine
            .update(&mut head, |head, _| head.turn.take().is_some_and(|(holder, _)| holder == run))
            .await
            .map(drop)
    }

    /// Applies all of the changes to the latest version, or none. With `turn`, only while that run has it.
    pub async fn write(&self, changes: &Changes, turn: Option<RunId>) -> Result<()> {
        let mut contention = Contention::default();
        loop {
            let head = self.head().await?;
            if turn.is_some() && head.turn.map(|(holder, _)| holder) != turn {
                return Err(Error::Conflict(format!(
                    "the turn on workspace `{}` has passed to another run",
                    self.key.sort
                )));
            }
            if self.try_write(head, changes).await? {
                return Ok(());
            }
            contention.next::<Head>(self.engine, &self.key, None).await?;
        }
    }

    /// Answers `false` if another writer was first. This one may have been even earlier, with its reply lost,
    /// and its blobs replaced and deleted since, so the next try shares none with it.
    async fn try_write(&self, head: Saved<Head>, changes: &Changes) -> Result<bool> {
        let engine = self.engine;
        let Some(before) = engine.manifest_of(&head).await? else { return Ok(false) };
        let [pack, repack, manifest] =
            [(); 3].map(|()| format!("{}/{}", head.generation, engine.fresh_name()));
        let after = changed(before.clone(), changes, &pack)?;
        let moved = self.to_repack(&after, &pack).await?;
        let after = changed(after, &moved, &repack)?;

        let written =
            Saved { value: Head { manifest: Some(manifest.clone()), ..head.value.clone() }, ..head.clone() };
        let blobs =
            blobs_of(&head, &before).symmetric_difference(&blobs_of(&written, &after)).cloned().collect();
        let cleanup =
            engine.plan_cleanup(&self.project, Suspects::Workspace { key: pair(&self.key), blobs }).await?;
        self.upload(&pack, changes).await?;
        self.upload(&repack, &moved).await?;
        engine
            .ports
            .blobs
            .put(&self.blob(&manifest), codec::encode(Json::of(&after).text().as_bytes(), 0)?)
            .await?;
        cleanup.require_in_time(engine.now())?;
        let put = engine.put(self.key.clone(), written.value, head.expect()).await?;
        engine.clean_up(cleanup).await;
        Ok(matches!(put, Put::Done(_)))
    }

    async fn upload(&self, pack: &str, changes: &Changes) -> Result<()> {
        let bytes = changes.values().flatten().map(|content| &content.bytes[..]).collect::<Vec<_>>().concat();
        if bytes.is_empty() {
            Ok(())
        } else {
            self.engine.ports.blobs.put(&self.blob(pack), bytes.into()).await
        }
    }

    /// The files of blobs that are mostly dead or too many. They move to a new one, so that a workspace
    /// takes at most twice its size and a few requests to read.
    async fn to_repack(&self, manifest: &Manifest, newest: &str) -> Result<Changes> {
        let mut by_size: Vec<_> = packs(manifest).into_iter().filter(|(name, _)| name != newest).collect();
        by_size.sort_by_key(|(_, live)| *live);
        let small = &by_size[..if by_size.len() > PACKS { PACKS / 2 } else { 0 }];
        let mut moving = manifest.clone();
        moving.retain(|_, entry| {
            let is_in = |(name, _): &&(String, usize)| *name == entry.pack;
            small.iter().find(is_in).is_some()
                || by_size.iter().find(is_in).is_some_and(|(_, live)| 2 * live < entry.pack_size)
        });
        let found = self.fetch(moving, true).await?.unwrap_or_default();
        let content = |(Entry { kind, modified, .. }, bytes)| Some(Content { kind, modified, bytes });
        Ok(found.into_iter().map(|(path, file)| (path, content(file))).collect())
    }
}

/// The blobs that a manifest needs, with how many of their bytes.
fn packs(manifest: &Manifest) -> BTreeMap<String, usize> {
    let mut packs = BTreeMap::new();
    for entry in manifest.values().filter(|entry| entry.size > 0) {
        *packs.entry(entry.pack.clone()).or_default() += entry.size;
    }
    packs
}

/// The manifest after `changes`, whose bytes lie in `pack` in their order.
fn changed(mut manifest: Manifest, changes: &Changes, pack: &str) -> Result<Manifest> {
    let (mut offset, pack_size) = (0, changes.values().flatten().map(|content| content.bytes.len()).sum());
    for (path, content) in changes {
        let Some(Content { kind, modified, bytes }) = content else {
            manifest.remove(path);
            continue;
        };
        manifest.insert(
            path.clone(),
            Entry {
                kind: *kind,
                modified: *modified,
                size: bytes.len(),
                pack: pack.into(),
                pack_size,
                offset,
            },
        );
        offset += bytes.len();
    }
    for path in manifest.keys() {
        let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        if let Some(folder) =
            folders.find(|folder| manifest.get(*folder).is_some_and(|entry| entry.kind != Kind::Folder))
        {
            return Err(Error::Invalid(format!(
                "`{path}` cannot be inside `{folder}`, which is not a folder"
            )));
        }
    }
    if manifest.values().map(|entry| entry.size).sum::<usize>() > limits::WORKSPACE_BYTES
        || manifest.len() > limits::WORKSPACE_FILES
    {
        return Err(Error::TooLarge(format!(
            "the workspace would be over its limit of 256 MiB and {} files",
            limits::WORKSPACE_FILES
        )));
    }
    Ok(manifest)
}
