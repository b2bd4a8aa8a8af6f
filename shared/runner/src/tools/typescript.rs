//! The tools' part of infra/editor/oncue.d.ts, generated from the schemas of their Rust types.
//!
//! Each struct becomes an interface of the same name. Users' scripts may name those, so keep the names.
//! Where a schema cannot say enough, `#[schemars(extend("tsType" = "..."))]` on a type narrows it.

use oncue_model::Word;
use oncue_model::values::tool::ToolName;
use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::Value;

use super::schema::description;
use super::{Effect, tool, waits};

/// The interface `Tools` and the types that it refers to, indented to stand in the namespace `Oncue`.
pub fn script_types() -> String {
    let mut params = Types::new(SchemaSettings::draft2020_12().for_deserialize(), "unknown");
    let mut results = Types::new(SchemaSettings::draft2020_12().for_serialize(), "any");
    let mut text = comment("  ", "The parameters and the result of each tool that a script can call");
    text += "  interface Tools {\n";
    for name in ToolName::ALL.iter().copied().filter(|name| !waits(*name)) {
        text += &method(name, &mut params, &mut results);
    }
    text += "  }\n";
    text += &params.interfaces();
    text += &results.interfaces();
    text
}

fn method(name: ToolName, params: &mut Types, results: &mut Types) -> String {
    let tool = tool(name);
    let params_schema = (tool.params_type)(&mut params.generator).to_value();
    let result_schema = (tool.result_type)(&mut results.generator).to_value();
    let params_type = params.union(&params_schema);
    let result_type = results.union(&result_schema);
    let optional = if elements(&tool.schema["required"]).is_empty() { "?" } else { "" };
    let limit = if tool.effect == Effect::Plain { "" } else { ". For `PROCESS_SCOPED` scripts only" };
    let about = comment("    ", &format!("{}{limit}", tool.description));
    format!("{about}    {name}(params{optional}: {params_type}): {result_type};\n")
}

/// The types of all parameters, or those of all results.
struct Types {
    generator: SchemaGenerator,
    /// The type of any JSON. In a result it is `any`, so that scripts can use it without a cast.
    any: &'static str,
}

impl Types {
    fn new(settings: SchemaSettings, any: &'static str) -> Self {
        Self { generator: settings.into_generator(), any }
    }

    fn interfaces(&self) -> String {
        let mut text = String::new();
        for (name, schema) in self.generator.definitions() {
            if is_struct(schema) {
                let about = comment("  ", &description(schema));
                text += &format!("\n{about}  interface {name} {{\n{}  }}\n", self.members(schema));
            }
        }
        text
    }

    fn members(&self, schema: &Value) -> String {
        let mut text = String::new();
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            let is_required = elements(&schema["required"]).iter().any(|required| required == name.as_str());
            let mut alternatives = self.alternatives(property);
            if !is_required {
                // It is left out, and never null.
                alternatives.retain(|alternative| alternative != "null");
            }
            let optional = if is_required { "" } else { "?" };
            text += &comment("    ", &description(property));
            text += &format!("    {name}{optional}: {};\n", alternatives.join(" | "));
        }
        if schema["additionalProperties"] == true {
            text += &format!("    [field: string]: {};\n", self.any);
        }
        text
    }

    fn union(&self, schema: &Value) -> String {
        self.alternatives(schema).join(" | ")
    }

    /// The types that a value of `schema` may have.
    fn alternatives(&self, schema: &Value) -> Vec<String> {
        if let Some(reference) = schema["$ref"].as_str() {
            return self.named(reference.trim_start_matches("#/$defs/"));
        }
        if let Some(constant) = schema.get("const") {
            return vec![constant.to_string()];
        }
        if let Some(words) = schema.get("enum") {
            return elements(words).iter().map(Value::to_string).collect();
        }
        if let Some(choices) = schema.get("anyOf").or(schema.get("oneOf")) {
            return elements(choices).iter().flat_map(|choice| self.alternatives(choice)).collect();
        }
        match &schema["type"] {
            Value::Array(types) => {
                types.iter().map(|json_type| self.of_json_type(json_type, schema)).collect()
            }
            json_type => vec![self.of_json_type(json_type, schema)],
        }
    }

    /// A struct goes by its name, and any other type is written out.
    fn named(&self, name: &str) -> Vec<String> {
        let schema = &self.generator.definitions()[name];
        match schema["tsType"].as_str() {
            Some(narrower) if is_struct(schema) => vec![format!("{name} & ({narrower})")],
            Some(narrower) => vec![narrower.to_owned()],
            None if is_struct(schema) => vec![name.to_owned()],
            None => self.alternatives(schema),
        }
    }

    fn of_json_type(&self, json_type: &Value, schema: &Value) -> String {
        match json_type.as_str() {
            Some("integer") => "number".to_owned(),
            Some("array") => match self.alternatives(&schema["items"]).as_slice() {
                [only] if !only.contains(' ') => format!("{only}[]"),
                several => format!("({})[]", several.join(" | ")),
            },
            Some("object") => match schema.get("additionalProperties") {
                Some(values) => format!("Record<string, {}>", self.union(values)),
                None => "object".to_owned(),
            },
            Some(same_in_typescript) => same_in_typescript.to_owned(),
            None => self.any.to_owned(),
        }
    }
}

fn is_struct(schema: &Value) -> bool {
    schema.get("properties").is_some()
}

/// Empty if `list` is no array.
fn elements(list: &Value) -> &[Value] {
    list.as_array().map(Vec::as_slice).unwrap_or_default()
}

/// A line of JSDoc, or nothing if there is no text.
fn comment(indent: &str, text: &str) -> String {
    if text.is_empty() {
        return String::new();
    }
    let sentence = text.trim_end_matches('.').replace("*/", "*\\/");
    format!("{indent}/** {sentence}. */\n")
}
