//! Shell tasks.

use serde_json::{Value, json};

use crate::outbound::HOSTILE;
use crate::site::{Host, Site, each, folder_of, oncue, printed, until};
use crate::tools::Toolbox;

on_both_hosts!(
    values_stay_text_and_only_what_env_names_is_there,
    changes_are_saved_and_no_link_leads_out,
    a_timeout_kills_the_group_and_saves_nothing,
    a_cancel_kills_the_command,
    tasks_on_one_workspace_run_one_at_a_time
);

/// A workflow of one shell task, whose result is the task's output however it ends.
fn flow(run: &str, fields: &str) -> String {
    let ends = "storeAs: a, on: {success: z}, catch: {business_error: z, timeout: z, technical_error: z}";
    format!(
        "start: a\nstates:\n  a: {{type: shell_task, run: {}, {fields}, {ends}}}\n  z: {{type: terminal, result: '${{state.a}}'}}",
        json!(run)
    )
}

async fn result(site: &Site, workflow: &str, params: Value) -> Value {
    site.output(&site.workflow(workflow, params).await).await
}

async fn values_stay_text_and_only_what_env_names_is_there(host: Host) {
    let run = "printf %s \"$TEXT\"; ls; echo \"$TOKEN\" >&2; env | cut -d= -f1 | grep -vxE 'PWD|OLDPWD|SHLVL|_' | sort | xargs >&2; exit 3";
    let flow = flow(run, "env: {TEXT: '${params.text}', TOKEN: {secret: HOOK_SECRET}, N: 1}");
    let site = Site::start(host, &[("workflows/w.yaml", &flow), ("oncue.yaml", "secrets: [HOOK_SECRET]")]);
    let output = result(&site, "w", json!({"text": HOSTILE})).await;
    assert_eq!(
        [&output["exitCode"], &output["stdout"], &output["stderr"]],
        [&json!(3), &json!(HOSTILE), &json!("***\nHOME N PATH TEXT TOKEN\n")]
    );
}

async fn changes_are_saved_and_no_link_leads_out(host: Host) {
    let first = "mkdir -p bin empty; echo 'echo ran' > bin/tool; chmod +x bin/tool; rm gone; echo more >> kept; \
                 ln -s ../kept bin/in; ln -s /etc/passwd out; ln -s .. up; ln -s bin/.. round; mkfifo pipe";
    let flows = [
        flow(first, "dirName: w"),
        flow("bin/tool; cat bin/in; ls | xargs", "dirName: w"),
        flow("touch a", "dirName: absent"),
    ];
    let files = [
        ("workflows/first.yaml", &*flows[0]),
        ("workflows/second.yaml", &flows[1]),
        ("workflows/absent.yaml", &flows[2]),
        ("oncue.yaml", "workspaces: [w]"),
    ];
    let tools = Toolbox::start(host, &files);
    each(["kept", "gone"], 2, async |path| {
        tools.ok("workspace_write", json!({"dirName": "w", "path": path, "content": "one\n"})).await
    })
    .await;
    let output = result(&tools.0, "first", json!({})).await;
    assert_eq!(output["stderr"].as_str().unwrap().matches("was not saved").count(), 4, "{output}");
    assert_eq!(result(&tools.0, "second", json!({})).await["stdout"], "ran\none\nmore\nbin empty kept\n");
    tools.refuses("workspace_read", json!({"dirName": "w", "path": "bin/in"}), "not a file").await;
    assert!(
        result(&tools.0, "absent", json!({})).await["error"].as_str().unwrap().starts_with("rootdir-missing")
    );
    assert_eq!(tools.ok("workspace_list", json!({})).await["workspaces"], json!(["w"]));
}

async fn a_timeout_kills_the_group_and_saves_nothing(host: Host) {
    let flow = flow("touch half; sleep 600 & echo $!; wait", "dirName: w, timeoutSeconds: 1");
    let tools = Toolbox::start(host, &[("workflows/w.yaml", &flow), ("oncue.yaml", "workspaces: [w]")]);
    let output = result(&tools.0, "w", json!({})).await;
    let state = std::fs::read_to_string(format!("/proc/{}/stat", output["stdout"].as_str().unwrap().trim()))
        .unwrap_or_default();
    assert!(output["exitCode"].is_null() && (state.is_empty() || state.contains(") Z ")), "{output} {state}");
    assert_eq!(tools.ok("workspace_list", json!({"dirName": "w"})).await["files"], json!([]));
}

