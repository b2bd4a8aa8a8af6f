//! The editor schemas in infra/editor describe the same files as the readers in `oncue_model::definitions`.
//!
//! Both are written by hand. The files in examples.yaml use every field that the schemas offer, and
//! [`comparison`] asks both sides about each place in them. So a new field goes into the reader, the schema
//! and an example, and a new word of an enum into the reader and the schema.

mod comparison;
mod paths;
mod schemas;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use self::comparison::mismatches;
use self::schemas::Schemas;

/// By the name of their schema.
fn examples() -> BTreeMap<String, Vec<Value>> {
    serde_yaml::from_str(include_str!("examples.yaml")).unwrap()
}

/// The places in the schemas that no example uses, and that are therefore never shown to a reader.
fn unused(schemas: &Schemas) -> BTreeSet<String> {
    let mut unused = schemas.offered();
    for (kind, files) in &examples() {
        for place in files.iter().flat_map(|file| schemas.used_by(kind, file)) {
            unused.remove(&place);
        }
    }
    unused
}

#[track_caller]
fn assert_reported(found: &BTreeSet<String>, expected: &[&str]) {
    for mismatch in expected {
        assert!(found.contains(*mismatch), "`{mismatch}` is not among {found:#?}");
    }
}

#[test]
fn each_schema_agrees_with_its_reader() {
    let schemas = &Schemas::load();
    let examples = examples();
    let mut found = BTreeSet::new();
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for (kind, files) in &examples {
            threads.push(scope.spawn(move || mismatches(schemas, kind, files)));
        }
        for thread in threads {
            found.extend(thread.join().unwrap());
        }
    });
    assert!(found.is_empty(), "the schemas in infra/editor and the readers differ: {found:#?}");
}

#[test]
fn the_examples_use_all_that_the_schemas_offer() {
    let unused = unused(&Schemas::load());
    assert!(unused.is_empty(), "use these in tests/it/editor_schemas/examples.yaml: {unused:#?}");
}

#[test]
fn what_only_a_reader_accepts_is_reported() {
    let mut schemas = Schemas::load();
    schemas.edit("schedules/properties").as_object_mut().unwrap().remove("at");
    schemas.edit("schedules")["required"] = json!(["overlap"]);
    *schemas.edit("schedules/properties/overlap/enum") = json!(["skip", "allow"]);
    *schemas.edit("shared/definitions/script") = json!({"type": "string"});
    *schemas.edit("shared/definitions/retry/properties/maxAttempts/maximum") = json!(10);
    *schemas.edit("shared/definitions/toolName/enum") = json!(["doc_read"]);
    *schemas.edit("workflows/definitions/catch/propertyNames") = json!({"const": "any"});

    let schedule = json!({"rule": "r", "overlap": "skip", "script": "a.js", "retry": {"maxAttempts": 2}});
    let expected = [
        "schedules, the top level: the schema lacks the field `at`",
        "schedules, overlap: only the reader accepts its absence",
        "schedules, overlap: the schema lacks the word `queue-one`",
        "schedules, script: the schema lacks the field `path`",
        "schedules, retry.maxAttempts: only the reader accepts 1000",
    ];
    assert_reported(&mismatches(&schemas, "schedules", &[schedule]), &expected);

    let states = json!({"a": {"type": "terminal", "catch": {}}});
    let workflow = json!({"start": "a", "allowedTools": ["doc_read"], "states": states});
    let expected = [
        "workflows, allowedTools[0]: the schema lacks the word `s3_get`",
        "workflows, states.a.catch: the schema lacks the field `technical_error`",
    ];
    assert_reported(&mismatches(&schemas, "workflows", &[workflow]), &expected);
}

#[test]
fn what_only_a_schema_offers_is_reported() {
    let mut schemas = Schemas::load();
    schemas.edit("schedules/properties")["colour"] = json!({"type": "string"});
    *schemas.edit("schedules/properties/overlap/enum") = json!(["skip", "never"]);
    *schemas.edit("schedules/properties/rule/type") = json!(["string", "object"]);
    *schemas.edit("shared/definitions/script/anyOf/1/required") = json!(["path"]);
    *schemas.edit("shared/definitions/retry/additionalProperties") = json!(true);
    *schemas.edit("shared/definitions/retry/properties/maxAttempts/maximum") = json!(2000);

    // A new field is reported until an example uses it, and from then on until the reader knows it.
    assert_reported(&unused(&schemas), &["/definitions/schedules/properties/colour"]);
    let script = json!({"source": "document", "path": "a.js"});
    let files = [
        json!({"rule": "r", "script": "a.js", "colour": "red"}),
        json!({"rule": "r", "overlap": "skip", "script": script, "retry": {"maxAttempts": 2}}),
    ];
    let expected = [
        "schedules, colour: the reader refuses the example: `colour` is not a known field",
        "schedules, overlap: the reader lacks the word `never`",
        "schedules, rule: only the schema accepts {}",
        "schedules, script.source: only the schema accepts its absence",
        "schedules, retry: only the schema accepts any field",
        "schedules, retry.maxAttempts: only the schema accepts 1001",
    ];
    assert_reported(&mismatches(&schemas, "schedules", &files), &expected);
}
