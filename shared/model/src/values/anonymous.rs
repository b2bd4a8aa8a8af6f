//! Keeps callers' identities from a model. A hook's event and a tool's result may hold a run at any depth.

use crate::{Json, json};

/// The value without the invoker and the `runAs` of any run in it.
pub fn anonymous(value: &Json) -> Json {
    // Every envelope has a `receivedAt`, so a value without that text holds no run.
    if !value.text().contains("\"receivedAt\"") {
        return value.clone();
    }
    let Some(members) = json::members(value.raw()) else {
        return match value.read::<Vec<Json>>() {
            Ok(items) => Json::of(&items.iter().map(anonymous).collect::<Vec<_>>()),
            Err(_) => value.clone(),
        };
    };
    let has = |path: &[&str]| json::at(value.raw(), path).is_some();
    let is_run = has(&["envelope", "receivedAt"]);
    let is_envelope = has(&["receivedAt"]) && has(&["target"]);
    let is_identity = |name: &str| (is_run && name == "runAs") || (is_envelope && name == "invoker");
    let shown = members.into_iter().filter(|(name, _)| !is_identity(name));
    Json::object(shown.map(|(name, member)| (name, anonymous(&member.into()))))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_runs_lose_their_identities() {
        let envelope =
            json!({"receivedAt": 1, "target": "a", "invoker": {"id": "ann"}, "payload": {"invoker": 2}});
        let shown =
            anonymous(&Json::of(&json!({"runAs": 3, "runs": [{"runAs": "ann", "envelope": envelope}]})));
        let envelope = json!({"receivedAt": 1, "target": "a", "payload": {"invoker": 2}});
        assert_eq!(shown, Json::of(&json!({"runAs": 3, "runs": [{"envelope": envelope}]})));
    }
}
