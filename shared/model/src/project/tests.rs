//! Tests of compiling whole projects, and the functions that other modules' tests compile them with.

use super::*;

pub fn compile(files: &[(&str, &str)]) -> (Project, Vec<Problem>) {
    let mut bundle = Bundle::default();
    for (path, text) in files {
        bundle.add("", path.parse().unwrap(), text.as_bytes().to_vec().into());
    }
    assert_eq!(Bundle::unpack(bundle.pack().into()).as_ref(), Some(&bundle));
    Project::compile(bundle.id(), bundle)
}

pub fn problems(files: &[(&str, &str)]) -> Vec<String> {
    let (_, problems) = compile(files);
    problems.iter().map(|problem| format!("{}:{} {}", problem.file, problem.line, problem.code)).collect()
}

#[test]
fn one_pass_reports_every_problem_at_its_line() {
    let event = "auth: {provider: gitub, secret: AWS_KEY}\nfiltr: x\nidempotencyKey: same\n\
                 script: scripts/a.js\nenabled: true\nenabled: false\nconcurrencyKey: ${paylod.id}\n";
    let found =
        problems(&[("events/a.yaml", event), ("oncue.yaml", "\nretentionDays: 3"), ("events/b.yml", "a: [")]);
    let expected = [
        "events/a.yaml:1 BAD_VALUE",
        "events/a.yaml:1 BAD_VALUE",
        "events/a.yaml:2 UNKNOWN_FIELD",
        "events/a.yaml:3 BAD_VALUE",
        "events/a.yaml:4 NOT_FOUND",
        "events/a.yaml:6 DUPLICATE_KEY",
        "events/a.yaml:7 BAD_EXPRESSION",
        "events/b.yml:2 SYNTAX",
        "oncue.yaml:2 BAD_VALUE",
    ];
    assert_eq!(found, expected);
}

#[test]
fn an_unknown_field_names_the_nearest_known_one() {
    let (_, problems) =
        compile(&[("events/a.yaml", "auth: none\nscript: a.js\nconcurrency_key: x"), ("a.js", "")]);
    assert!(problems[0].remedy.contains("`concurrencyKey`"), "{problems:?}");
}

#[test]
fn an_event_is_closed_unless_it_says_otherwise() {
    assert_eq!(
        problems(&[("events/a.yaml", "script: a.js"), ("a.js", "")]),
        ["events/a.yaml:1 MISSING_FIELD"]
    );
}

#[test]
fn mistakes_that_would_silently_drop_or_merge_deliveries_are_problems() {
    for (field, code) in [
        ("idempotencyKey: ${payload.a} #${payload.b}", Some("SYNTAX")),
        ("idempotencyKey: '${payload.a} #${payload.b}'", None),
        ("concurrencyKey: payload.id", Some("BAD_VALUE")),
        ("concurrencyKey: '{{ id }}'", Some("BAD_VALUE")),
        ("concurrencyKey: deploys", None),
        ("filter: headers['X-Kind'] == 'a'", Some("BAD_EXPRESSION")),
    ] {
        let found =
            problems(&[("events/a.yaml", &format!("auth: none\nscript: a.js\n{field}")), ("a.js", "")]);
        assert_eq!(found, Vec::from_iter(code.map(|code| format!("events/a.yaml:3 {code}"))), "{field}");
    }
    assert_eq!(
        problems(&[("event/a.yaml", ""), ("events/b.yaml.txt", ""), ("events/notes.txt", "")]).len(),
        2
    );
}

#[test]
fn a_stored_definition_is_whole_or_left_out_and_a_newer_check_does_not_leave_it_out() {
    let flow = "start: a
states:
  a: {type: tool_task, tool: doc_list, on: {success: z}, catch: {failure: z}}
  z: {type: terminal}";
    let files = [
        ("events/a.yaml", "auth: none\nscript: a.js\nfilter: gone(1)"),
        ("workflows/w.yaml", flow),
        ("a.js", ""),
    ];
    assert_eq!(problems(&files), ["events/a.yaml:3 BAD_EXPRESSION", "workflows/w.yaml:3 BAD_VALUE"]);

    let stored = Project::stored(&Name::default_project(), "r".parse().unwrap(), compile(&files).0.bundle);
    assert!(stored.events.is_empty() && stored.workflow("w").is_ok());
    assert!(stored.require_readable(Folder::Events, "a").unwrap_err().contains("events/a.yaml:3"));
    assert_eq!(stored.require_readable(Folder::Events, "b"), Ok(()));
}

#[test]
fn a_name_has_one_definition() {
    let event = "auth: none\nscript: a.js";
    let found = problems(&[
        ("events/a.yaml", event),
        ("events/a.yml", event),
        ("events/old/b.yaml", event),
        ("a.js", ""),
    ]);
    assert_eq!(found, ["events/a.yml:1 DUPLICATE_KEY", "events/old/b.yaml:1 BAD_VALUE"]);
}

#[test]
fn a_setting_is_found_by_either_spelling() {
    for settings in ["script.statementLimit: '500'", "script: {statementLimit: 500}"] {
        let (project, problems) = compile(&[("oncue.yaml", &format!("settings:\n  {settings}"))]);
        assert_eq!(problems, []);
        assert_eq!(project.config.statement_limit, 500);
        assert!(project.config.setting("script.statementLimit").is_some());
    }
}
