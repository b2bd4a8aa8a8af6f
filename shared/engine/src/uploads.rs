//! Deleting the files of a dispatch that never became a run.

use crate::body::Body;
use crate::ports::{Expect, Index, Key};
use crate::records::Record;
use crate::run::Run;
use crate::subject::RunRef;
use crate::{Engine, Result};
use oncue_model::Time;
use oncue_model::values::time::HOUR;
use serde::{Deserialize, Serialize};

/// Written before a dispatch's blobs, so that they are found again if the run never is.
#[derive(Clone, Serialize, Deserialize)]
struct Upload {
    due: Time,
    /// The partition in which the body was to be written.
    body: String,
}

impl Record for Upload {
    fn index(&self) -> Index {
        Index { due: Some(self.due), ..Index::default() }
    }
}

impl Engine {
    /// Answers the time by which the body must be written; later, the sweep may be deleting the blobs.
    pub(crate) async fn begin_upload(&self, run: &Run) -> Result<Time> {
        let upload = Upload { due: self.now() + HOUR, body: Body::first_key(run).partition };
        let deadline = upload.due - HOUR / 2;
        self.put(run.reference().part("upload"), upload, Expect::Anything).await?;
        self.ports.store.sync().await?;
        Ok(deadline)
    }

    pub(crate) async fn review_upload(&self, run: &RunRef) -> Result<()> {
        let Some(upload) =
            self.get::<Upload>(&run.part("upload")).await?.filter(|upload| upload.due <= self.now())
        else {
            return Ok(());
        };
        if self.get::<Run>(&run.key()).await?.is_none() {
            match self
                .get::<Body>(&Key::new(&upload.body, "body"))
                .await?
                .filter(|body| body.run.id() == run.id)
            {
                // A later duplicate would be answered with this run, so it keeps its files and goes ahead.
                Some(body) => self.complete(&body.run).await?,
                None => return self.purge_parts(run).await,
            }
        }
        self.delete_unchanged(&upload).await.map(drop)
    }
}
