//! Starting scripts and workflows.

use oncue_engine::dispatch::{Dispatched, Start};
use oncue_model::definitions::action::{Action, Work};
use oncue_model::values::name::Name;
use oncue_model::values::permission::Permission;

use super::start_body::{ScriptAction, StartBody, WorkflowParams};
use crate::operation::{Accepted, Caller, request};
use crate::problem::Reply;

/// Starts the run in the caller's name, if the caller may start its target.
pub async fn dispatch(caller: &Caller, start: Start) -> Reply<Dispatched> {
    caller.require(&Permission::to_start(&start.action.work.target()))?;
    let project = caller.project().await?;
    Ok(caller.engine.dispatcher.dispatch(&project, start.called_by(caller.invoker.clone())).await?)
}

request! {
    pub struct StartScript {
        body: StartBody<ScriptAction>,
    }
}

pub async fn script(caller: Caller, request: StartScript) -> Reply<Accepted<Dispatched>> {
    caller.require(&Permission::RunScripts)?;
    let start = request.body.receive().await?.start_of_action(caller.source, |action| action.0)?;
    dispatch(&caller, start).await.map(Accepted)
}

request! {
    pub struct StartWorkflow {
        path { name: Name, }
        body: StartBody<WorkflowParams>,
    }
}

pub async fn workflow(caller: Caller, request: StartWorkflow) -> Reply<Accepted<Dispatched>> {
    let work = Work::Workflow(request.name);
    let action = |params: WorkflowParams| Action { work, params: params.0, run_as: None };
    let start = request.body.receive().await?.start_of_action(caller.source, action)?;
    dispatch(&caller, start).await.map(Accepted)
}