/// The emulator's functions run on this machine too.
async fn a_cancel_kills_the_command(host: Host) {
    let marks = folder_of(&[]);
    let file = marks.path().join("pid");
    let site = Site::start(
        host,
        &[(
            "workflows/w.yaml",
            &flow(
                "echo $$ > \"$FILE\"; exec sleep 3000",
                &format!("timeoutSeconds: 800, env: {{FILE: {file:?}}}"),
            ),
        )],
    );
    let id = site.workflow("w", json!({})).await;
    let pid = until(async || std::fs::read_to_string(&file).ok().filter(|pid| pid.ends_with('\n'))).await;
    site.succeed(&["cancel", &id]);
    let is_alive = || {
        std::fs::read_to_string(format!("/proc/{}/stat", pid.trim()))
            .is_ok_and(|state| !state.contains(") Z "))
    };
    until(async || (!is_alive()).then_some(())).await;
}

async fn tasks_on_one_workspace_run_one_at_a_time(host: Host) {
    let flow = flow("n=$(($(cat n 2>/dev/null || echo 0) + 1)); sleep 0.1; echo $n | tee n", "dirName: w");
    let site = Site::start(host, &[("workflows/w.yaml", &flow), ("oncue.yaml", "workspaces: [w]")]);
    let mut counts = each(0..5, 5, async |_| result(&site, "w", json!({})).await["stdout"].to_string()).await;
    counts.sort();
    assert_eq!(counts, (1..=5).map(|n| format!("\"{n}\\n\"")).collect::<Vec<_>>());
}

#[tokio::test]
async fn a_command_dies_with_its_server_and_a_signal_is_no_timeout() {
    let marks = folder_of(&[]);
    let file = marks.path().join("pid");
    let flows = [
        flow(&format!("echo $$ > {}; exec sleep 600", file.display()), "env: {}"),
        flow("kill -SEGV $$", "env: {}"),
    ];
    let mut site =
        Site::start(Host::Local, &[("workflows/w.yaml", &flows[0]), ("workflows/crash.yaml", &flows[1])]);
    assert_eq!(result(&site, "crash", json!({})).await["exitCode"], 139);
    site.workflow("w", json!({})).await;
    let pid: u32 = until(async || std::fs::read_to_string(&file).ok()?.trim().parse().ok()).await;
    site.server = None;
    let is_gone =
        || !std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|state| !state.contains(") Z "));
    until(async || is_gone().then_some(())).await;
}

#[test]
fn serve_refuses_a_shell_unless_it_is_allowed() {
    let folder = folder_of(&[("workflows/w.yaml", &flow("true", "env: {}"))]);
    assert!(
        printed(&oncue(folder.path(), &["serve", "--port", "0"]).output().unwrap()).contains("--allow-shell")
    );
}

mod rights {
    mod aws {
        use super::super::*;
        use crate::site::emulator;

        /// A command takes the credentials of its function, as it can on Lambda, and tries them on the
        /// stack's data.
        #[tokio::test]
        #[ignore = "needs tests/emulator"]
        async fn the_shell_functions_role_is_denied_the_table_and_the_bucket() {
            let probe = r#"export $(tr '\0' '\n' < /proc/$PPID/environ | grep -E '^(AWS|ONCUE)_' | grep -v ' '); "$PYTHON" -c "$PROBE""#;
            let python = "import boto3, os\nfor call in (lambda: boto3.client('dynamodb').scan(TableName=os.environ['ONCUE_TABLE']), \
                          lambda: boto3.client('s3').list_objects_v2(Bucket=os.environ['ONCUE_BUCKET'])):\n  try: call()\n  \
                          except Exception as error: print('AccessDenied' in str(error))";
            emulator("STACK");
            let site = Site::start(
                Host::Aws,
                &[(
                    "workflows/w.yaml",
                    &flow(probe, "env: {PYTHON: '${params.python}', PROBE: '${params.probe}'}"),
                )],
            );
            let output = result(
                &site,
                "w",
                json!({"python": std::env::var("ONCUE_TEST_PYTHON").unwrap(), "probe": python}),
            )
            .await;
            assert_eq!(output["stdout"], "True\nTrue\n", "{output}");
        }
    }
}
