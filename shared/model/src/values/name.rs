//! Names and paths that are safe inside URLs, store keys and folders.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The name of a project, a definition or a workspace: letters, digits, `-`, `_` and `.`.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(try_from = "String")]
pub struct Name(Arc<str>);

impl Name {
    pub fn default_project() -> Self {
        Self("default".into())
    }

    /// What the routes of the project with this name start with.
    pub fn url_prefix(&self) -> String {
        if &*self.0 == "default" { String::new() } else { format!("/projects/{self}") }
    }
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
        if text.len() <= 64
            && text.starts_with(|c: char| c.is_ascii_alphanumeric())
            && text.chars().all(allowed)
        {
            return Ok(Self(text.into()));
        }
        Err(format!(
            "`{text}` is not a name: it takes up to 64 of A-Z, a-z, 0-9, `-`, `_` and `.`, \
             and starts with a letter or digit"
        ))
    }
}

/// A path inside a project or workspace, with `/` between its parts and no way out.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct InnerPath(Arc<str>);

impl InnerPath {
    /// Resolves `relative` from the folder of this file.
    pub fn sibling(&self, relative: &str) -> Result<Self, String> {
        format!("{self}/../{relative}").parse().map_err(|_| format!("`{relative}` leads out of the folder"))
    }
}

impl FromStr for InnerPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let outside = || format!("`{text}` is not a path inside the folder");
        if text.starts_with(['/', '\\']) || text.len() > 1024 || text.contains(char::is_control) {
            return Err(outside());
        }
        let mut parts = Vec::new();
        for part in text.split(['/', '\\']) {
            match part {
                "" | "." => {}
                ".." => {
                    parts.pop().ok_or_else(outside)?;
                }
                part => parts.push(part),
            }
        }
        if parts.is_empty() { Err(outside()) } else { Ok(Self(parts.join("/").into())) }
    }
}

/// Lets a checked wrapper of text be read, shown and looked up as that text.
macro_rules! text_like {
    ($($name:ident),+) => {$(
        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }

        impl std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl std::borrow::Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    )+};
}
pub(crate) use text_like;

text_like!(Name, InnerPath);

/// Serialises a type as the text that it displays, and reads it back by parsing that.
macro_rules! stored_as_text {
    ($name:ident) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use stored_as_text;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_path_leads_out() {
        let mut rng = fastrand::Rng::with_seed(2);
        let mut accepted = 0;
        for _ in 0..5000 {
            let text: String =
                (0..rng.usize(..7)).map(|_| rng.choice(["..", ".", "/", "\\", "a"]).unwrap()).collect();
            if let Ok(path) = text.parse::<InnerPath>() {
                assert!(path.split('/').all(|part| !matches!(part, "" | "." | "..")), "{text} gave {path}");
                accepted += 1;
            }
        }
        assert!(accepted > 500);
        assert_eq!(&*"./a\\b/../c.js".parse::<InnerPath>().unwrap(), "a/c.js");
        assert!("a/../../b".parse::<InnerPath>().is_err());
    }
}
