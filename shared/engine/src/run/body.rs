//! What a run was started with. It is written once, and doubles as the idempotency claim: whoever
//! finds it has all that is needed to write the run.

use oncue_model::definitions::action::Action;
use oncue_model::definitions::retry::Retry;
use oncue_model::{Json, Time};
use serde::{Deserialize, Serialize};

use super::{Run, RunData, RunRef, Stored, format_1};
use crate::ports::{Index, Key};
use crate::storage::{Record, RecordKey};
use crate::{Error, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Body<R = Run> {
    /// As it was dispatched.
    pub run: R,
    pub action: Stored,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry: Option<Retry>,
    pub expires: Option<Time>,
    pub payload: Stored,
    /// What else the expressions of a delivery could read, if it was skipped because one of them failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<Json>,
}

impl Record for Body {
    fn index(&self, _: &Key) -> Index {
        Index { expires: self.expires, ..Index::default() }
    }

    fn from_format_1(text: &str, _: &Key) -> serde_json::Result<Self> {
        let Body::<format_1::Run> { run, action, retry, expires, payload, request } =
            serde_json::from_str(text)?;
        Ok(Self { run: run.into(), action, retry, expires, payload, request })
    }
}

impl Body {
    /// Where dispatch writes the body.
    pub fn first_key(run: &Run) -> Key {
        match &run.retention.claim {
            Some(claim) => RecordKey::IdempotencyClaim(run.project.clone(), claim.clone()).into(),
            None => Self::own_key(run.reference()),
        }
    }

    /// Where the body goes when its run is pinned, or its claim is taken by a later run.
    pub fn own_key(run: RunRef) -> Key {
        RecordKey::Body(run).into()
    }
}

/// A body with its parts fetched.
#[derive(Clone, Debug)]
pub struct Input {
    pub action: Action,
    pub retry: Option<Retry>,
    pub payload: Json,
}

impl RunData {
    pub(super) async fn find_body(&self, run: &Run) -> Result<Option<Body>> {
        if run.retention.claim.is_some() && !run.retention.pinned {
            let claim = self.storage.get::<Body>(&Body::first_key(run)).await?;
            if let Some(body) = claim.filter(|body| body.run.id() == run.id()) {
                return Ok(Some(body.value));
            }
        }
        Ok(self.storage.get::<Body>(&Body::own_key(run.reference())).await?.map(|body| body.value))
    }

    pub(crate) async fn body(&self, run: &Run) -> Result<Body> {
        let gone = || Error::NotFound(format!("the payload of run {} is gone", run.id()));
        self.find_body(run).await?.ok_or_else(gone)
    }

    /// What [`Start::request`](crate::dispatch::Start::request) was.
    pub async fn kept_request(&self, run: &Run) -> Result<Option<Json>> {
        Ok(self.body(run).await?.request)
    }

    pub async fn input(&self, run: &Run) -> Result<Input> {
        let body = self.body(run).await?;
        let name = run.reference();
        let action = self.fetch_as(&name, &body.action).await?;
        let payload = self.fetch(&name, &body.payload).await?;
        Ok(Input { action, retry: body.retry, payload })
    }
}
