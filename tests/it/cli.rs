//! The commands that work on a project's folder.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::site::{Host, Server, Site, folder_of, oncue, printed};

on_both_hosts!(send_signs_a_delivery_and_shows_its_result);

pub fn check(folder: &Path) -> Value {
    let output = oncue(folder, &["check", "--json"]).output().unwrap();
    let report: Value =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", printed(&output)));
    assert_eq!(output.status.code(), Some(i32::from(report["problems"] != json!([]))));
    report
}

pub fn problems(folder: &Path) -> Vec<String> {
    let location = |problem: &Value| {
        format!("{}:{} {}", problem["file"], problem["line"], problem["code"]).replace('"', "")
    };
    check(folder)["problems"].as_array().unwrap().iter().map(location).collect()
}

/// Serves `project` with nothing set up, pastes the line that it prints into a shell, and gives what
/// that shows.
fn paste_the_printed_line(from: &Path, arguments: &[&str]) -> String {
    let mut serve = oncue(from, arguments);
    let mut process =
        serve.env_remove("ONCUE_ADMIN_TOKEN").args(["--port", "0"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(process.stdout.take().unwrap()).lines().map(Result::unwrap);
    let _server = Server { process, url: String::new() };
    let line = lines.find(|line| line.contains("oncue send")).unwrap();
    let output = Command::new("sh")
        .current_dir(from)
        .env_remove("ONCUE_ADMIN_TOKEN")
        .args(["-c", &line])
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", printed(&output));
    printed(&output)
}

#[test]
fn the_quickstart_prints_a_line_that_runs_the_main_job() {
    let data = folder_of(&[]);
    let arguments = ["serve", "examples/quickstart", "--data", data.path().to_str().unwrap()];
    assert!(
        paste_the_printed_line(Path::new(env!("CARGO_MANIFEST_DIR")), &arguments)
            .contains(r#""label": "urgent""#)
    );
}

#[test]
fn init_makes_a_working_project_and_overwrites_nothing() {
    let parent = folder_of(&[("it's mine/.gitignore", "mine")]);
    assert!(oncue(parent.path(), &["init", "it's mine"]).output().unwrap().status.success());
    assert!(paste_the_printed_line(parent.path(), &["serve", "it's mine"]).contains(r#""label": "urgent""#));
    assert_eq!(
        std::fs::read_to_string(parent.path().join("it's mine/.gitignore")).unwrap(),
        "mine\n.env\n.oncue/\n"
    );
    assert!(
        printed(&oncue(parent.path(), &["init", "it's mine"]).output().unwrap()).contains("exists already")
    );
}

async fn send_signs_a_delivery_and_shows_its_result(host: Host) {
    let event = |auth| format!("auth: {auth}\nscript: a.js");
    let events =
        ["{provider: github, secret: HOOK_SECRET}", "{provider: token, secret: HOOK_SECRET}", "none"]
            .map(event);
    let files =
        [("events/0.yaml", &*events[0]), ("events/1.yaml", &events[1]), ("events/2.yaml", &events[2])];
    let site = Site::start(
        host,
        &[&files[..], &[("a.js", "oncue.params.payload"), ("body.json", "{\"n\": 1}\r\n")]].concat(),
    );
    for event in ["0", "1", "2"] {
        for deduplicated in [false, true] {
            let sent = site.succeed(&["send", event, "body.json", "--id", "same"]);
            assert_eq!(
                [&sent["reply"]["deduplicated"], &sent["run"]["output"]],
                [&json!(deduplicated), &json!({"n": 1})]
            );
        }
    }
}

#[test]
fn check_reports_scripts_and_definitions_in_one_pass() {
    let nested = "[".repeat(300_000);
    let folder = folder_of(&[
        ("events/a.yaml", "auth: none\r\n\r\nscript: scripts/blok.js\r\n"),
        ("scripts/block.js", "const ok = true;\n{ok: ok}\n"),
        ("scripts/deep.js", &nested),
        ("scripts/syntax.js", "\n\nreturn 1 +;"),
    ]);
    let expected = [
        "events/a.yaml:3 NOT_FOUND",
        "scripts/block.js:2 SYNTAX",
        "scripts/deep.js:1 SYNTAX",
        "scripts/syntax.js:3 SYNTAX",
    ];
    assert_eq!(problems(folder.path()), expected);
    let text = printed(&oncue(folder.path(), &["check"]).output().unwrap());
    assert!(
        text.contains("3 | script: scripts/blok.js") && text.contains("write `scripts/block.js`"),
        "{text}"
    );
}

#[test]
fn the_first_layer_that_has_a_document_wins() {
    let event = "auth: none\nscript: shared.js";
    let root = folder_of(&[
        ("project/oncue.yaml", "kits: [../one, ../two]\ntenant: ../company"),
        ("project/events/a.yml", event),
        ("one/events/a.yaml", "not: read"),
        ("one/events/b.yaml", event),
        ("two/events/b.yaml", "not: read"),
        ("company/events/c.yaml", event),
        ("company/shared.js", "1"),
    ]);
    let definitions = check(&root.path().join("project"))["definitions"].clone();
    let layers: Vec<_> = definitions.as_array().unwrap().iter().map(|found| found["layer"].clone()).collect();
    assert_eq!(layers, ["project", "../one", "../company"]);
}

#[test]
fn no_link_leads_out_of_the_documents() {
    let root = folder_of(&[("project/a.txt", ""), ("project/.env", "A=1"), ("outside/b.txt", "")]);
    let project = root.path().join("project");
    for (target, link) in
        [("a.txt", "inside"), (".env", "private"), ("../outside", "out"), (".", "loop"), ("gone", ".#lock")]
    {
        symlink(target, project.join(link)).unwrap();
    }
    assert_eq!(problems(&project), ["loop:1 UNREADABLE", "out:1 UNREADABLE", "private:1 UNREADABLE"]);
}

#[test]
fn a_project_over_its_limit_is_refused_without_being_read() {
    let folder = folder_of(&[("events/large.yaml", &format!("#{}", " ".repeat(1 << 20)))]);
    std::fs::File::create(folder.path().join("video.mp4")).unwrap().set_len(1 << 40).unwrap();
    assert_eq!(problems(folder.path()), ["events/large.yaml:1 TOO_LARGE", "video.mp4:1 TOO_LARGE"]);
}
