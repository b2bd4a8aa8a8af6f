//! The schemas of infra/editor, and what they offer at each place in a file.

use std::collections::BTreeSet;
use std::path::Path;

use jsonschema::Validator;
use oncue_model::parse::problem::Step;
use serde_json::{Map, Value, json};

use super::paths::{paths, value_at};

const ENDING: &str = ".schema.json";

/// All the schemas in one document, each under `definitions` by its name, such as `events`.
pub struct Schemas {
    document: Value,
}

/// A piece of a schema. Several apply to one value, through `$ref`, `anyOf` and the like.
struct Part<'a> {
    pointer: String,
    schema: &'a Value,
}

/// Makes each `$ref` in the schema called `name` point into the document of all schemas.
fn redirect_references(value: &mut Value, name: &str) {
    if let Some(Value::String(reference)) = value.get_mut("$ref") {
        let (file, pointer) = reference.split_once('#').unwrap();
        let target = if file.is_empty() { name } else { file.strip_suffix(ENDING).unwrap() };
        *reference = format!("#/definitions/{target}{pointer}");
    }
    let children: Vec<&mut Value> = match value {
        Value::Object(members) => members.values_mut().collect(),
        Value::Array(items) => items.iter_mut().collect(),
        _ => Vec::new(),
    };
    for child in children {
        redirect_references(child, name);
    }
}

impl<'a> Part<'a> {
    fn child(&self, key: &str) -> Option<Part<'a>> {
        let schema = self.schema.get(key)?;
        Some(Part { pointer: format!("{}/{key}", self.pointer), schema })
    }

    fn property(&self, name: &str) -> Option<Part<'a>> {
        self.child("properties")?.child(name)
    }

    fn property_names(&self) -> Vec<String> {
        self.schema["properties"].as_object().into_iter().flat_map(Map::keys).cloned().collect()
    }

    fn words(&self) -> Vec<String> {
        let values = self.schema["enum"].as_array().into_iter().flatten().chain(self.schema.get("const"));
        values.filter_map(Value::as_str).map(String::from).collect()
    }

    /// Whether `value` has the constants that `if` asks for, such as `type: timer_task`.
    fn selects(&self, value: &Value) -> bool {
        let mut conditions = self.schema["if"]["properties"].as_object().into_iter().flatten();
        conditions.all(|(name, condition)| value[name] == condition["const"])
    }

    fn key_label(&self, key: &str) -> String {
        format!("{}/propertyNames/{key}", self.pointer)
    }
}

impl Schemas {
    pub fn load() -> Self {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("infra/editor");
        let mut definitions = Map::new();
        for entry in std::fs::read_dir(folder).unwrap() {
            let entry = entry.unwrap();
            let file = entry.file_name().into_string().unwrap();
            let Some(name) = file.strip_suffix(ENDING) else { continue };
            let mut schema: Value = serde_json::from_slice(&std::fs::read(entry.path()).unwrap()).unwrap();
            schema.as_object_mut().unwrap().remove("$schema");
            redirect_references(&mut schema, name);
            definitions.insert(name.to_owned(), schema);
        }
        let mut document = json!({"$schema": "http://json-schema.org/draft-07/schema#"});
        document["definitions"] = Value::Object(definitions);
        Self { document }
    }

    /// The piece at a place such as `events/properties/auth`, to plant a mismatch in.
    pub fn edit(&mut self, place: &str) -> &mut Value {
        self.document.pointer_mut(&format!("/definitions/{place}")).unwrap()
    }

    pub fn validator(&self, kind: &str) -> Validator {
        let mut document = self.document.clone();
        document["allOf"] = json!([{"$ref": format!("#/definitions/{kind}")}]);
        jsonschema::validator_for(&document).unwrap()
    }

    /// The fields that the schema offers in the object at `path`.
    pub fn fields(&self, kind: &str, file: &Value, path: &[Step]) -> BTreeSet<String> {
        self.parts_at(kind, file, path).iter().flat_map(Part::property_names).collect()
    }

