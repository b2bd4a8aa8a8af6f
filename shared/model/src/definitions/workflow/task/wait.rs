//! `wait_task`: waits for a delivery to an event.

use super::VARIABLES;
use crate::expression::template::Template;
use crate::parse::reader::Fields;
use crate::parse::reference::Reference;

#[derive(Clone, Debug)]
pub struct Wait {
    pub event: String,
    /// The delivery's `correlationKey` must equal this.
    pub key: Template,
}

impl Wait {
    pub(super) fn read(fields: &mut Fields) -> Option<Self> {
        let event = fields.require("event", "paid").and_then(|node| {
            let name = node.text()?;
            node.refer(Reference::AwaitedEvent(name.clone()));
            Some(name)
        });
        let key = fields.require("key", "${params.id}").and_then(|node| Template::read_key(node, &VARIABLES));
        Some(Self { event: event?, key: key? })
    }
}
