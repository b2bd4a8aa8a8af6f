//! `artifact_read` and `artifact_write`.

use oncue_engine::run::Artifact;
use oncue_model::limits;
use oncue_model::values::envelope::{Attachment, MediaType};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::content::{Content, Encoding};
use super::runs;
use crate::failure::{Failure, WorkResult};
use crate::scope::Scope;

/// Reads an attachment or another artifact. Gives content and encoding
#[derive(Deserialize, JsonSchema)]
pub struct ArtifactRead {
    #[schemars(description = "Such as <runId>.0000")]
    id: String,
}

/// An artifact with its bytes.
#[derive(Serialize, JsonSchema)]
pub struct ArtifactContent {
    #[serde(flatten)]
    artifact: Artifact,
    #[serde(flatten)]
    content: Content,
}

pub async fn read(scope: &Scope<'_>, params: ArtifactRead) -> WorkResult<ArtifactContent> {
    let run_data = &scope.attempt.engine.run_data;
    let run_id = params.id.split('.').next().unwrap_or_default();
    let run = runs::readable(scope, run_id).await?;
    let artifact = run_data.artifact(&run, &params.id).await?;
    let bytes = run_data.artifact_bytes(&run, &artifact).await?;
    Ok(ArtifactContent { artifact, content: Content::of(&bytes)? })
}

/// Adds a file to this run's artifacts
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ArtifactWrite {
    #[schemars(length(max = 255))]
    filename: Option<String>,
    /// Such as text/csv
    media_type: Option<MediaType>,
    #[serde(flatten)]
    content: Content,
}

pub async fn write(scope: &Scope<'_>, params: ArtifactWrite) -> WorkResult<Artifact> {
    let ArtifactWrite { filename, media_type, content } = params;
    let media_type = match (media_type, content.encoding) {
        (Some(given), _) => given,
        (None, Encoding::Utf8) => "text/plain".parse().expect("this is a bare type/subtype"),
        (None, Encoding::Base64) => MediaType::bytes(),
    };
    let data = content.bytes()?;
    if data.len() > limits::REPLY_BYTES {
        return Err(Failure::business("the artifact is over the limit of 16 MiB"));
    }
    let file = Attachment { media_type, filename, data };
    Ok(scope.attempt.write_artifact(&scope.step, file).await?)
}
