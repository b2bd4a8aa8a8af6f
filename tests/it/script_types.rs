//! The types that editors give scripts are those of the tools.

use std::path::Path;

const FILE: &str = "infra/editor/oncue.d.ts";
const BEGIN: &str = "  // Generated from the tools' Rust types, up to the end mark. Do not edit.\n\n";
const END: &str = "\n  // End of the generated part.\n";

#[test]
fn the_checked_in_script_types_are_those_of_the_tools() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(FILE);
    let checked_in = std::fs::read_to_string(&path).unwrap();
    let (before, rest) = checked_in.split_once(BEGIN).expect("the mark where the generated part begins");
    let (_, after) = rest.split_once(END).expect("the mark where the generated part ends");
    let expected = format!("{before}{BEGIN}{}{END}{after}", oncue_runner::script_types());
    if checked_in == expected {
        return;
    }
    let may_update = std::env::var("ONCUE_UPDATE").is_ok_and(|value| value == "1");
    assert!(may_update, "{FILE} is out of date; run `ONCUE_UPDATE=1 cargo test --test it script_types`");
    std::fs::write(&path, expected).unwrap();
}
