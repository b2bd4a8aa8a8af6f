//! Executes actions: scripts, the tools that they call, workflows and agents.
//!
//! It builds on the engine, the model and the two sandboxes. Only workers link this crate; taking a webhook
//! never needs it.
//!
//! `workflow`, `agent` and `script` each execute one type of action. All three call `tools`, and reach the
//! outside through `http`, `llm` and `shell`.

mod agent;
mod children;
mod failure;
mod http;
mod llm;
mod resume;
mod scope;
mod script;
pub mod shell;
mod shortage;
mod stand_in;
mod tools;
mod workflow;

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use oncue_engine::Result;
use oncue_engine::worker::{Attempt, Executor, Step};
use oncue_model::definitions::action::ActionType;
use oncue_model::values::outcome::Verdict;
use oncue_script::Scripts;

use self::shell::Shell;
pub use self::stand_in::StandIn;
pub use self::tools::script_types;
pub use self::workflow::warnings::warnings;

pub struct Runner {
    scripts: Arc<dyn Scripts>,
    shell: Shell,
    http: http::Http,
    /// Built for the first call to a model.
    llm: OnceLock<genai::Client>,
    stand_in: Option<Arc<dyn StandIn>>,
}

impl Runner {
    pub fn new(scripts: Arc<dyn Scripts>, shell: Shell) -> Self {
        Self { scripts, shell, http: http::Http::default(), llm: OnceLock::new(), stand_in: None }
    }

    /// A runner that sends no request, and has `stand_in` answer each.
    pub fn against(self, stand_in: Arc<dyn StandIn>) -> Self {
        Self { stand_in: Some(stand_in), ..self }
    }
}

#[async_trait]
impl Executor for Runner {
    async fn execute(&self, attempt: &Attempt) -> Result<Step> {
        if let Some(output) = resume::earlier_output(attempt).await? {
            return Ok(Step::Done(Verdict::success(output)));
        }
        match attempt.run.kind {
            ActionType::Script => script::execute(self, attempt).await,
            ActionType::Workflow => workflow::execute(self, attempt).await,
            ActionType::Recipe => agent::execute(self, attempt).await,
        }
    }
}
