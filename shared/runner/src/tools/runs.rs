//! `run_get`, `workflow_start`, `script_run_doc` and `script_run_workspace`.

use oncue_engine::Error;
use oncue_engine::run::Run;
use oncue_engine::start::Start;
use oncue_model::definitions::action::{Action, Script, Work};
use oncue_model::values::envelope::{Keys, Source};
use oncue_model::values::name::{InnerPath, Name};
use oncue_model::{Json, limits};
use serde::Deserialize;
use serde_json::json;

use super::{Effect, Tool, handler, object, text};
use crate::failure::{Done, Failure, output_of};
use crate::scope::Scope;

/// A run of this project that the invoker may read.
pub async fn readable(scope: &Scope<'_>, id: &str) -> Done<Run> {
    let (attempt, id) = (scope.attempt, id.parse().map_err(Failure::business)?);
    let run = attempt.engine.run(&attempt.run.reference().with_id(id)).await?.value;
    let may = attempt.run.envelope.invoker.as_ref().is_none_or(|invoker| run.is_open_to(invoker, "read"));
    if may { Ok(run) } else { Err(Error::NotFound(format!("there is no run {id}")).into()) }
}

pub fn get() -> Tool {
    #[derive(Deserialize)]
    struct Params {
        id: String,
    }
    async fn call(scope: &Scope<'_>, Params { id }: Params) -> Done {
        let mut view = scope.attempt.engine.view(&readable(scope, &id).await?).await?;
        // A script may pass it on to a model.
        view.envelope.invoker = None;
        Ok(Json::of(&view))
    }
    let schema = object(&["id"], json!({"id": text("The run's id")}));
    Tool {
        description: "Gives a run, with its status, payload and output".into(),
        effect: Effect::Plain,
        schema,
        call: handler!(call),
    }
}

/// The start of a child by the tool `tool`.
pub fn start(scope: &Scope, tool: &str, action: Action, payload: Option<Json>, keys: Keys) -> Start {
    let mut start = Start {
        keys,
        ..Start::new(action, format!("tool:{tool}"), Source::Tool, payload.unwrap_or_else(Json::empty_object))
    };
    start.origin.lineage = scope.lineage.clone();
    start.recovery.on_crash = scope.on_crash;
    start
}

pub fn workflow_start() -> Tool {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params {
        name: Name,
        params: Option<Json>,
        payload: Option<Json>,
        idempotency_key: Option<String>,
        concurrency_key: Option<String>,
    }
    async fn call(scope: &Scope<'_>, params: Params) -> Done {
        let action = Action {
            work: Work::Workflow(params.name),
            params: params.params.unwrap_or_else(Json::empty_object),
            run_as: None,
        };
        let keys =
            Keys { idempotency: params.idempotency_key, concurrency: params.concurrency_key, thread: None };
        let (start, id) = (
            start(scope, "workflow_start", action, params.payload, keys),
            scope.attempt.derived_id(&scope.step),
        );
        let run = scope.attempt.spawn(id, start, false).await?.run_id;
        // Meeting its own earlier start, after a crash, is not what a script means by a duplicate.
        Ok(Json::of(&json!({"runId": run, "deduplicated": run != id})))
    }
    let properties = json!({"name": text("A workflow"), "params": {"type": "object"}, "payload": {}, "idempotencyKey": {"type": "string"}, "concurrencyKey": {"type": "string"}});
    Tool {
        description: "Starts a workflow, which goes on by itself. Gives its runId".into(),
        effect: Effect::Spawns,
        schema: object(&["name"], properties),
        call: handler!(call),
    }
}

pub fn script(in_workspace: bool) -> Tool {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params {
        dir_name: Option<Name>,
        path: InnerPath,
        params: Option<Json>,
        timeout_seconds: Option<u32>,
    }
    async fn call(scope: &Scope<'_>, params: Params) -> Done {
        if scope.depth > limits::SPAWN_DEPTH {
            return Err(Failure::business(format!(
                "scripts are nested deeper than the limit of {}",
                limits::SPAWN_DEPTH
            )));
        }
        let script = Script {
            path: params.path,
            workspace: params.dir_name,
            timeout_seconds: params.timeout_seconds.unwrap_or(limits::SCRIPT_DEFAULT_SECONDS),
        };
        if let Some(invoker) = &scope.attempt.run.envelope.invoker {
            invoker.require_to_start(&Work::Script(script.clone())).map_err(Failure::forbidden)?;
        }
        output_of(
            crate::script::run(scope, &script, params.params.unwrap_or_else(Json::empty_object), None)
                .await?,
        )
    }
    let seconds = json!({"type": "integer", "minimum": 1, "maximum": limits::SCRIPT_MAX_SECONDS});
    let mut properties =
        json!({"path": text("Of a .js file"), "params": {"type": "object"}, "timeoutSeconds": seconds});
    if in_workspace {
        properties["dirName"] = text("The workspace's name");
    }
    let (whose, required) = if in_workspace {
        ("a workspace's", &["dirName", "path"][..])
    } else {
        ("the project's", &["path"][..])
    };
    let description = format!("Runs one of {whose} scripts as part of this run. Gives its output");
    Tool { description, effect: Effect::Spawns, schema: object(required, properties), call: handler!(call) }
}
