//! Reading the names of secrets and tools.

use super::problem::nearest;
use super::reader::Node;
use crate::Word;
use crate::values::secret::SecretName;
use crate::values::tool::ToolName;

impl SecretName {
    pub fn read(node: Node) -> Option<Self> {
        node.parsed(str::parse, "Give a name such as API_TOKEN, and store its value with `oncue secret set`")
    }
}

impl ToolName {
    /// The error suggests the nearest name.
    pub fn named(name: &str) -> Result<Self, String> {
        Self::from_word(name).map_err(|_| {
            let known = Self::ALL.iter().map(|tool| tool.word());
            match nearest(name, known) {
                Some(near) => format!("there is no tool `{name}`; the nearest is `{near}`"),
                None => format!("there is no tool `{name}`"),
            }
        })
    }

    pub fn read(node: Node) -> Option<Self> {
        node.parsed(Self::named, "Name one of oncue's tools")
    }
}
