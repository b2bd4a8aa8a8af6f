//! `shell_task`: runs a command.

use serde_json::Value;

use super::{VARIABLES, read_template};
use crate::expression::template::Template;
use crate::parse::problem::Code;
use crate::parse::reader::{Fields, Node};
use crate::parse::reference::Reference;
use crate::values::secret::SecretName;

#[derive(Clone, Debug)]
pub struct Shell {
    pub run: String,
    /// Without a workspace, the command runs in an empty folder that is not kept.
    pub dir_name: Option<Template>,
    pub env: Vec<(String, Variable)>,
}

/// The value of an environment variable.
#[derive(Clone, Debug)]
pub enum Variable {
    Text(Template),
    Secret(SecretName),
}

impl Shell {
    pub(super) fn read(fields: &mut Fields) -> Option<Self> {
        let run = fields.require("run", "make test").and_then(read_command);
        let env = fields.entries("env", Variable::read);
        let dir_name = fields.get("dirName").and_then(read_template);
        Some(Self { run: run?, dir_name, env })
    }
}

/// `${HOME}` is the shell's own syntax, but `${params.tag}` shows that the author expects a template.
fn read_command(node: Node) -> Option<String> {
    let command = node.text()?;
    if command.split("${").skip(1).any(starts_with_workflow_variable) {
        let message = "`run` is not a template, so that a value never becomes shell code";
        let remedy = "Pass the value under `env`, as in `env: {TAG: \"${params.tag}\"}`, and write \"$TAG\"";
        return node.reject(Code::BadValue, message, remedy);
    }
    Some(command.replace("\r\n", "\n"))
}

fn starts_with_workflow_variable(text: &str) -> bool {
    let text = text.trim_start();
    VARIABLES.iter().any(|name| text.strip_prefix(name).is_some_and(|rest| rest.starts_with(['.', '['])))
}

impl Variable {
    fn read(name: &str, node: Node) -> Option<Self> {
        let is_valid_name = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_valid_name {
            let message = format!("`{name}` is not a variable's name");
            return node.reject(Code::BadValue, message, "Use letters, digits and `_`");
        }
        match node.value {
            Value::Object(_) => node.object(Self::read_secret),
            Value::Bool(_) | Value::Number(_) => {
                Template::compile(&node.value.to_string(), &[]).ok().map(Self::Text)
            }
            _ => read_template(node).map(Self::Text),
        }
    }

    fn read_secret(fields: &mut Fields) -> Option<Self> {
        let node = fields.require("secret", "API_TOKEN")?;
        let name = SecretName::read(node.clone())?;
        node.refer(Reference::Secret(name.clone()));
        Some(Self::Secret(name))
    }
}
