//! A run's files: those that came with it, and those that it wrote.

use bytes::Bytes;
use oncue_model::expression::template::ESCAPED;
use oncue_model::values::envelope::{Attachment, MediaType, RunId};
use oncue_model::values::time::Rfc3339;
use oncue_model::{Time, limits};
use percent_encoding::utf8_percent_encode;
use serde::{Deserialize, Serialize};

use super::{Run, RunData, RunRef, Stored};
use crate::{Error, Result};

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
    pub(crate) blob: String,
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

impl Run {
    pub fn attachments(&self) -> Vec<Artifact> {
        let count = self.files.iter().filter(|file| file.written.is_none()).count();
        self.files_as_artifacts().take(count).collect()
    }

    pub(crate) fn files_as_artifacts(&self) -> impl Iterator<Item = Artifact> {
        self.files.iter().enumerate().map(|(index, file)| {
            let created_at = file.written.unwrap_or(self.envelope.received_at);
            self.artifact(&format!("{index:04}"), file.clone(), created_at)
        })
    }

    /// Where the file that the run writes at `step` is among its files, or will be.
    pub(crate) fn index_of_file(&self, step: RunId) -> usize {
        let step = step.to_string();
        self.files.iter().position(|file| file.blob.starts_with(&step)).unwrap_or(self.files.len())
    }

    fn artifact(&self, suffix: &str, file: File, created_at: Time) -> Artifact {
        let File { media_type, filename, size, blob, .. } = file;
        let id = format!("{}.{suffix}", self.id());
        Artifact { id, run_id: self.id(), media_type, filename, size, created_at: Rfc3339(created_at), blob }
    }

    /// A payload or output that is too large to show is an artifact.
    fn value_as_artifact(&self, part: &str, value: &Stored, created_at: Time) -> Option<Artifact> {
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

impl RunData {
    /// Stores a file that came with the run or, with a `step`, one that the run writes at that step.
    pub(crate) async fn store_file(
        &self,
        run: &RunRef,
        attachment: Attachment,
        step: Option<RunId>,
    ) -> Result<File> {
        let Attachment { media_type, filename, data } = attachment;
        let name = self.storage.fresh_name();
        let file = File {
            media_type,
            filename,
            size: data.len(),
            blob: step.map_or(name.clone(), |step| format!("{step}-{name}")),
            written: step.map(|_| self.storage.now()),
        };
        self.put_blob(run, &file.blob, data).await?;
        Ok(file)
    }

    pub async fn artifacts(&self, run: &Run) -> Result<Vec<Artifact>> {
        let payload =
            run.value_as_artifact("payload", &self.body(run).await?.payload, run.envelope.received_at);
        let output = run.end().and_then(|end| run.value_as_artifact("output", &end.output, end.at));
        Ok(run.files_as_artifacts().chain(payload).chain(output).collect())
    }

    pub async fn artifact(&self, run: &Run, id: &str) -> Result<Artifact> {
        let found = self.artifacts(run).await?.into_iter().find(|artifact| artifact.id == id);
        found.ok_or_else(|| Error::NotFound(format!("run {} has no artifact `{id}`", run.id())))
    }

    pub async fn artifact_bytes(&self, run: &Run, artifact: &Artifact) -> Result<Bytes> {
        self.blob(&run.reference(), &artifact.blob).await
    }

    /// The files that came with the run.
    pub async fn attachments(&self, run: &Run) -> Result<Vec<Attachment>> {
        let mut attachments = Vec::new();
        for artifact in run.attachments() {
            let data = self.artifact_bytes(run, &artifact).await?;
            attachments.push(Attachment {
                media_type: artifact.media_type,
                filename: artifact.filename,
                data,
            });
        }
        Ok(attachments)
    }
}
