//! A run's artifacts.

use bytes::Bytes;
use oncue_model::expression::template::ESCAPED;
use oncue_model::values::envelope::{Attachment, MediaType, RunId};
use oncue_model::values::time::Rfc3339;
use oncue_model::{Time, limits};
use percent_encoding::utf8_percent_encode;
use serde::{Deserialize, Serialize};

use crate::attempt::Attempt;
use crate::redactor::Redacted;
use crate::run::Run;
use crate::stored::Stored;
use crate::subject::RunRef;
use crate::{Engine, Error, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct File {
    pub media_type: MediaType,
    pub filename: Option<String>,
    pub size: usize,
    pub blob: String,
    /// When the run wrote it. Its attachments have no such time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub written: Option<Time>,
}

/// What users see of a file.
#[derive(Debug, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Artifact {
    pub id: String,
    pub run_id: RunId,
    pub media_type: MediaType,
    pub filename: Option<String>,
    pub size: usize,
    pub created_at: Rfc3339,
    #[serde(skip)]
    blob: String,
}

impl Artifact {
    /// The header that has a browser save it under its name.
    pub fn disposition(&self) -> String {
        format!(
            "attachment; filename*=UTF-8''{}",
            utf8_percent_encode(self.filename.as_deref().unwrap_or(&self.id), ESCAPED)
        )
    }
}

pub enum Download {
    Bytes(Redacted<Bytes>),
    /// For a file that this host cannot put in a reply.
    Link(String),
}

impl Run {
    pub fn attachments(&self) -> Vec<Artifact> {
        self.own_files().take(self.files.iter().filter(|file| file.written.is_none()).count()).collect()
    }

    /// Its attachments, and then the files that it wrote.
    fn own_files(&self) -> impl Iterator<Item = Artifact> {
        let files = self.files.iter().enumerate();
        files.map(|(index, file)| {
            self.artifact(
                &format!("{index:04}"),
                file.clone(),
                file.written.unwrap_or(self.envelope.received_at),
            )
        })
    }

    fn artifact(&self, suffix: &str, file: File, created_at: Time) -> Artifact {
        let File { media_type, filename, size, blob, .. } = file;
        let id = format!("{}.{suffix}", self.id());
        Artifact { id, run_id: self.id(), media_type, filename, size, created_at: Rfc3339(created_at), blob }
    }

    /// A payload or output that is too large to show is an artifact.
    pub(crate) fn as_artifact(&self, part: &str, value: &Stored, created_at: Time) -> Option<Artifact> {
        let Stored::Blob { name, size } = value else { return None };
        let file = File {
            media_type: MediaType::json(),
            filename: Some(format!("{part}.json")),
            size: *size,
            blob: name.clone(),
            written: None,
        };
        (*size > limits::INLINE_BYTES).then(|| self.artifact(part, file, created_at))
    }
}

impl Engine {
    pub(crate) async fn write_file(&self, run: &RunRef, attachment: Attachment) -> Result<File> {
        let Attachment { media_type, filename, data } = attachment;
        let file = File { media_type, filename, size: data.len(), blob: self.fresh_name(), written: None };
        self.put_blob(run, &file.blob, data).await?;
        Ok(file)
    }

    pub async fn artifacts(&self, run: &Run) -> Result<Vec<Artifact>> {
        let payload = run.as_artifact("payload", &self.body(run).await?.payload, run.envelope.received_at);
        let output = run.end.as_ref().and_then(|end| run.as_artifact("output", &end.output, end.at));
        Ok(run.own_files().chain(payload).chain(output).collect())
    }

    pub async fn artifact(&self, run: &Run, id: &str) -> Result<Artifact> {
        let found = self.artifacts(run).await?.into_iter().find(|artifact| artifact.id == id);
        found.ok_or_else(|| Error::NotFound(format!("run {} has no artifact `{id}`", run.id())))
    }

    pub async fn artifact_bytes(&self, run: &Run, artifact: &Artifact) -> Result<Bytes> {
        self.blob(&run.reference(), &artifact.blob).await
    }

    /// The artifact as it is shown to a caller.
    pub async fn download(&self, run: &Run, artifact: &Redacted<Artifact>) -> Result<Download> {
        let stored = self.artifact_bytes(run, artifact).await?;
        let shown = self.redactor_for(run).await?.file(stored.clone(), &artifact.media_type);
        if shown.len() <= limits::BODY_BYTES {
            return Ok(Download::Bytes(shown));
        }
        let is_masked = *shown != stored;
        let blob = if is_masked { format!("{}.shown", artifact.blob) } else { artifact.blob.clone() };
        let name = format!("{}/{blob}", run.reference().folder());
        let Some(link) = self.ports.blobs.link(&name, &artifact.disposition()).await? else {
            return Ok(Download::Bytes(shown));
        };
        if is_masked {
            self.ports.blobs.put(&name, shown.into_inner()).await?;
        }
        Ok(Download::Link(link))
    }

    /// The files that came with the run.
    pub async fn read_files(&self, run: &Run) -> Result<Vec<Attachment>> {
        let mut attachments = Vec::new();
        for File { media_type, filename, blob, .. } in
            run.files.iter().filter(|file| file.written.is_none()).cloned().collect::<Vec<_>>()
        {
            attachments.push(Attachment {
                media_type,
                filename,
                data: self.blob(&run.reference(), &blob).await?,
            });
        }
        Ok(attachments)
    }
}

impl Attempt {
    /// Adds a file to the run's artifacts. Writing again at the same `step` replaces it.
    pub async fn write_artifact(&self, step: &str, attachment: Attachment) -> Result<Artifact> {
        let (Attachment { media_type, filename, data }, stem) =
            (attachment, self.derived_id(step).to_string());
        let place = |run: &Run| {
            run.files.iter().position(|file| file.blob.starts_with(&stem)).unwrap_or(run.files.len())
        };
        if place(&self.current().await) >= limits::ARTIFACTS {
            return Err(Error::TooLarge(format!(
                "the run has reached the limit of {} artifacts",
                limits::ARTIFACTS
            )));
        }
        let blob = format!("{stem}-{}", self.engine.fresh_name());
        let file = File { media_type, filename, size: data.len(), blob, written: Some(self.engine.now()) };
        self.note_parts();
        self.engine.put_blob(&self.run.reference(), &file.blob, data).await?;
        self.write(|run, _| {
            let index = place(run);
            run.files.splice(index..run.files.len().min(index + 1), [file.clone()]);
        })
        .await?;
        let run = self.current().await;
        Ok(run.artifact(&format!("{:04}", place(&run)), file, self.engine.now()))
    }
}
