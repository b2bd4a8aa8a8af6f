//! Keeping secrets out of all that oncue shows or sends.
//!
//! A view holds users' text only as [`Redacted`], which only a [`Redactor`] makes, and only the engine
//! makes a redactor: one that knows every secret of its project. Data that a run goes on from never passes
//! here.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;

use bytes::Bytes;
use oncue_model::project::Project;
use oncue_model::values::conversation::Message;
use oncue_model::values::envelope::MediaType;
use oncue_model::values::masking::{MASK, Occurrence, SecretValues, map_text};
use oncue_model::values::name::Name;
use oncue_model::values::secret::{SecretName, expose};
use oncue_model::{Json, Time, json};
use serde::Serialize;

use super::{Projects, Revisions, SecretReader};
use crate::run::{Artifact, Run};
use crate::{Error, Result};

/// The signature of an inbox item's link is this and its digits. It is masked wherever a secret is.
pub(crate) const LINK_MARK: &str = "oncue_link_";
/// The members of a log's event that hold oncue's own words or a definition's names, and nothing of a run's
/// data.
const NAMING_MEMBERS: [&str; 12] = [
    "actionType",
    "level",
    "model",
    "next",
    "outcome",
    "reason",
    "retryAt",
    "spawnedId",
    "state",
    "tool",
    "type",
    "until",
];

/// A value in which no secret shows.
#[derive(Clone, Debug, PartialEq, Serialize, schemars::JsonSchema)]
#[serde(transparent)]
#[schemars(inline, description = "")]
pub struct Redacted<T>(T);

impl<T> Redacted<T> {
    /// For what oncue has composed from nothing but ids and names.
    pub(crate) fn composed(value: T) -> Self {
        Self(value)
    }

    pub fn into_inner(self) -> T {
        self.0
    }
}

impl Redacted<String> {
    /// At most `bytes` of it. With its secrets masked, it can be cut anywhere.
    pub(crate) fn cut(mut self, bytes: usize) -> String {
        self.0.truncate(self.0.floor_char_boundary(bytes));
        self.0
    }
}

impl<T> Deref for Redacted<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

#[derive(Clone)]
pub struct Redactor {
    secrets: SecretValues,
}

fn has_link(text: &str) -> bool {
    text.contains(LINK_MARK)
}

fn text_without_links(text: &str) -> String {
    let mut parts = text.split(LINK_MARK);
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |kept, part| kept + MASK + part.trim_start_matches(|c: char| c.is_ascii_hexdigit()))
}

/// With the signatures of inbox items' links masked, and nothing else.
pub(crate) fn without_links(json: &Json) -> Json {
    map_text(json, &has_link, &text_without_links)
}

impl Redactor {
    pub(crate) fn add(&mut self, secret: &str) {
        self.secrets.add(secret);
    }

    /// Whether `text` holds a secret, and not merely a word that has one as its part.
    pub fn finds_secret_in(&self, text: &str) -> bool {
        has_link(text) || self.secrets.occur_in(text, Occurrence::Unmistakable)
    }

    pub fn text(&self, text: &str) -> Redacted<String> {
        Redacted(self.secrets.mask(&text_without_links(text), Occurrence::Any).into_owned())
    }

    pub fn optional(&self, text: &Option<String>) -> Option<Redacted<String>> {
        text.as_ref().map(|text| self.text(text))
    }

    pub fn json(&self, json: &Json) -> Redacted<Json> {
        Redacted(self.secrets.mask_json(&without_links(json), Occurrence::Any))
    }

    pub fn message(&self, message: &Message) -> Redacted<Message> {
        let mut message = message.clone();
        for text in message.texts_mut() {
            *text = self.text(text).0;
        }
        if let Message::Assistant { calls, .. } = &mut message {
            for call in calls {
                call.arguments = self.json(&call.arguments).0;
            }
        }
        Redacted(message)
    }

    /// The payload of an event in a run's log.
    pub(crate) fn event(&self, payload: &Json) -> Redacted<Json> {
        let Some(members) = json::members(payload.raw()) else { return self.json(payload) };
        Redacted(Json::object(members.into_iter().map(|(name, value)| {
            let value = Json::from(value);
            let shown = if NAMING_MEMBERS.contains(&&*name) { value } else { self.json(&value).0 };
            (name, shown)
        })))
    }

    pub fn artifact(&self, mut artifact: Artifact) -> Redacted<Artifact> {
        artifact.filename = self.optional(&artifact.filename).map(Redacted::into_inner);
        Redacted(artifact)
    }

    /// A file that is neither UTF-8 nor declared as text stays as it is, since a mask would corrupt it.
    pub(crate) fn file(&self, bytes: Bytes, media_type: &MediaType) -> Redacted<Bytes> {
        if !media_type.is_text() && std::str::from_utf8(&bytes).is_err() {
            return Redacted(bytes);
        }
        let mut shown = Vec::with_capacity(bytes.len());
        for chunk in bytes.utf8_chunks() {
            shown.extend(self.text(chunk.valid()).as_bytes());
            shown.extend(chunk.invalid());
        }
        Redacted(shown.into())
    }
}

#[derive(Clone)]
pub(super) struct CachedRedactor {
    redactor: Arc<Redactor>,
    trusted_until: Time,
}

/// The only source of redactors.
pub struct Redactors {
    pub(crate) projects: Arc<Projects>,
    pub(crate) revisions: Arc<Revisions>,
    pub(crate) secrets: Arc<SecretReader>,
}

impl Redactors {
    /// For all the secrets that the project names now.
    pub async fn for_project(&self, project: &Name) -> Result<Arc<Redactor>> {
        self.get(project, None).await
    }

    /// Also for those that the run's own revision names.
    pub async fn for_run(&self, run: &Run) -> Result<Arc<Redactor>> {
        match self.revisions.get(&run.project, &run.revision).await {
            Ok(revision) => self.for_revision(&revision).await,
            Err(Error::NotFound(_)) => self.for_project(&run.project).await,
            Err(error) => Err(error),
        }
    }

    pub(crate) async fn for_revision(&self, revision: &Project) -> Result<Arc<Redactor>> {
        self.get(revision.name(), Some(revision)).await
    }

    async fn get(&self, project: &Name, revision: Option<&Project>) -> Result<Arc<Redactor>> {
        let own_secrets = || revision.into_iter().flat_map(Project::secrets);
        let Some(live) = self.projects.cached(project).await? else {
            return Ok(self.build(project, own_secrets().collect()).await?.redactor);
        };
        let id = revision.map_or(&live.project.revision, |revision| &revision.revision);
        let now = self.secrets.clock.now();
        if let Some(cached) = live.redactors.lock().get(id).filter(|cached| now < cached.trusted_until) {
            return Ok(cached.redactor.clone());
        }
        let names = own_secrets().chain(live.project.secrets()).chain(&live.run_time.secrets).collect();
        let built = self.build(project, names).await?;
        live.redactors.lock().insert(id.clone(), built.clone());
        Ok(built.redactor)
    }

    async fn build(&self, project: &Name, names: BTreeSet<&SecretName>) -> Result<CachedRedactor> {
        let mut redactor = Redactor { secrets: SecretValues::default() };
        let mut trusted_until = Time::NEVER;
        for name in names {
            let secret = self.secrets.cached(project, name).await?;
            trusted_until = trusted_until.min(secret.trusted_until);
            if let Some(value) = &secret.value {
                redactor.add(expose(value));
            }
        }
        Ok(CachedRedactor { redactor: Arc::new(redactor), trusted_until })
    }
}
