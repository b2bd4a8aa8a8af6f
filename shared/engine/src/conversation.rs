//! Reading an agent's messages.

use crate::run::Run;
use crate::stored::Stored;
use crate::{Engine, Result};
use oncue_model::definitions::action::ActionType;
use oncue_model::json;
use oncue_model::values::conversation::Message;

impl Engine {
    /// An agent's messages so far. Its checkpoint names the newest page of them as `conversation`.
    pub async fn conversation(&self, run: &Run) -> Result<Vec<Message>> {
        let (Some(progress), ActionType::Recipe) = (&run.progress, run.kind) else { return Ok(Vec::new()) };
        let progress = self.fetch(&run.reference(), progress).await?;
        let newest = json::at(progress.raw(), &["conversation"])
            .and_then(|link| serde_json::from_str::<Stored>(link.get()).ok());
        self.chain(&run.reference(), newest).await
    }
}
