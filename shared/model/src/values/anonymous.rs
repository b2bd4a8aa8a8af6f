//! Keeps callers' identities from a model. A hook's event and a tool's result may hold a run at any depth.

use crate::{Json, json};

/// The value without the invoker and the `runAs` of any run in it.
pub fn anonymous(value: &Json) -> Json {
    if !value.text().contains("\"receivedAt\"") {
        return value.clone();
    }
    let Some(members) = json::members(value.raw()) else {
        return value.read::<Vec<Json>>().map_or_else(
            |_| value.clone(),
            |items| Json::of(&items.iter().map(anonymous).collect::<Vec<_>>()),
        );
    };
    let has = |path: &[&str]| json::at(value.raw(), path).is_some();
    let hidden =
        [(has(&["envelope", "receivedAt"]), "runAs"), (has(&["receivedAt"]) && has(&["target"]), "invoker")];
    let shown = members.into_iter().filter(|(name, _)| !hidden.contains(&(true, name)));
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
