//! Tools, scopes, workspaces and run-time definitions.

use serde_json::{Value, json};

use crate::site::{Files, Host, Site, until};

on_both_hosts!(
    each_spawn_tool_is_refused_to_a_trigger_and_works_from_a_workflow,
    run_time_definitions_fire_and_outlast_an_apply,
    a_workspace_is_never_made_on_the_side_and_no_path_leaves_it,
    documents_and_artifacts_are_written_and_read,
);

/// A site on which a test calls tools, from a script that is started by hand or by a workflow.
pub struct Toolbox(pub Site);

impl Toolbox {
    pub fn start(host: Host, files: Files) -> Self {
        let call = "try { return { ok: oncue.tools.call(oncue.params.tool, oncue.params.with) } } \
                    catch (error) { return { error: error.message, outcome: error.outcome, status: error.status } }";
        let flow = "start: a\nstates:\n  a: {type: script_task, path: call.js, params: {tool: '${params.tool}', with: '${params.with}'}, \
                    storeAs: a, on: {success: z}}\n  z: {type: terminal, result: '${state.a}'}";
        Self(Site::start(host, &[&[("call.js", call), ("workflows/call.yaml", flow)], files].concat()))
    }

    pub async fn by_hand(&self, tool: &str, with: Value) -> Value {
        self.0
            .output(
                &self
                    .0
                    .post("/scripts/run", &json!({"path": "call.js", "params": {"tool": tool, "with": with}}))
                    .await
                    .run(),
            )
            .await
    }

    pub async fn in_workflow(&self, tool: &str, with: Value) -> Value {
        self.0.output(&self.0.workflow("call", json!({"tool": tool, "with": with})).await).await
    }

    pub async fn ok(&self, tool: &str, with: Value) -> Value {
        let result = self.in_workflow(tool, with).await;
        result.get("ok").unwrap_or_else(|| panic!("{tool}: {result}")).clone()
    }

    pub async fn refuses(&self, tool: &str, with: Value, cause: &str) {
        let result = self.in_workflow(tool, with).await;
        assert!(
            result["error"].as_str().is_some_and(|error| error.contains(cause)),
            "{tool}, {cause}: {result}"
        );
    }
}

const SCOPE: (&str, &str) = ("scope.js", "[oncue.context.scope, oncue.params.n]");
const NOTHING: (&str, &str) = ("workflows/nothing.yaml", "start: z\nstates: {z: {type: terminal}}");

async fn each_spawn_tool_is_refused_to_a_trigger_and_works_from_a_workflow(host: Host) {
    let tools = Toolbox::start(
        host,
        &[SCOPE, NOTHING, ("oncue.yaml", "workspaces: [w]"), ("list.js", "oncue.tools.list()")],
    );
    tools.ok("workspace_write", json!({"dirName": "w", "path": "s.js", "content": SCOPE.1})).await;
    let mut calls = vec![
        ("script_run_doc".to_owned(), json!({"path": "scope.js", "params": {"n": 1}})),
        ("script_run_workspace".to_owned(), json!({"dirName": "w", "path": "s.js", "params": {"n": 1}})),
        ("workflow_start".to_owned(), json!({"name": "nothing"})),
    ];
    for (kind, field, value) in
        [("scheduler", "cron", "@yearly"), ("event", "auth", "none"), ("hook", "on", "run.skipped")]
    {
        let definition = json!({"name": "x", field: value, "script": "scope.js"});
        let changed = json!({"name": "x", "definition": {field: value, "workflow": "nothing"}});
        calls.extend(
            [("create", definition), ("update", changed), ("delete", json!({"name": "x"}))]
                .map(|(verb, with)| (format!("{kind}_{verb}"), with)),
        );
    }
    for (tool, with) in calls {
        let refusal = format!("{tool} starts work, which a trigger-scoped script may not do; use a workflow");
        assert_eq!(tools.by_hand(&tool, with.clone()).await["error"], refusal);
        let result = tools.ok(&tool, with).await;
        match tool.split('_').next().unwrap() {
            "script" => assert_eq!(result["value"], json!(["PROCESS_SCOPED", 1])),
            "workflow" => {
                assert!(tools.0.ended(result["runId"].as_str().unwrap()).await["parentId"].is_string())
            }
            _ => assert_eq!(result["changed"], true),
        }
    }
    let listed = tools.0.output(&tools.0.post("/scripts/run", &json!({"path": "list.js"})).await.run()).await
        ["value"]
        .clone();
    assert!(
        listed
            .as_array()
            .unwrap()
            .iter()
            .all(|tool| tool["spawns"] == false && tool["schema"]["type"] == "object")
    );
    tools.refuses("doc_reed", json!({}), "the nearest is `doc_read`").await;
    tools.refuses("doc_read", json!({"pth": "a"}), "\"path\" is a required property").await;
}

