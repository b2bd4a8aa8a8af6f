//! A run as users see it.

use oncue_model::definitions::action::Action;
use oncue_model::values::conversation::Usage;
use oncue_model::values::envelope::{Invoker, RunId, Source};
use oncue_model::values::name::Name;
use oncue_model::values::outcome::{Outcome, SkipReason, Status};

use oncue_model::values::time::Rfc3339;
use oncue_model::{Json, limits};
use serde::Serialize;

use crate::files::Artifact;
use crate::redactor::{Redacted, Redactor};
use crate::run::Run;
use crate::stored::Stored;
use crate::{Engine, Result};

#[derive(Debug, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunView {
    pub id: RunId,
    pub project: Name,
    pub status: Status,
    pub outcome: Option<Outcome>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<SkipReason>,
    /// Left out of a list, unless it is small.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Redacted<Json>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub process_name: Option<Redacted<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<Redacted<String>>,
    /// The tokens of all its calls to models.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// Left out of a list, and if they are over 1 MiB.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub params: Option<Redacted<Json>>,
    pub attempt: u32,
    pub run_as: Option<String>,
    pub parent_id: Option<RunId>,
    pub replay_of: Option<RunId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scheduled_at: Option<Rfc3339>,
    pub revision: String,
    pub envelope: EnvelopeView,
    pub created_at: Rfc3339,
    pub started_at: Option<Rfc3339>,
    pub finished_at: Option<Rfc3339>,
}

#[derive(Debug, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EnvelopeView {
    pub id: RunId,
    pub received_at: Rfc3339,
    pub target: String,
    pub trigger: String,
    pub source: Source,
    /// Left out of a list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub payload: Option<Redacted<Json>>,
    pub idempotency_key: Option<Redacted<String>>,
    pub concurrency_key: Option<Redacted<String>>,
    pub thread: Option<Redacted<String>>,
    pub attachments: Vec<Redacted<Artifact>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub invoker: Option<Invoker>,
}

impl Run {
    /// What the record alone tells.
    pub fn summary(&self, redactor: &Redactor) -> RunView {
        let (envelope, end) = (self.envelope.clone(), self.end.as_ref());
        RunView {
            id: self.id(),
            project: self.project.clone(),
            status: self.status,
            outcome: end.and_then(|end| end.outcome),
            reason: end.and_then(|end| end.reason),
            output: match end.map(|end| &end.output) {
                None => Some(Redacted::own(Json::null())),
                Some(Stored::Inline(output)) => Some(redactor.json(output)),
                Some(_) => None,
            },
            process_name: redactor.optional(&self.labels.0),
            title: redactor.optional(&self.labels.1),
            usage: Some(self.usage).filter(|usage| *usage != Usage::default()),
            params: None,
            attempt: self.attempt,
            run_as: self.run_as.clone(),
            parent_id: self.origin.parent,
            replay_of: self.origin.replay_of,
            scheduled_at: self.origin.scheduled_at.map(Rfc3339),
            revision: self.revision.clone(),
            created_at: Rfc3339(envelope.received_at),
            started_at: self.started_at.map(Rfc3339),
            finished_at: end.map(|end| Rfc3339(end.at)),
            envelope: EnvelopeView {
                id: envelope.id,
                received_at: Rfc3339(envelope.received_at),
                target: envelope.target,
                trigger: envelope.trigger,
                source: envelope.source,
                payload: None,
                idempotency_key: redactor.optional(&envelope.idempotency_key),
                concurrency_key: redactor.optional(&envelope.concurrency_key),
                thread: redactor.optional(&envelope.thread),
                attachments: self.attachments().into_iter().map(|file| redactor.artifact(file)).collect(),
                invoker: envelope.invoker,
            },
        }
    }
}

impl Engine {
    /// The run with its payload, parameters and output.
    pub async fn view(&self, run: &Run) -> Result<RunView> {
        let redactor = self.redactor_for(run).await?;
        let body = self.body(run).await?;
        let mut view = run.summary(&redactor);
        view.envelope.payload = Some(self.shown(run, "payload", &body.payload, &redactor).await?);
        if body.action.size() <= limits::INLINE_BYTES {
            let action: Action = self.fetch_as(&run.reference(), &body.action).await?;
            view.params = Some(redactor.json(&action.params));
        }
        if view.output.is_none() {
            view.output = Some(self.output(run).await?);
        }
        Ok(view)
    }

    /// The output as it is shown: null until the run has ended, and a link if it is large.
    pub async fn output(&self, run: &Run) -> Result<Redacted<Json>> {
        match &run.end {
            Some(end) => self.shown(run, "output", &end.output, &*self.redactor_for(run).await?).await,
            None => Ok(Redacted::own(Json::null())),
        }
    }

    async fn shown(
        &self,
        run: &Run,
        part: &str,
        value: &Stored,
        redactor: &Redactor,
    ) -> Result<Redacted<Json>> {
        if value.size() <= limits::INLINE_BYTES {
            return Ok(redactor.json(&self.fetch(&run.reference(), value).await?));
        }
        let artifact = format!("{}.{part}", run.id());
        let url = format!("{}/runs/{}/artifacts/{artifact}", run.project.url_prefix(), run.id());
        Ok(Redacted::own(Json::of(
            &serde_json::json!({"artifactId": artifact, "url": url, "size": value.size()}),
        )))
    }
}
