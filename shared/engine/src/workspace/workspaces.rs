//! Workspaces: named, lasting folders of a project.
//!
//! A manifest says where each file lies, and one small record, the head, names the manifest. So a change of
//! any number of files is one conditional write.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::try_join_all;
use oncue_model::Json;
use oncue_model::project::Project;
use oncue_model::values::envelope::RunId;
use oncue_model::values::name::{InnerPath, Name};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::manifest::{Changes, Content, Kind, Manifest, changed, pack_of, packs, to_repack};
use crate::ports::Key;
use crate::storage::{
    Claim, Cleanup, CleanupNote, Collection, Decision, Owner, Partition, Record, RecordKey, Saved, Storage,
    codec,
};
use crate::{Error, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Head {
    /// The folder of its blobs. A workspace that is made again gets another, out of a deletion's way.
    generation: String,
    manifest: Option<String>,
    /// The run that last took the workspace's lock. A run that has lost the lock since cannot write as its
    /// holder.
    #[serde(default)]
    writer: Option<RunId>,
}

impl Record for Head {}

/// The full name of a blob or folder of the workspace whose head has this key.
fn blob(head: &Key, name: &str) -> String {
    format!("{}/{}/{name}", head.partition, head.sort)
}

fn blobs_of(key: &Key, head: &Head, manifest: &Manifest) -> BTreeSet<String> {
    packs(manifest).keys().chain(&head.manifest).map(|name| blob(key, name)).collect()
}

pub struct Workspaces {
    pub(crate) storage: Arc<Storage>,
}

impl Workspaces {
    pub fn open(&self, project: &Project, name: &Name) -> Workspace<'_> {
        Workspace {
            is_declared: project.workspaces.contains(name),
            ..self.open_internal(project.name(), name)
        }
    }

    /// For a `name` that no user's workspace can have.
    pub(super) fn open_internal(&self, project: &Name, name: &str) -> Workspace<'_> {
        let key = RecordKey::Workspace(project.clone(), name.to_owned()).into();
        Workspace {
            workspaces: self,
            storage: &self.storage,
            project: project.clone(),
            key,
            is_declared: true,
        }
    }

    pub async fn names(&self, project: &Project) -> Result<BTreeSet<Name>> {
        let heads =
            self.storage.all::<Head>(Collection::All(Partition::Workspaces(project.name().clone()))).await?;
        let stored = heads.iter().filter_map(|head| head.key.sort.parse().ok());
        Ok(stored.chain(project.workspaces.iter().cloned()).collect())
    }

    /// For a clean-up: the folder and the blobs that the head with this key names.
    pub(crate) async fn named_by(&self, key: &Key) -> Result<BTreeSet<String>> {
        let named = |head: Option<Saved<Head>>| async move {
            let Some(head) = head else { return Ok(Some(BTreeSet::new())) };
            let Some(manifest) = self.manifest(&head).await? else { return Ok(None) };
            let mut named = blobs_of(key, &head, &manifest);
            named.insert(blob(key, &head.generation));
            Ok(Some(named))
        };
        self.storage.read_with_blobs(key, self.storage.get(key).await?, named).await
    }

    /// `None` if a writer has replaced it since `head` was read.
    async fn manifest(&self, head: &Saved<Head>) -> Result<Option<Manifest>> {
        let Some(name) = &head.manifest else { return Ok(Some(Manifest::new())) };
        let Some(data) = self.storage.blobs.get(&blob(&head.key, name)).await? else { return Ok(None) };
        serde_json::from_slice(&codec::decode(&data)?).map(Some).map_err(Error::unreadable)
    }
}

pub struct Workspace<'a> {
    workspaces: &'a Workspaces,
    storage: &'a Storage,
    project: Name,
    key: Key,
    /// oncue.yaml lists it, so it exists even before it has a head.
    is_declared: bool,
}

