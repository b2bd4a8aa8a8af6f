//! JSON Schemas that definitions give for payloads and parameters.

use std::sync::Arc;

use serde_json::Value;

use crate::Json;
use crate::parse::problem::{Code, Issue, Step};
use crate::parse::reader::Node;

const ISSUES_SHOWN: usize = 20;

#[derive(Clone, Debug)]
pub struct Schema {
    pub source: Json,
    validator: Arc<jsonschema::Validator>,
}

impl Schema {
    /// A `$ref` to another file or a URL is an error: nothing is ever fetched.
    pub fn compile(source: &Value) -> Result<Self, String> {
        let validator = jsonschema::validator_for(source).map_err(|error| error.to_string())?;
        Ok(Self { source: Json::of(source), validator: Arc::new(validator) })
    }

    pub fn read(node: Node) -> Option<Self> {
        match Self::compile(node.value) {
            Ok(schema) => Some(schema),
            Err(error) => {
                let message = format!("{} is not a JSON Schema: {error}", node.label());
                node.reject(Code::BadValue, message, "Correct the schema")
            }
        }
    }

    /// The messages name places and rules, never the values, which may be large or private.
    pub fn check(&self, json: &Json) -> Result<(), Vec<Issue>> {
        let issue =
            |path, message| Issue { path, code: Code::BadValue, message, remedy: "Match the schema".into() };
        let value: Value = json.read().map_err(|error| vec![issue(Vec::new(), error.to_string())])?;
        if self.validator.is_valid(&value) {
            return Ok(());
        }
        let issues = self.validator.iter_errors(&value).take(ISSUES_SHOWN).map(|error| {
            let pointer = error.instance_path().to_string();
            let path = pointer
                .split('/')
                .skip(1)
                .map(|part| part.parse().map_or(Step::Field(part.into()), Step::Index));
            let place = if pointer.is_empty() { "the value".into() } else { format!("`{pointer}`") };
            issue(path.collect(), error.masked_with(place).to_string())
        });
        Err(issues.collect())
    }
}
