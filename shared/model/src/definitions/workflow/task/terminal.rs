//! `terminal`: ends the run.

use super::read_value;
use crate::expression::template::ValueTemplate;
use crate::parse::reader::Fields;

#[derive(Clone, Debug)]
pub struct Terminal {
    pub outcome: Ending,
    pub result: Option<ValueTemplate>,
}

crate::words! {
    pub enum Ending {
        Success = "success",
        Failure = "failure",
    }
}

impl Terminal {
    pub(super) fn read(fields: &mut Fields) -> Self {
        let outcome = fields.word("outcome").unwrap_or(Ending::Success);
        let result = fields.get("result").and_then(read_value);
        Self { outcome, result }
    }
}