impl Workspace<'_> {
    fn empty_head(&self) -> Head {
        Head { generation: self.storage.fresh_name(), manifest: None, writer: None }
    }

    fn missing(&self) -> Error {
        Error::NotFound(format!("there is no workspace `{}`", self.key.sort))
    }

    /// For a writer that has found no head. A declared workspace gets one, and the writer begins again.
    async fn create_head<Answer>(&self) -> Result<Decision<Head, Answer>> {
        if !self.is_declared {
            return Err(self.missing());
        }
        self.create().await.map(|_| Decision::ReadAgain)
    }

    pub async fn exists(&self) -> Result<bool> {
        Ok(self.is_declared || self.storage.get::<Head>(&self.key).await?.is_some())
    }

    /// Answers whether it is new.
    pub async fn create(&self) -> Result<bool> {
        let created = self.storage.create(&self.key, self.empty_head()).await?;
        Ok(matches!(created, Claim::Won(_)) && !self.is_declared)
    }

    /// One that oncue.yaml lists is only emptied.
    pub async fn delete(&self) -> Result<()> {
        let Some(head) = self.storage.get::<Head>(&self.key).await? else { return Ok(()) };
        let generation = head.generation.clone();
        let owner = Owner::Workspace(self.key.clone());
        let note = CleanupNote::for_folder(owner, blob(&self.key, &generation), self.storage.now());
        let cleanup = self.storage.plan_cleanup(&self.project, note).await?;
        // One that has been made again since is another workspace.
        self.storage.delete_where(head, |head| head.generation == generation).await?;
        self.storage.try_to_clean_up(&[cleanup], self.workspaces.named_by(&self.key)).await;
        Ok(())
    }

    /// The entries that `is_wanted` picks.
    pub async fn entries(&self, is_wanted: impl Fn(&InnerPath) -> bool + Send + Sync) -> Result<Manifest> {
        self.read(is_wanted, |entries| std::future::ready(Ok(Some(entries)))).await
    }

    /// The contents of the entries that `is_wanted` picks, all from one version.
    pub async fn contents(
        &self,
        is_wanted: impl Fn(&InnerPath) -> bool + Send + Sync,
    ) -> Result<BTreeMap<InnerPath, Content>> {
        self.read(is_wanted, |entries| self.fetch(entries)).await
    }

    /// `None` if there is no such file. Links are not followed.
    pub async fn file(&self, path: &InnerPath) -> Result<Option<Bytes>> {
        match self.contents(|other| other == path).await?.remove(path) {
            Some(Content { kind: Kind::Folder | Kind::Link, .. }) => {
                Err(Error::Invalid(format!("`{path}` is not a file")))
            }
            found => Ok(found.map(|content| content.bytes)),
        }
    }

    /// Passes the wanted entries to `then`, and again with a newer version if that gives `None`.
    async fn read<T: Default, F: Future<Output = Result<Option<T>>>>(
        &self,
        is_wanted: impl Fn(&InnerPath) -> bool + Send + Sync,
        then: impl Fn(Manifest) -> F + Send + Sync,
    ) -> Result<T> {
        let is_wanted = &is_wanted;
        let then = &then;
        let read = |head: Option<Saved<Head>>| async move {
            let Some(head) = head else {
                return if self.is_declared { Ok(Some(T::default())) } else { Err(self.missing()) };
            };
            let Some(mut manifest) = self.workspaces.manifest(&head).await? else { return Ok(None) };
            manifest.retain(|path, _| is_wanted(path));
            then(manifest).await
        };
        self.storage.read_with_blobs(&self.key, self.storage.get(&self.key).await?, read).await
    }

    /// `None` if a writer has replaced one of their packs.
    async fn fetch(&self, entries: Manifest) -> Result<Option<BTreeMap<InnerPath, Content>>> {
        let get = |name: String| async move {
            let pack = self.storage.blobs.get(&blob(&self.key, &name)).await?;
            Result::<_>::Ok(pack.map(|pack| (name, pack)))
        };
        let packs: Option<_> =
            try_join_all(packs(&entries).into_keys().map(get)).await?.into_iter().collect();
        let Some(packs) = packs else { return Ok(None) };
        Ok(Some(entries.into_iter().map(|(path, entry)| (path, entry.content(&packs))).collect()))
    }

    /// Makes `run` the writer if `take_lock` gives it the lock, and answers whether it did.
    pub(crate) async fn become_writer<F: Future<Output = Result<bool>>>(
        &self,
        run: RunId,
        take_lock: impl Fn() -> F,
    ) -> Result<bool> {
        // The lock is asked for after each read of the head, so a run that has lost it never replaces a later
        // writer.
        let take_lock = &take_lock;
        let decide = |head: Option<Saved<Head>>| async move {
            let Some(head) = head else { return self.create_head().await };
            if !take_lock().await? {
                return Ok(Decision::Keep(false));
            }
            Ok(Decision::Put(self.storage.encode(Head { writer: Some(run), ..head.value })?, true))
        };
        Ok(self.storage.compare_and_swap(&self.key, self.storage.get(&self.key).await?, decide).await?.answer)
    }

    /// Applies all of the changes to the latest version, or none. With a `lock_holder`, only if no other run
    /// has taken the lock since that one did.
    pub async fn write(&self, changes: &Changes, lock_holder: Option<RunId>) -> Result<()> {
        let cleanups = &Mutex::new(Vec::new());
        let decide = |head: Option<Saved<Head>>| async move {
            let Some(head) = head else { return self.create_head().await };
            if lock_holder.is_some() && head.writer != lock_holder {
                return Err(Error::Conflict(format!(
                    "the turn on workspace `{}` has passed to another run",
                    self.key.sort
                )));
            }
            let Some((next, cleanup)) = self.upload(&head, changes).await? else {
                return Ok(Decision::ReadAgain);
            };
            let record = self.storage.encode(next)?.naming(&cleanup);
            cleanups.lock().push(cleanup);
            Ok(Decision::Put(record, ()))
        };
        self.storage.compare_and_swap(&self.key, self.storage.get(&self.key).await?, decide).await?;
        let cleanups = std::mem::take(&mut *cleanups.lock());
        self.storage.try_to_clean_up(&cleanups, self.workspaces.named_by(&self.key)).await;
        Ok(())
    }

    /// Uploads the version after `changes`, and gives its head. `None` if a writer has replaced `head`.
    ///
    /// Each try has new blobs. An earlier try may have landed with its reply lost, and had its blobs deleted
    /// since.
    async fn upload(&self, head: &Saved<Head>, changes: &Changes) -> Result<Option<(Head, Cleanup)>> {
        let Some(before) = self.workspaces.manifest(head).await? else { return Ok(None) };
        let fresh_name = || format!("{}/{}", head.generation, self.storage.fresh_name());
        let pack = fresh_name();
        let repack = fresh_name();
        let manifest = fresh_name();
        let after = changed(before.clone(), changes, &pack)?;
        let moving = self.fetch(to_repack(&after, &pack)).await?.unwrap_or_default();
        let moved = moving.into_iter().map(|(path, content)| (path, Some(content))).collect();
        let after = changed(after, &moved, &repack)?;
        let next = Head { manifest: Some(manifest.clone()), ..head.value.clone() };

        let old_blobs = blobs_of(&self.key, head, &before);
        let new_blobs = blobs_of(&self.key, &next, &after);
        let blobs = old_blobs.symmetric_difference(&new_blobs).cloned().collect();
        let note = CleanupNote::for_blobs(Owner::Workspace(self.key.clone()), blobs, self.storage.now());
        let cleanup = self.storage.plan_cleanup(&self.project, note).await?;
        let listing = codec::encode(Json::of(&after).text().as_bytes(), 0)?;
        for (name, bytes) in [(pack, pack_of(changes)), (repack, pack_of(&moved)), (manifest, listing)] {
            if !bytes.is_empty() {
                self.storage.blobs.put(&blob(&self.key, &name), bytes).await?;
            }
        }
        Ok(Some((next, cleanup)))
    }
}
