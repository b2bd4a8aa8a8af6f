//! Finding and replacing the values in a file.

use oncue_model::parse::problem::Step;
use serde_json::Value;

/// The path of `value` itself, which is empty, and of every value inside it.
pub fn paths(value: &Value) -> Vec<Vec<Step>> {
    let steps: Vec<Step> = match value {
        Value::Object(members) => members.keys().cloned().map(Step::Field).collect(),
        Value::Array(items) => (0..items.len()).map(Step::Index).collect(),
        _ => Vec::new(),
    };
    let mut all = vec![Vec::new()];
    for step in steps {
        for mut path in paths(value_at(value, std::slice::from_ref(&step))) {
            path.insert(0, step.clone());
            all.push(path);
        }
    }
    all
}

pub fn member_path(path: &[Step], name: &str) -> Vec<Step> {
    let mut longer = path.to_vec();
    longer.push(Step::Field(name.to_owned()));
    longer
}

pub fn value_at<'a>(file: &'a Value, path: &[Step]) -> &'a Value {
    let mut value = file;
    for step in path {
        value = match step {
            Step::Field(name) => &value[name],
            Step::Index(index) => &value[*index],
        };
    }
    value
}

/// A copy of `file` with `value` at `path`.
pub fn with_value(file: &Value, path: &[Step], value: impl Into<Value>) -> Value {
    let mut copy = file.clone();
    let mut place = &mut copy;
    for step in path {
        place = match step {
            Step::Field(name) => &mut place[name],
            Step::Index(index) => &mut place[*index],
        };
    }
    *place = value.into();
    copy
}
