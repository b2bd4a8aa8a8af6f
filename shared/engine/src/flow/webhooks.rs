//! Finding the live definition of the webhook that a waiting run came from.

use std::sync::Arc;

use oncue_model::project::{Endpoint, Project};
use oncue_model::values::envelope::Source;
use oncue_model::values::folder::Folder;
use oncue_model::values::name::Name;
use oncue_model::values::target::Target;
use oncue_model::values::trigger_id::TriggerId;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::project::{Definitions, Projects};
use crate::run::Run;

/// Names a webhook in any revision, as the envelopes of its runs do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct WebhookRef {
    pub project: Name,
    pub trigger: TriggerId,
    pub target: Target,
}

impl WebhookRef {
    /// `None` if the run did not come from a webhook.
    pub fn of(run: &Run) -> Option<Self> {
        matches!(run.envelope.source, Source::Webhook | Source::Github).then(|| Self {
            project: run.project.clone(),
            trigger: run.envelope.trigger.clone(),
            target: run.envelope.target.clone(),
        })
    }
}

pub(crate) struct LiveWebhooks {
    pub projects: Arc<Projects>,
    pub definitions: Arc<Definitions>,
}

impl LiveWebhooks {
    /// Calls `read` with the webhook's live definition. `None` if it has none, or none that can be read.
    pub(super) async fn read<T>(
        &self,
        webhook: &WebhookRef,
        read: impl FnOnce(&Project, &Endpoint) -> T,
    ) -> Result<Option<T>> {
        let Some(live) = self.projects.cached(&webhook.project).await? else { return Ok(None) };
        let project = &live.project;
        if let TriggerId::Event(name) = &webhook.trigger
            && project.require_readable(Folder::Events, name).is_err()
        {
            return Ok(None);
        }
        let found = self.definitions.webhook(project, &webhook.trigger, &webhook.target).await?;
        Ok(found.endpoint().map(|endpoint| read(project, &endpoint)))
    }
}
