//! The id of one published version of a project.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::name::{Name, text_like};

/// A digest of the revision's documents, so equal documents have equal ids.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(try_from = "String")]
#[schemars(inline, description = "")]
pub struct RevisionId(Arc<str>);

text_like!(RevisionId);

impl RevisionId {
    pub fn of(packed_documents: &[u8]) -> Self {
        Self(hex::encode(&Sha256::digest(packed_documents)[..10]).into())
    }
}

impl FromStr for RevisionId {
    type Err = String;

    /// Takes any text that is safe in a store key. Whether there is such a revision is for the store to say.
    fn from_str(text: &str) -> Result<Self, String> {
        text.parse::<Name>().map(|_| Self(text.into()))
    }
}