    /// The words that the schema offers for the value at `path`. Empty if it is not an enum.
    pub fn words(&self, kind: &str, file: &Value, path: &[Step]) -> BTreeSet<String> {
        self.parts_at(kind, file, path).iter().flat_map(Part::words).collect()
    }

    /// The keys that the schema offers in the map at `path`, such as `catch`. Empty if any key will do.
    pub fn keys(&self, kind: &str, file: &Value, path: &[Step]) -> BTreeSet<String> {
        self.parts_at(kind, file, path).iter().flat_map(|part| self.keys_of(part)).collect()
    }

    /// The place in the schemas of every field, enum and key of a map that they offer.
    pub fn offered(&self) -> BTreeSet<String> {
        let mut places = BTreeSet::new();
        for kind in self.document["definitions"].as_object().unwrap().keys() {
            self.collect_offered(self.root(kind), &mut places);
        }
        places
    }

    /// The places in the schemas that `file` uses, named as in [`Self::offered`].
    pub fn used_by(&self, kind: &str, file: &Value) -> BTreeSet<String> {
        let mut places = BTreeSet::new();
        for path in paths(file) {
            let members = value_at(file, &path).as_object();
            for part in self.parts_at(kind, file, &path) {
                places.extend(members.into_iter().flat_map(Map::keys).map(|key| part.key_label(key)));
                places.insert(part.pointer);
            }
        }
        places
    }

    fn collect_offered<'a>(&'a self, start: Part<'a>, places: &mut BTreeSet<String>) {
        for part in self.expand(start, None) {
            if !part.words().is_empty() {
                places.insert(part.pointer.clone());
            }
            places.extend(self.keys_of(&part).iter().map(|key| part.key_label(key)));
            for property in part.property_names().iter().filter_map(|name| part.property(name)) {
                places.insert(property.pointer.clone());
                self.collect_offered(property, places);
            }
            for inner in ["items", "additionalProperties"].into_iter().filter_map(|key| part.child(key)) {
                self.collect_offered(inner, places);
            }
        }
    }

    fn keys_of<'a>(&'a self, part: &Part<'a>) -> Vec<String> {
        let Some(names) = part.child("propertyNames") else { return Vec::new() };
        self.expand(names, None).iter().flat_map(Part::words).collect()
    }

    fn root(&self, kind: &str) -> Part<'_> {
        self.part(&format!("/definitions/{kind}"))
    }

    fn part(&self, pointer: &str) -> Part<'_> {
        let schema = self.document.pointer(pointer).unwrap_or_else(|| panic!("no schema at {pointer}"));
        Part { pointer: pointer.to_owned(), schema }
    }

    fn parts_at(&self, kind: &str, file: &Value, path: &[Step]) -> Vec<Part<'_>> {
        let mut value = file;
        let mut parts = self.expand(self.root(kind), Some(value));
        for step in path {
            value = value_at(value, std::slice::from_ref(step));
            let mut inner_parts = Vec::new();
            for part in &parts {
                let inner = match step {
                    Step::Field(name) => part.property(name).or_else(|| part.child("additionalProperties")),
                    Step::Index(_) => part.child("items"),
                };
                if let Some(inner) = inner {
                    inner_parts.extend(self.expand(inner, Some(value)));
                }
            }
            parts = inner_parts;
        }
        parts
    }

    /// `part` and the parts that it draws in for `value`. Without a value, those of every variant.
    fn expand<'a>(&'a self, part: Part<'a>, value: Option<&Value>) -> Vec<Part<'a>> {
        let mut drawn_in = Vec::new();
        if let Some(reference) = part.schema["$ref"].as_str() {
            drawn_in.push(self.part(reference.trim_start_matches('#')));
        }
        for list in ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|key| part.child(key)) {
            for (index, schema) in list.schema.as_array().unwrap().iter().enumerate() {
                drawn_in.push(Part { pointer: format!("{}/{index}", list.pointer), schema });
            }
        }
        if value.is_none_or(|value| part.selects(value)) {
            drawn_in.extend(part.child("then"));
        }
        let mut parts = vec![part];
        for inner in drawn_in {
            parts.extend(self.expand(inner, value));
        }
        parts
    }
}
