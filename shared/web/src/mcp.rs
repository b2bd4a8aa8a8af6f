//! `/mcp`: some of the API's operations, as the tools of a Model Context Protocol server.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::Request as HttpRequest;
use axum::response::IntoResponse;
use oncue_model::project::Project;
use oncue_model::values::anonymous::anonymous;
use oncue_model::values::envelope::{RunId, Source};
use oncue_model::values::permission::Permission;
use oncue_model::{Json, limits};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, JsonObject, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::api::{agents, inbox, runs, starts};
use crate::body_budget::read_body;
use crate::operation::{
    Caller, JsonArguments, JsonReply, PageCursor, PageSize, Place, Request, call_with_json,
};
use crate::problem::{Problem, Reply};

pub async fn serve(mut caller: Caller, request: HttpRequest) -> Reply {
    caller.source = Source::Mcp;
    let project = caller.project().await?;
    let server = Server { caller, project };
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
    let body = Body::from(read_body(body).await?);
    Ok(service.handle(HttpRequest::from_parts(parts, body)).await.into_response())
}

/// The schema of a tool whose arguments are read as `R`. It shows a model only the `listed` fields, to keep
/// the tool simple, though the operation takes all of them.
fn input_schema<R: Request>(listed: &[&str]) -> JsonObject {
    let mut settings = SchemaSettings::draft2020_12();
    settings.inline_subschemas = true;
    let mut schemas = settings.into_generator();
    let fields = R::fields();
    let mut required = Vec::new();
    let mut properties = JsonObject::new();
    for name in listed {
        let field = fields.iter().find(|field| field.name == *name).expect("the request has this field");
        if field.place == Place::Path {
            required.push(field.name);
        }
        let mut schema = field.schema(&mut schemas);
        // Clients pass the schema on to a model's provider, and some of those refuse formats.
        if let Some(keywords) = schema.as_object_mut() {
            keywords.shift_remove("format");
        }
        properties.insert(field.name.to_owned(), schema);
    }
    let mut schema = JsonObject::new();
    schema.insert("type".into(), json!("object"));
    schema.insert("required".into(), json!(required));
    schema.insert("properties".into(), Value::Object(properties));
    schema
}

fn agent_tool(agent: &str, description: Option<&str>, payload_schema: Option<Value>) -> Tool {
    let listed = ["payload", "thread", "idempotencyKey", "concurrencyKey"];
    let mut schema = input_schema::<agents::StartAgent>(&listed);
    if let Some(payload_schema) = payload_schema {
        schema["properties"]["payload"] = payload_schema;
    }
    let description = format!("{}. Gives a runId for get_run", description.unwrap_or("Starts an agent"));
    Tool::new(format!("run_{agent}"), description, schema)
}

/// The tools that every project has. [`Server::call`] has the operation behind each.
fn fixed_tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "workflow_start",
            "Starts a workflow. Gives a runId for get_run",
            input_schema::<starts::StartWorkflow>(&["name", "params", "idempotencyKey"]),
        ),
        Tool::new(
            "get_run",
            "Gives a run, after waiting up to `wait` seconds for it to end",
            input_schema::<runs::GetRun>(&["id", "wait"]),
        ),
        Tool::new(
            "list_runs",
            "Lists runs, newest first",
            input_schema::<runs::ListRuns>(&["status", "target", "trigger", "limit", "cursor"]),
        ),
        Tool::new(
            "approve_run",
            "Answers the question that a run waits on, with one of approved, choice and text",
            input_schema::<inbox::AnswerQuestion>(&["id", "approved", "choice", "text"]),
        ),
    ]
}

#[derive(Clone)]
struct Server {
    caller: Caller,
    project: Arc<Project>,
}

impl Server {
    fn tools(&self) -> Vec<Tool> {
        let mut tools = Vec::new();
        for (name, recipe) in &self.project.recipes {
            if let Some(http) = recipe.http()
                && self.caller.invoker.may(&Permission::RunAgent(name.to_string()))
            {
                let payload_schema = http.schema.as_ref().and_then(|schema| schema.source.read().ok());
                tools.push(agent_tool(name, recipe.description.as_deref(), payload_schema));
            }
        }
        tools.extend(fixed_tools());
        tools
    }

    async fn call(&self, tool: &str, arguments: &JsonObject) -> Reply<JsonReply> {
        let caller = &self.caller;
        let mut arguments = JsonArguments::of(&Json::of(arguments))?;
        if let Some(agent) = tool.strip_prefix("run_") {
            let arguments = arguments.with_path("name", agent.to_owned());
            return Ok(call_with_json(agents::start, caller, arguments).await);
        }
        Ok(match tool {
            "workflow_start" => call_with_json(starts::workflow, caller, arguments).await,
            "get_run" => call_with_json(runs::get, caller, arguments).await,
            "list_runs" => call_with_json(runs::list, caller, arguments).await,
            "approve_run" => {
                // The tool takes the id of a run, and the operation that of a question.
                let run = arguments.take("id")?;
                let Some(question) = self.open_question(&run).await? else {
                    return Err(Problem::bad_request("the run has no open question that you may answer"));
                };
                call_with_json(inbox::answer, caller, arguments.with_path("id", question.to_string())).await
            }
            _ => return Err(Problem::bad_request(format!("there is no tool `{tool}`"))),
        })
    }

    /// The id of the run's open question, if the caller may answer it.
    async fn open_question(&self, run: &str) -> Reply<Option<RunId>> {
        let Ok(run) = run.parse::<RunId>() else { return Ok(None) };
        let request =
            inbox::ListQuestions { run: Ok(Some(run)), limit: PageSize::DEFAULT, cursor: PageCursor(None) };
        let page = inbox::list(self.caller.clone(), request).await?.0;
        Ok(page.items.first().map(|question| question.id))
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
        let arguments = request.arguments.unwrap_or_default();
        let reply = self.call(&request.name, &arguments).await.unwrap_or_else(JsonReply::from);
        let body = anonymous(&reply.body);
        // JSON with a number that no parser holds, such as 1e400, is passed on as text.
        let content: Value = body.read().unwrap_or_else(|_| json!({"json": body.text()}));
        let result = if reply.status.is_success() {
            CallToolResult::structured(content)
        } else {
            CallToolResult::structured_error(content)
        };
        Ok(CallToolResponse::Complete(result))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_tool_lists_fields_of_its_request_and_has_no_reference_or_format() {
        let mut tools = fixed_tools();
        tools.push(agent_tool("a", None, None));
        for tool in tools {
            let schema = Json::of(&*tool.input_schema);
            assert!(!schema.text().contains("$ref") && !schema.text().contains(r#""format""#), "{schema}");
        }
    }
}
