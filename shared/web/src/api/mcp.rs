//! `/mcp`.

use std::sync::Arc;

use crate::request::read_body;
use axum::body::Body;
use axum::extract::Request;
use axum::http::Method;
use axum::response::IntoResponse;
use oncue_model::project::Project;
use oncue_model::values::anonymous::anonymous;
use oncue_model::values::envelope::{Invoker, Source};
use oncue_model::{Json, limits};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, JsonObject, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{Value, json};

use super::caller::Call;
use super::inner::{Fields, Inner, Vouched, segment};
use crate::problem::{Problem, Reply};

#[derive(Clone)]
struct Server {
    api: Inner,
    project: Arc<Project>,
    invoker: Invoker,
}

pub async fn serve(call: Call, request: Request) -> Reply {
    let (project, caller) =
        (call.project().await?, Vouched { invoker: call.invoker.clone(), source: Source::Mcp });
    let server =
        Server { api: Inner::new(call.engine, call.route.project, caller), project, invoker: call.invoker };
    // A page on another site cannot have the token, so any host name may be used.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(limits::BODY_BYTES)
        .disable_allowed_hosts();
    let service = StreamableHttpService::new(
        move || Ok(server.clone()),
        Arc::new(NeverSessionManager::default()),
        config,
    );
    let (parts, body) = request.into_parts();
    Ok(service.handle(Request::from_parts(parts, Body::from(read_body(body).await?))).await.into_response())
}

fn tool(name: String, description: &str, required: &[&str], properties: Value) -> Tool {
    let schema = [("type", json!("object")), ("required", json!(required)), ("properties", properties)];
    Tool::new(
        name,
        description.to_owned(),
        schema.into_iter().map(|(key, value)| (key.into(), value)).collect::<JsonObject>(),
    )
}

impl Server {
    fn tools(&self) -> Vec<Tool> {
        let string = json!({"type": "string"});
        let agents = self.project.recipes.iter().filter_map(|(name, recipe)| {
            let http = recipe.http().filter(|_| self.invoker.may(&["agent", name, "run"]))?;
            let payload = http.schema.as_ref().and_then(|schema| schema.source.read().ok()).unwrap_or(json!({}));
            let about = recipe.description.as_deref().unwrap_or("Starts an agent");
            let properties = json!({"payload": payload, "thread": string, "idempotencyKey": string, "concurrencyKey": string});
            Some(tool(format!("run_{name}"), &format!("{about}. Gives a runId for get_run"), &[], properties))
        });
        let fixed = [
            (
                "workflow_start",
                "Starts a workflow. Gives a runId for get_run",
                &["name"][..],
                json!({"name": string, "params": {"type": "object"}, "idempotencyKey": string}),
            ),
            (
                "get_run",
                "Gives a run, after waiting up to `wait` seconds for it to end",
                &["id"],
                json!({"id": string, "wait": {"type": "integer", "maximum": limits::WAIT_SECONDS}}),
            ),
            (
                "list_runs",
                "Lists runs, newest first",
                &[],
                json!({"status": string, "target": string, "trigger": string, "limit": {"type": "integer"}, "cursor": string}),
            ),
            (
                "approve_run",
                "Answers the question that a run waits on, with one of approved, choice and text",
                &["id"],
                json!({"id": string, "approved": {"type": "boolean"}, "choice": string, "text": string}),
            ),
        ];
        agents
            .chain(
                fixed.map(|(name, about, required, properties)| {
                    tool(name.into(), about, required, properties)
                }),
            )
            .collect()
    }

    /// The id of the run's open question.
    async fn question_of(&self, run: String) -> Reply<String> {
        let (_, page) =
            self.api.ask(Method::GET, "/inbox", Fields(vec![("run".into(), Json::of(&run))])).await?;
        let id = page.read::<Value>().ok().and_then(|page| Some(page["items"][0]["id"].as_str()?.to_owned()));
        id.ok_or_else(|| Problem::bad_request("the run has no open question that you may answer"))
    }

    /// Whether it succeeded, and the API's answer.
    async fn call(&self, name: &str, arguments: &JsonObject) -> Reply<(bool, Json)> {
        let mut fields = Fields::of(&Json::of(arguments))?;
        let (method, path) = match (name, name.strip_prefix("run_")) {
            (_, Some(agent)) => (Method::POST, format!("/agents/{}/runs", segment(agent))),
            ("workflow_start", _) => (Method::POST, format!("/workflows/{}/start", fields.segment("name")?)),
            ("get_run", _) => (Method::GET, format!("/runs/{}", fields.segment("id")?)),
            ("list_runs", _) => (Method::GET, "/runs".into()),
            ("approve_run", _) => {
                (Method::POST, format!("/inbox/{}/answer", self.question_of(fields.take("id")?).await?))
            }
            _ => return Err(Problem::bad_request(format!("there is no tool `{name}`"))),
        };
        let (status, reply) = self.api.ask(method, &path, fields).await?;
        Ok((status.is_success(), anonymous(&reply)))
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("oncue", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let called = self.call(&request.name, &request.arguments.unwrap_or_default()).await;
        let (is_success, reply) = called.unwrap_or_else(|problem| (false, Json::of(&problem)));
        let result = if is_success { CallToolResult::structured } else { CallToolResult::structured_error };
        // A number that no parser holds, such as 1e400, stays text.
        Ok(CallToolResponse::Complete(result(reply.read().unwrap_or_else(|_| json!({"json": reply.text()})))))
    }
}
