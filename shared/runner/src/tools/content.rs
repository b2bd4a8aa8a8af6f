//! How tools take and give a file's bytes: as text, or else in base64.

use base64::prelude::*;
use bytes::Bytes;
use oncue_model::limits;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::failure::{Failure, WorkResult};

oncue_model::words! {
    #[derive(Default)]
    pub enum Encoding {
        #[default]
        Utf8 = "utf8",
        Base64 = "base64",
    }
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Content {
    pub content: String,
    /// Of `content`; utf8 unless given
    #[serde(default)]
    pub encoding: Encoding,
}

impl Content {
    pub fn of(bytes: &[u8]) -> WorkResult<Self> {
        if bytes.len() > limits::REPLY_BYTES {
            return Err(Failure::business("the file is over the limit of 16 MiB that a tool reads"));
        }
        Ok(match std::str::from_utf8(bytes) {
            Ok(text) => Self { content: text.to_owned(), encoding: Encoding::Utf8 },
            Err(_) => Self { content: BASE64_STANDARD.encode(bytes), encoding: Encoding::Base64 },
        })
    }

    pub fn bytes(self) -> WorkResult<Bytes> {
        match self.encoding {
            Encoding::Utf8 => Ok(self.content.into()),
            Encoding::Base64 => BASE64_STANDARD
                .decode(self.content)
                .map(Bytes::from)
                .map_err(|error| Failure::business(format!("`content` is not base64: {error}"))),
        }
    }
}

/// A document, or a file of a workspace.
#[derive(Serialize, JsonSchema)]
pub struct FileInfo {
    pub path: String,
    /// In bytes.
    pub size: usize,
}
