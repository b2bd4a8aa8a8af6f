//! Tasks that are valid, but can be seen to fail or to wait for ever before they run.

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

/// The field, a code, a message and a remedy.
type Fault = (Option<String>, Code, String, String);

fn faults(project: &Project, task: &Tool) -> Vec<Fault> {
    let (ValueTemplate::Map(given), schema, tool) =
        (&task.params, &crate::tools::tool(task.tool).0.schema, task.tool)
    else {
        return Vec::new();
    };
    let known = || schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str());
    let member = |wanted: &str| given.iter().find(|(name, _)| name == wanted).map(|(_, value)| value);
    let mut faults = Vec::new();
    for (name, _) in given
        .iter()
        .filter(|(name, _)| schema["additionalProperties"] == false && known().all(|known| known != name))
    {
        let remedy =
            nearest(name, known()).map_or("Remove it".into(), |near| format!("Rename it to `{near}`"));
        faults.push((
            Some(name.clone()),
            Code::UnknownField,
            format!("{tool} has no parameter `{name}`"),
            remedy,
        ));
    }
    let mut required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    if let Some(name) = required.find(|name| faults.is_empty() && member(name).is_none()) {
        faults.push((
            None,
            Code::MissingField,
            format!("{tool} needs the parameter `{name}`"),
            "Add it under `params`".into(),
        ));
    }

    let connections = &project.config.connections;
    let named = member("connection")
        .map(|value| if let ValueTemplate::Text(text) = value { text.constant() } else { None });
    let connection = named.flatten().map(|name| connections.get(name).ok_or(name));
    if let Some(Err(name)) = connection {
        let near = nearest(name, connections.keys().map(String::as_str));
        let remedy =
            near.map_or("Add it under `connections` in oncue.yaml".into(), |near| format!("Write `{near}`"));
        faults.push((
            Some("connection".into()),
            Code::NotFound,
            format!("there is no connection `{name}`"),
            remedy,
        ));
    } else if let (ToolName::HttpRequest, Some(ValueTemplate::Url(url))) = (tool, member("url"))
        && named != Some(None)
        && let Some(url) = url.constant().or(url.start().filter(|start| start.matches('/').count() > 2))
        && let Ok(url) = Url::parse(url)
        && connection.and_then(Result::ok).and_then(|connection| guard::route_of(connection, &url)).is_none()
        && let Err(Failure::Of(refusal)) = guard::route(&project.config.allow_hosts, &url)
    {
        faults.push((
            Some("url".into()),
            Code::BadValue,
            refusal.message(),
            "Correct the host, or allow it".into(),
        ));
    }
    faults
}

pub fn warnings(project: &Project) -> Vec<Problem> {
    let of_workflows = project.workflows.iter().flat_map(|(name, workflow)| {
        let issues = workflow.states.iter().flat_map(|(state, own)| {
            let found = match &own.task {
                Task::Tool(task) => faults(project, task),
                Task::Wait(_) | Task::Gate(_)
                    if own.timeout.is_none() && own.edges().iter().any(|(on, _)| *on == "timeout") =>
                {
                    let message = format!("`{state}` has a route for `timeout`, but would wait for ever");
                    vec![(None, Code::MissingField, message, "Add `timeoutSeconds`".into())]
                }
                Task::Gate(gate)
                    if let Some(option) = gate.options.iter().find(|option| own.route(option).is_none()) =>
                {
                    vec![(
                        None,
                        Code::MissingField,
                        format!("choosing `{option}` would fail the run"),
                        "Give it a route under `on`".into(),
                    )]
                }
                _ => Vec::new(),
            };
            found.into_iter().map(move |(field, code, message, remedy)| {
                let path = ["states".into(), state.clone(), "params".into()]
                    .into_iter()
                    .chain(field)
                    .map(Step::Field)
                    .collect();
                Issue { path, code, message, remedy }
            })
        });
        project.placed(&project.definitions[&(Folder::Workflows, name.clone())], issues)
    });
    project.warnings().chain(of_workflows).collect()
}
