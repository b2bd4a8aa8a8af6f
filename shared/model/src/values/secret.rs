//! Secrets: their names and their values.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use secrecy::ExposeSecret;
pub use secrecy::SecretString as Secret;
use serde::{Deserialize, Serialize};

use crate::values::name::text_like;

/// The variable that holds the admin token.
pub const ADMIN_TOKEN: &str = "ONCUE_ADMIN_TOKEN";

pub fn expose(secret: &Secret) -> &str {
    secret.expose_secret()
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct SecretName(Arc<str>);

text_like!(SecretName);

impl FromStr for SecretName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let upper = text.to_ascii_uppercase();
        if upper.starts_with("ONCUE_") || upper.starts_with("AWS_") {
            return Err("names that start with ONCUE_ or AWS_ are reserved".into());
        }
        let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_plain || text.len() > 128 || !text.starts_with(|c: char| !c.is_ascii_digit()) {
            // The text is not repeated: it may be the secret's value, pasted in place of its name.
            return Err("a secret's name takes letters, digits and `_`".into());
        }
        Ok(Self(text.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reserved_names_are_refused_and_a_pasted_value_is_not_repeated() {
        assert!("aws_secret_access_key".parse::<SecretName>().is_err());
        assert!("ONCUE_ADMIN_TOKEN".parse::<SecretName>().is_err());
        assert!(!"xoxb-12345".parse::<SecretName>().unwrap_err().contains("12345"));
    }
}
