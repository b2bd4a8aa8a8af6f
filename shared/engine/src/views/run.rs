//! A run as users see it.

use oncue_model::definitions::action::Action;
use oncue_model::values::conversation::Usage;
use oncue_model::values::envelope::{Invoker, RunId, Source};
use oncue_model::values::name::Name;
use oncue_model::values::outcome::{Outcome, SkipReason, Status};
use oncue_model::values::revision::RevisionId;
use oncue_model::values::target::Target;
use oncue_model::values::time::Rfc3339;
use oncue_model::values::trigger_id::TriggerId;
use oncue_model::{Json, limits};
use serde::Serialize;

use super::Views;
use crate::Result;
use crate::project::{Redacted, Redactor};
use crate::run::{Artifact, Run, Stored};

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
    pub revision: RevisionId,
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
    #[schemars(with = "String")]
    pub target: Target,
    #[schemars(with = "String")]
    pub trigger: TriggerId,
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

impl RunView {
    /// What the record alone tells.
    pub fn summary(run: &Run, redactor: &Redactor) -> Self {
        let envelope = run.envelope.clone();
        let end = run.end();
        Self {
            id: run.id(),
            project: run.project.clone(),
            status: run.status(),
            outcome: end.and_then(|end| end.outcome),
            reason: end.and_then(|end| end.reason),
            output: match end.map(|end| &end.output) {
                None => Some(Redacted::composed(Json::null())),
                Some(Stored::Inline(output)) => Some(redactor.json(output)),
                Some(_) => None,
            },
            process_name: redactor.optional(&run.labels.process_name),
            title: redactor.optional(&run.labels.title),
            usage: Some(run.usage()).filter(|usage| *usage != Usage::default()),
            params: None,
            attempt: run.attempt(),
            run_as: run.run_as.clone(),
            parent_id: run.origin.parent,
            replay_of: run.origin.replay_of,
            scheduled_at: run.origin.scheduled_at.map(Rfc3339),
            revision: run.revision.clone(),
            created_at: Rfc3339(envelope.received_at),
            started_at: run.started_at().map(Rfc3339),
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
                attachments: run.attachments().into_iter().map(|file| redactor.artifact(file)).collect(),
                invoker: envelope.invoker,
            },
        }
    }
}

impl Views {
    /// The run with its payload, parameters and output.
    pub async fn run(&self, run: &Run) -> Result<RunView> {
        let redactor = self.redactors.for_run(run).await?;
        let body = self.run_data.body(run).await?;
        let mut view = RunView::summary(run, &redactor);
        view.envelope.payload = Some(self.value_or_link(run, "payload", &body.payload, &redactor).await?);
        if body.action.size() <= limits::INLINE_BYTES {
            let action: Action = self.run_data.fetch_as(&run.reference(), &body.action).await?;
            view.params = Some(redactor.json(&action.params));
        }
        if view.output.is_none() {
            view.output = Some(self.output(run).await?);
        }
        Ok(view)
    }

    /// The output as it is shown: null until the run has ended, and a link if it is large.
    pub async fn output(&self, run: &Run) -> Result<Redacted<Json>> {
        let Some(end) = run.end() else { return Ok(Redacted::composed(Json::null())) };
        let redactor = self.redactors.for_run(run).await?;
        self.value_or_link(run, "output", &end.output, &redactor).await
    }

    async fn value_or_link(
        &self,
        run: &Run,
        part: &str,
        value: &Stored,
        redactor: &Redactor,
    ) -> Result<Redacted<Json>> {
        if value.size() <= limits::INLINE_BYTES {
            return Ok(redactor.json(&self.run_data.fetch(&run.reference(), value).await?));
        }
        let artifact = format!("{}.{part}", run.id());
        let url = format!("{}/runs/{}/artifacts/{artifact}", run.project.url_prefix(), run.id());
        let link = serde_json::json!({"artifactId": artifact, "url": url, "size": value.size()});
        Ok(Redacted::composed(Json::of(&link)))
    }
}
