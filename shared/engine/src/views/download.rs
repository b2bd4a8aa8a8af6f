//! A run's file as a caller gets it.

use bytes::Bytes;
use oncue_model::limits;

use super::Views;
use crate::Result;
use crate::project::Redacted;
use crate::run::{Artifact, Run, blob_name};

pub enum Download {
    Bytes(Redacted<Bytes>),
    /// For a file that this host cannot put in a reply.
    Link(String),
}

impl Views {
    pub async fn download(&self, run: &Run, artifact: &Redacted<Artifact>) -> Result<Download> {
        let stored = self.run_data.artifact_bytes(run, artifact).await?;
        let shown = self.redactors.for_run(run).await?.file(stored.clone(), &artifact.media_type);
        if shown.len() <= limits::BODY_BYTES {
            return Ok(Download::Bytes(shown));
        }
        // A link to a file that holds a secret leads to a masked copy.
        let is_masked = *shown != stored;
        let blob = if is_masked { format!("{}.shown", artifact.blob) } else { artifact.blob.clone() };
        let name = blob_name(&run.reference(), &blob);
        let Some(link) = self.blobs.link(&name, &artifact.disposition()).await? else {
            return Ok(Download::Bytes(shown));
        };
        if is_masked {
            self.blobs.put(&name, shown.into_inner()).await?;
        }
        Ok(Download::Link(link))
    }
}
