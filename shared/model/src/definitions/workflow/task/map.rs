//! `map_task`: runs a workflow for each item of a list.

use super::{VARIABLES, read_value};
use crate::definitions::action::{ActionTemplate, Parsed};
use crate::expression::template::ValueTemplate;
use crate::limits;
use crate::parse::problem::Code;
use crate::parse::reader::{Fields, Node};

#[derive(Clone, Debug)]
pub struct Map {
    pub items: ValueTemplate,
    pub child: ActionTemplate,
    pub max_concurrency: u32,
    /// With it, a child's `item` is a list of up to this many.
    pub batch_size: Option<u32>,
    pub tolerated_failures: u32,
}

impl Map {
    pub(super) fn read(fields: &mut Fields) -> Option<Self> {
        let items = fields.require("items", "${params.list}").and_then(read_items);
        let max_concurrency = fields.whole("maxConcurrency", 1..=limits::MAP_CONCURRENCY).unwrap_or(10);
        let batch_size = fields.whole("batchSize", 1..=1_000_000);
        let tolerated_failures = fields.whole("toleratedFailures", 0..=u32::MAX).unwrap_or(0);
        let child = Parsed::workflow_only(fields, &["item"]).template(&VARIABLES);
        Some(Self { items: items?, child: child?, max_concurrency, batch_size, tolerated_failures })
    }
}

fn read_items(node: Node) -> Option<ValueTemplate> {
    let items = read_value(node.clone())?;
    if let ValueTemplate::Text(text) = &items
        && text.constant().is_some()
    {
        let message = "`items` is text, but must be a list";
        return node.reject(Code::BadType, message, "Write the expression inside `${…}`");
    }
    Some(items)
}
