//! Executes actions: scripts, the tools that they call, workflows and agents.
//!
//! Only workers link this crate; taking a webhook never needs it.

mod agent;
mod failure;
mod http;
mod scope;
mod script;
pub mod shell;
mod shortage;
mod stand_in;
mod tools;
mod workflow;

use std::sync::Arc;

use async_trait::async_trait;
use oncue_engine::Result;
use oncue_engine::attempt::Attempt;
use oncue_engine::log::Level;
use oncue_engine::worker::{Executor, Step};
use oncue_model::definitions::action::ActionType;
use oncue_model::values::outcome::{Status, Verdict};
use oncue_script::Scripts;

use self::shell::Shell;
pub use self::stand_in::StandIn;
pub use self::workflow::warnings::warnings;

pub struct Runner {
    scripts: Arc<dyn Scripts>,
    shell: Shell,
    http: http::Http,
    models: agent::Models,
    stand_in: Option<Arc<dyn StandIn>>,
}

impl Runner {
    pub fn new(scripts: Arc<dyn Scripts>, shell: Shell) -> Self {
        Self { scripts, shell, http: http::Http::default(), models: agent::Models::default(), stand_in: None }
    }

    /// No request leaves this runner.
    pub fn against(self, stand_in: Arc<dyn StandIn>) -> Self {
        Self { stand_in: Some(stand_in), ..self }
    }
}

#[async_trait]
impl Executor for Runner {
    async fn execute(&self, attempt: &Attempt) -> Result<Step> {
        if attempt.run.progress.is_none()
            && let Some(earlier) = workflow::resume::resumed(attempt).await?
            && let Some(end) = earlier.end.as_ref().filter(|_| earlier.status == Status::Completed)
        {
            let name = earlier.reference();
            attempt.log(Level::Info, &format!("run {} has done this already", name.id));
            let output = attempt.persist(|| attempt.engine.fetch(&name, end.result())).await?;
            return Ok(Step::Done(Verdict::success(output)));
        }
        match attempt.run.kind {
            ActionType::Script => script::action(self, attempt).await,
            ActionType::Workflow => workflow::execute(self, attempt).await,
            ActionType::Recipe => agent::execute(self, attempt).await,
        }
    }
}