async fn run_time_definitions_fire_and_outlast_an_apply(host: Host) {
    let mut tools = Toolbox::start(host, &[SCOPE, ("events/mine.yaml", "auth: none\nscript: scope.js")]);
    tools
        .ok(
            "scheduler_create",
            json!({"name": "soon", "at": "2020-01-01", "script": "scope.js", "params": {"n": 5}}),
        )
        .await;
    tools.ok("event_create", json!({"name": "made", "auth": "none", "script": "scope.js"})).await;
    let tick = until(async || tools.0.runs("trigger=scheduler:soon&status=completed").await.pop()).await;
    assert_eq!(
        [&tick["output"]["value"], &tick["envelope"]["invoker"]["id"], &tick["runAs"]],
        [&json!(["TRIGGER_SCOPED", 5]), &json!("admin"), &json!("admin")]
    );

    tools
        .refuses(
            "event_update",
            json!({"name": "mine", "auth": "none", "script": "call.js"}),
            "comes from a file",
        )
        .await;
    tools.refuses("event_delete", json!({"name": "mine"}), "comes from a file").await;
    tools
        .refuses(
            "event_create",
            json!({"name": "made", "auth": "none", "script": "call.js"}),
            "exists already",
        )
        .await;
    tools
        .refuses(
            "scheduler_create",
            json!({"name": "bad", "cron": "61 * * * *", "script": "gone.js"}),
            "minute field",
        )
        .await;
    tools
        .refuses(
            "hook_create",
            json!({"name": "h", "on": "run.failed", "script": "scope.js", "runAs": "root"}),
            "runAs",
        )
        .await;

    tools.0.write(&[("new.txt", "")]);
    tools.0.deploy();
    tools.0.output(&tools.0.deliver("made", &json!({})).await.run()).await;
    tools.0.succeed(&["rollback"]);
    let events = tools.ok("event_list", json!({})).await["events"].clone();
    assert_eq!(
        [&events[0]["name"], &events[0]["fromFile"], &events[1]["fromFile"]],
        [&json!("made"), &json!(false), &json!(true)]
    );
    assert_eq!(tools.0.runs("trigger=scheduler:soon").await.len(), 1);
}

async fn a_workspace_is_never_made_on_the_side_and_no_path_leaves_it(host: Host) {
    let tools = Toolbox::start(
        host,
        &[("events/e.yaml", "auth: none\nscript: {source: workspace, dirName: w, path: out/a.js}")],
    );
    let skipped = tools.0.ended(&tools.0.deliver("e", &json!({})).await.run()).await;
    assert_eq!([&skipped["status"], &skipped["reason"]], ["skipped", "rootdir-missing"]);
    let file = |path: &str, content: &str| json!({"dirName": "w", "path": path, "content": content});
    tools.refuses("workspace_write", file("a", ""), "no workspace `w`").await;
    assert!(
        tools.by_hand("workspace_create", json!({"dirName": "w"})).await["error"]
            .as_str()
            .unwrap()
            .contains("trigger-scoped")
    );
    assert_eq!(tools.ok("workspace_list", json!({})).await, json!({"workspaces": []}));

    tools.ok("workspace_create", json!({"dirName": "w"})).await;
    tools.ok("workspace_write", file("out/a.js", "oncue.require('./b').n")).await;
    tools.ok("workspace_write", file("out/b.js", "exports.n = 4")).await;
    assert_eq!(tools.0.output(&tools.0.deliver("e", &json!({})).await.run()).await["value"], 4);
    for (path, cause) in
        [("../x", "inside the folder"), ("/etc/x", "inside the folder"), ("out/a.js/x", "not a folder")]
    {
        tools.refuses("workspace_write", file(path, ""), cause).await;
    }
    tools.refuses("workspace_create", json!({"dirName": "../w"}), "is not a name").await;
    tools.ok("workspace_delete", json!({"dirName": "w", "path": "out/a.js"})).await;
    assert_eq!(
        tools.by_hand("workspace_list", json!({"dirName": "w"})).await["ok"]["files"],
        json!([{"path": "out/b.js", "size": 13, "kind": "file"}])
    );
    tools.refuses("workspace_delete", json!({"dirName": "w"}), "all: true").await;
    tools.ok("workspace_delete", json!({"dirName": "w", "all": true})).await;
    tools.refuses("workspace_read", json!({"dirName": "w", "path": "out/b.js"}), "no workspace").await;
}

async fn documents_and_artifacts_are_written_and_read(host: Host) {
    let tools = Toolbox::start(host, &[("notes/a.txt", "file")]);
    let bytes = json!({"path": "notes/b.js", "content": "/wA=", "encoding": "base64"});
    assert_eq!(tools.by_hand("doc_write", bytes).await["ok"]["size"], 2);
    assert_eq!(
        tools.ok("doc_read", json!({"path": "notes/b.js"})).await,
        json!({"path": "notes/b.js", "content": "/wA=", "encoding": "base64", "version": 1})
    );
    assert_eq!(
        tools.ok("doc_list", json!({"prefix": "notes/"})).await["documents"],
        json!([{"path": "notes/a.txt", "size": 4}, {"path": "notes/b.js", "size": 2}])
    );
    for (path, cause) in
        [("notes/a.txt", "comes from a file"), ("Events/x.yaml", "definitions"), ("oncue.yml", "definitions")]
    {
        tools.refuses("doc_write", json!({"path": path, "content": ""}), cause).await;
    }
    tools.refuses("script_run_doc", json!({"path": "notes/b.js"}), "script-not-found").await;

    let artifact = tools
        .by_hand("artifact_write", json!({"filename": "r.csv", "mediaType": "text/csv", "content": "a,b"}))
        .await["ok"]
        .clone();
    let id = artifact["id"].as_str().unwrap();
    let run = artifact["runId"].as_str().unwrap();
    assert_eq!(tools.0.get(&format!("/runs/{run}/artifacts/{id}")).await.text(), "a,b");
    assert_eq!(tools.ok("artifact_read", json!({"id": id})).await["content"], "a,b");
    assert_eq!(tools.ok("run_get", json!({"id": run})).await["envelope"]["attachments"], json!([]));
}
