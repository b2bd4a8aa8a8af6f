//! `timer_task`: waits for a length of time.

use super::read_template;
use crate::expression::template::Template;
use crate::parse::problem::Code;
use crate::parse::reader::Fields;
use crate::values::time::parse_duration;

/// Reads `duration`. One that has an expression in it can be checked only when the task runs.
pub(super) fn read(fields: &mut Fields) -> Option<Template> {
    let node = fields.require("duration", "45s")?;
    let duration = read_template(node.clone())?;
    if let Some(text) = duration.constant()
        && let Err(error) = parse_duration(text)
    {
        return node.reject(Code::BadValue, error, "Write a number and its unit");
    }
    Some(duration)
}
