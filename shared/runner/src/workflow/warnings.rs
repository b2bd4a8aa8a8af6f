//! Tasks that are valid, but can be seen to fail or to wait for ever before they run.

use oncue_model::definitions::workflow::State;
use oncue_model::definitions::workflow::task::{Task, Tool};
use oncue_model::expression::template::ValueTemplate;
use oncue_model::parse::problem::{Code, Issue, Problem, Step, nearest};
use oncue_model::project::Project;
use oncue_model::values::folder::Folder;
use oncue_model::values::tool::ToolName;
use serde_json::Value;
use url::Url;

use crate::failure::Failure;
use crate::http::guard;
use crate::tools;

/// The `params` of a tool task, by name.
type Params = [(String, ValueTemplate)];

struct Warning {
    /// The parameter that it is about, if it is about one.
    param: Option<String>,
    code: Code,
    message: String,
    remedy: String,
}

impl Warning {
    fn at_state(self, state: &str) -> Issue {
        let Self { param, code, message, remedy } = self;
        let fields = ["states", state, "params"].map(String::from);
        let path = fields.into_iter().chain(param).map(Step::Field).collect();
        Issue { path, code, message, remedy }
    }
}

/// The project's own warnings, and those about its workflows' tasks.
pub fn warnings(project: &Project) -> Vec<Problem> {
    let mut problems: Vec<Problem> = project.warnings().collect();
    for (workflow_name, workflow) in &project.workflows {
        let issues = workflow.states.iter().flat_map(|(name, state)| {
            state_warnings(project, name, state).into_iter().map(move |warning| warning.at_state(name))
        });
        let path = &project.definitions[&(Folder::Workflows, workflow_name.clone())];
        problems.extend(project.placed(path, issues));
    }
    problems
}

fn state_warnings(project: &Project, name: &str, state: &State) -> Vec<Warning> {
    let missing = |message: String, remedy: &str| {
        vec![Warning { param: None, code: Code::MissingField, message, remedy: remedy.into() }]
    };
    match &state.task {
        Task::Tool(task) => tool_warnings(project, task),
        Task::Wait(_) | Task::Gate(_)
            if state.timeout.is_none() && state.edges().iter().any(|(on, _)| *on == "timeout") =>
        {
            let message = format!("`{name}` has a route for `timeout`, but would wait for ever");
            missing(message, "Add `timeoutSeconds`")
        }
        Task::Gate(gate) => match gate.options.iter().find(|option| state.route(option).is_none()) {
            Some(option) => {
                missing(format!("choosing `{option}` would fail the run"), "Give it a route under `on`")
            }
            None => Vec::new(),
        },
        _ => Vec::new(),
    }
}

fn tool_warnings(project: &Project, task: &Tool) -> Vec<Warning> {
    let ValueTemplate::Map(params) = &task.params else { return Vec::new() };
    let mut warnings = unknown_params(task.tool, params);
    // An unknown parameter is likely to be the missing one, misspelt.
    if warnings.is_empty() {
        warnings.extend(missing_param(task.tool, params));
    }
    warnings.extend(unknown_connection(project, params));
    if task.tool == ToolName::HttpRequest {
        warnings.extend(refused_host(project, params));
    }
    warnings
}

fn param<'a>(params: &'a Params, wanted: &str) -> Option<&'a ValueTemplate> {
    params.iter().find(|(name, _)| name == wanted).map(|(_, value)| value)
}

/// The value, if it is text without an expression.
fn constant(value: &ValueTemplate) -> Option<&str> {
    match value {
        ValueTemplate::Text(text) => text.constant(),
        _ => None,
    }
}

fn unknown_params(tool: ToolName, params: &Params) -> Vec<Warning> {
    let schema = &tools::tool(tool).schema;
    if schema["additionalProperties"] != false {
        return Vec::new();
    }
    let properties = schema["properties"].as_object().into_iter().flatten();
    let known: Vec<&str> = properties.map(|(name, _)| name.as_str()).collect();
    let mut warnings = Vec::new();
    for (name, _) in params {
        if known.contains(&name.as_str()) {
            continue;
        }
        let remedy = match nearest(name, known.iter().copied()) {
            Some(near) => format!("Rename it to `{near}`"),
            None => "Remove it".into(),
        };
        let message = format!("{tool} has no parameter `{name}`");
        warnings.push(Warning { param: Some(name.clone()), code: Code::UnknownField, message, remedy });
    }
    warnings
}

fn missing_param(tool: ToolName, params: &Params) -> Option<Warning> {
    let required = tools::tool(tool).schema["required"].as_array()?;
    let name = required.iter().filter_map(Value::as_str).find(|name| param(params, name).is_none())?;
    Some(Warning {
        param: None,
        code: Code::MissingField,
        message: format!("{tool} needs the parameter `{name}`"),
        remedy: "Add it under `params`".into(),
    })
}

fn unknown_connection(project: &Project, params: &Params) -> Option<Warning> {
    let connections = &project.config.connections;
    let name = constant(param(params, "connection")?)?;
    if connections.contains_key(name) {
        return None;
    }
    let remedy = match nearest(name, connections.keys().map(String::as_str)) {
        Some(near) => format!("Write `{near}`"),
        None => "Add it under `connections` in oncue.yaml".into(),
    };
    let message = format!("there is no connection `{name}`");
    Some(Warning { param: Some("connection".into()), code: Code::NotFound, message, remedy })
}

/// Warns if the URL's host is known before the task runs, and the host guard would refuse it.
fn refused_host(project: &Project, params: &Params) -> Option<Warning> {
    let ValueTemplate::Url(template) = param(params, "url")? else { return None };
    // The text before the first expression holds the whole host once it has the slash that follows the host.
    let start_with_host = template.start().filter(|start| start.matches('/').count() > 2);
    let url = Url::parse(template.constant().or(start_with_host)?).ok()?;
    if let Some(name) = param(params, "connection") {
        let connection = project.config.connections.get(constant(name)?)?;
        if guard::route_of(connection, &url).is_some() {
            return None;
        }
    }
    let Err(Failure::Work(refusal)) = guard::route(&project.config.allow_hosts, &url) else { return None };
    Some(Warning {
        param: Some("url".into()),
        code: Code::BadValue,
        message: refusal.message(),
        remedy: "Correct the host, or allow it".into(),
    })
}
