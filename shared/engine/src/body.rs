//! What a run was started with. It is written once, and doubles as the idempotency claim: whoever
//! finds it has all that is needed to write the run.

use oncue_model::definitions::action::Action;
use oncue_model::definitions::retry::Retry;
use oncue_model::{Json, Time};
use serde::{Deserialize, Serialize};

use crate::ports::{Index, Key};
use crate::records::Record;
use crate::run::Run;
use crate::stored::Stored;
use crate::subject::RunRef;
use crate::{Engine, Error, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Body {
    /// As it was dispatched.
    pub run: Run,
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
    fn index(&self) -> Index {
        Index { expires: self.expires, ..Index::default() }
    }
}

impl Body {
    /// Where dispatch writes the body.
    pub fn first_key(run: &Run) -> Key {
        match &run.storage.claim {
            Some(claim) => Key::new(format!("claim/{}/{claim}", run.project), "body"),
            None => Self::own_key(&run.reference()),
        }
    }

    /// Where the body goes when its run is pinned, or its claim is taken by a later run.
    pub fn own_key(run: &RunRef) -> Key {
        run.part("body")
    }
}

/// A body with its parts fetched.
#[derive(Clone, Debug)]
pub struct Input {
    pub action: Action,
    pub retry: Option<Retry>,
    pub payload: Json,
}

impl Engine {
    pub(crate) async fn find_body(&self, run: &Run) -> Result<Option<Body>> {
        if run.storage.claim.is_some() && !run.storage.pinned {
            let claim = self.get::<Body>(&Body::first_key(run)).await?;
            if let Some(body) = claim.filter(|body| body.run.id() == run.id()) {
                return Ok(Some(body.value));
            }
        }
        Ok(self.get::<Body>(&Body::own_key(&run.reference())).await?.map(|body| body.value))
    }

    pub(crate) async fn body(&self, run: &Run) -> Result<Body> {
        self.find_body(run)
            .await?
            .ok_or_else(|| Error::NotFound(format!("the payload of run {} is gone", run.id())))
    }

    /// What [`Start::request`](crate::start::Start::request) was.
    pub async fn kept_request(&self, run: &Run) -> Result<Option<Json>> {
        Ok(self.body(run).await?.request)
    }

    pub async fn input(&self, run: &Run) -> Result<Input> {
        let (body, name) = (self.body(run).await?, run.reference());
        let action = self.fetch_as(&name, &body.action).await?;
        Ok(Input { action, retry: body.retry, payload: self.fetch(&name, &body.payload).await? })
    }
}
