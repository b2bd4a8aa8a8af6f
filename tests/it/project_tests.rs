//! `oncue test`, and the examples that it checks.

use std::path::Path;

use crate::site::{folder_of, oncue, printed, write_files};

const WORKFLOW: &str = "start: wait\nstates:
  wait: {type: wait_task, event: paid, key: '${params.payload.id}', timeoutSeconds: 259200, on: {received: z, timeout: suspend}}
  suspend: {type: script_task, path: suspend.js, storeAs: done, on: {success: y}}
  y: {type: terminal, result: '${state.done}'}
  z: {type: terminal}";

const SCRIPT: &str =
    "oncue.tools.call('http_request', {url: 'https://api.example.com/suspend', json: oncue.params.payload});
return {on: new Date().toISOString().slice(0, 10)}";

const UNPAID: &str = "now: 2027-03-01\ntrigger: events/failed\npayload: {id: a}\nhttp: [{url: '*/suspend'}]
deliveries: [{after: 1d, trigger: events/paid, payload: {id: another}}]
expect: {status: completed, took: 3d, states: [wait, suspend, y], output: {on: '2027-03-04'}, requests: [{json: {id: a}}]}";

#[test]
fn a_wait_of_days_is_tested_and_a_broken_script_shows_its_difference() {
    let folder = folder_of(&[
        ("oncue.yaml", "allowHosts: [api.example.com]"),
        ("events/failed.yaml", "auth: {provider: stripe, secret: STRIPE}\nworkflow: w"),
        ("events/paid.yaml", "auth: none\ncorrelationKey: ${payload.id}"),
        ("workflows/w.yaml", WORKFLOW),
        ("tests/unpaid.yaml", UNPAID),
    ]);
    for (script, passes, shown) in [
        (SCRIPT.to_owned(), true, "1 passed, 0 failed"),
        (
            SCRIPT.replace("params.payload", "params"),
            false,
            "requests[0].json.id\n    expected \"a\"\n    found    nothing",
        ),
        (
            SCRIPT.replace("/suspend", "/<delete>"),
            false,
            "there is no reply for POST https://api.example.com/%3Cdelete%3E",
        ),
    ] {
        write_files(folder.path(), &[("suspend.js", &script)]);
        let output = oncue(folder.path(), &["test", "--junit", ".junit.xml"]).output().unwrap();
        assert!(
            output.status.success() == passes && printed(&output).contains(shown),
            "{}",
            printed(&output)
        );
        assert_eq!(
            std::fs::read_to_string(folder.path().join(".junit.xml")).unwrap().contains("<failure"),
            !passes
        );
    }
}

#[test]
fn every_example_passes_its_tests() {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").read_dir().unwrap();
    let examples: Vec<_> = examples.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect();
    assert!(!examples.is_empty(), "there are no examples");
    for example in examples {
        let output = oncue(&example, &["test", "--allow-shell"]).output().unwrap();
        assert!(output.status.success(), "{example:?}: {}", printed(&output));
    }
}

#[test]
fn what_goes_wrong_fails_a_test_that_does_not_foresee_it() {
    let gate = "start: a\nstates: {a: {type: gate_task, inbox: {title: Go?}, on: {approved: z}}, z: {type: terminal}}";
    for (test, shown) in [
        ("trigger: workflows/nope\nexpect: {runs: 0}", "the trigger was refused"),
        ("trigger: workflows/gate\nexpect: {requests: []}", "the run is waiting"),
        (
            "trigger: workflows/gate\nanswers: [{approved: true}]\nexpect: {status: completed}",
            "another run failed",
        ),
        ("trigger: a.js\nexpect: {output: {token: '***'}}", "found    \"plain\""),
        ("trigger: a.js\nhttp: [{url: '*', times: 1}]\nexpect: {status: completed}", "never asked for"),
    ] {
        let hook = ("hooks/h.yaml", "on: inbox.item.created\nscript: h.js");
        let scripts = [("a.js", "return {token: 'plain'}"), ("h.js", "throw new Error('down')")];
        let folder =
            folder_of(&[("workflows/gate.yaml", gate), hook, scripts[0], scripts[1], ("tests/t.yaml", test)]);
        let output = oncue(folder.path(), &["test"]).output().unwrap();
        assert!(!output.status.success() && printed(&output).contains(shown), "{}", printed(&output));
    }
}

#[test]
fn check_finds_what_would_fail_days_later_or_never_fire() {
    let task = |task: &str| {
        format!("parameters: {{invoice: {{}}}}\nstart: a\nstates: {{a: {{{task}}}, z: {{type: terminal}}}}")
    };
    let request = |params: &str| {
        task(&format!("type: tool_task, tool: http_request, params: {{{params}}}, on: {{success: z}}"))
    };
    let hook = |filter: &str| format!("on: run.failed\nfilter: {filter}\nscript: a.js");
    for (path, text, shown) in [
        ("workflows/w.yaml", request("url: 'https://api.example.com/', jsn: 1"), "Rename it to `json`"),
        (
            "workflows/w.yaml",
            request("url: 'https://api.example.com/', connection: crn"),
            "no connection `crn`",
        ),
        (
            "workflows/w.yaml",
            request("url: 'https://api.exmple.com/${params.invoice}'"),
            "not among `allowHosts`",
        ),
        ("workflows/w.yaml", request("url: '${params.invoce}'"), "Write `params.invoice`"),
        ("workflows/w.yaml", request("url: '${settings.endpont}'"), "Write `settings.endpoint`"),
        (
            "workflows/w.yaml",
            task("type: gate_task, inbox: {title: A}, on: {approved: z, timeout: z}"),
            "wait for ever",
        ),
        ("hooks/h.yaml", hook("event.target == 'a'"), "Write `event.envelope.target`"),
        ("hooks/h.yaml", hook("event.envelope.target == 'workflow:gone'"), "`gone`"),
        ("recipes/r.yaml", "triggers: [github: {events: issue.opened}]".into(), "calls this event `issues`"),
        ("schedules/s.yaml", "cron: 5- * * * *\nscript: a.js".into(), "BAD_VALUE"),
    ] {
        let config = "allowHosts: [api.example.com]\nsettings: {endpoint: a}\ngithub: {secret: S}";
        let folder = folder_of(&[("oncue.yaml", config), ("a.js", ""), (path, &text)]);
        let output = oncue(folder.path(), &["check"]).output().unwrap();
        assert!(printed(&output).contains(shown), "{text}: {}", printed(&output));
        assert_eq!(output.status.success(), printed(&output).contains("warning: "));
    }
}
