//! `run_get` and `workflow_start`.

use oncue_engine::Error;
use oncue_engine::dispatch::Start;
use oncue_engine::run::Run;
use oncue_model::Json;
use oncue_model::definitions::action::{Action, Work};
use oncue_model::values::envelope::{Keys, RunId, Source};
use oncue_model::values::name::Name;
use oncue_model::values::permission::Permission;
use oncue_model::values::tool::ToolName;
use oncue_model::values::trigger_id::TriggerId;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::failure::{Failure, WorkResult};
use crate::scope::Scope;

/// A run of this project that the invoker may read.
pub async fn readable(scope: &Scope<'_>, id: &str) -> WorkResult<Run> {
    let attempt = scope.attempt;
    let id: RunId = id.parse().map_err(Failure::business)?;
    let run = attempt.engine.runs.get(&attempt.run.reference().with_id(id)).await?.into_inner();
    let invoker = attempt.run.envelope.invoker.as_ref();
    if invoker.is_some_and(|invoker| !run.is_open_to(invoker, &Permission::ReadRuns)) {
        return Err(Error::NotFound(format!("there is no run {id}")).into());
    }
    Ok(run)
}

/// Gives a run, with its status, payload and output
#[derive(Deserialize, JsonSchema)]
pub struct RunGet {
    /// The run's id
    id: String,
}

/// A run, as the API shows it.
#[derive(Serialize, JsonSchema)]
#[schemars(extend("tsType" = "Run"))]
pub struct ShownRun(Json);

pub async fn get(scope: &Scope<'_>, params: RunGet) -> WorkResult<ShownRun> {
    let run = readable(scope, &params.id).await?;
    let mut view = scope.attempt.engine.views.run(&run).await?;
    // A script may pass the run on to a model, which must not learn who the invoker is.
    view.envelope.invoker = None;
    Ok(ShownRun(Json::of(&view)))
}

/// The start of a child run by `tool`.
pub fn child_start(
    scope: &Scope,
    tool: ToolName,
    action: Action,
    payload: Option<Json>,
    keys: Keys,
) -> Start {
    let payload = payload.unwrap_or_else(Json::empty_object);
    let mut start = Start::new(action, TriggerId::Tool(tool), Source::Tool, payload);
    start.keys = keys;
    start.origin.lineage = scope.lineage.clone();
    start.recovery.on_crash = scope.on_crash;
    start
}

/// Starts a workflow, which goes on by itself. Gives its runId
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkflowStart {
    /// A workflow
    name: Name,
    #[schemars(extend("type" = "object"))]
    params: Option<Json>,
    payload: Option<Json>,
    idempotency_key: Option<String>,
    concurrency_key: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkflowStarted {
    run_id: RunId,
    /// Whether `runId` is an earlier run with the same `idempotencyKey`.
    deduplicated: bool,
}

pub async fn start_workflow(scope: &Scope<'_>, params: WorkflowStart) -> WorkResult<WorkflowStarted> {
    let action = Action {
        work: Work::Workflow(params.name),
        params: params.params.unwrap_or_else(Json::empty_object),
        run_as: None,
    };
    let keys =
        Keys { idempotency: params.idempotency_key, concurrency: params.concurrency_key, thread: None };
    let start = child_start(scope, ToolName::WorkflowStart, action, params.payload, keys);
    let own_id = scope.attempt.derived_id(&scope.step);
    let run_id = scope.attempt.spawn(own_id, start, false).await?.run_id;
    // A call that is repeated after a crash finds the run that it started itself, which is no duplicate.
    Ok(WorkflowStarted { run_id, deduplicated: run_id != own_id })
}
