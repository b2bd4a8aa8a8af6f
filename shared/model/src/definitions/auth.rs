//! How a webhook's sender proves who it is.

use crate::parse::problem::Code;
use crate::parse::reader::{Fields, Node};
use crate::values::digest::{Algorithm, Encoding};
use crate::values::secret::SecretName;

crate::words! {
    pub enum Provider {
        None = "none",
        Token = "token",
        Hmac = "hmac",
        Github = "github",
        Stripe = "stripe",
        Slack = "slack",
        Standard = "standard",
        Shopify = "shopify",
        Gitlab = "gitlab",
        Linear = "linear",
        Twilio = "twilio",
        Zoom = "zoom",
        Discord = "discord",
        Sentry = "sentry",
        Pagerduty = "pagerduty",
        Paddle = "paddle",
        Intercom = "intercom",
        Bitbucket = "bitbucket",
        Jira = "jira",
        Typeform = "typeform",
        Meta = "meta",
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Auth {
    pub provider: Provider,
    /// Any one of them may have signed, which allows rotation. Empty only for [`Provider::None`].
    pub secrets: Vec<SecretName>,
    /// For [`Provider::Hmac`].
    pub hmac: Option<HmacSettings>,
    /// For [`Provider::Meta`], which sends this token when it checks a new subscription.
    pub verify_token: Option<SecretName>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct HmacSettings {
    pub header: String,
    pub algorithm: Algorithm,
    pub encoding: Encoding,
    pub prefix: String,
}

impl Auth {
    pub fn of(provider: Provider, secrets: Vec<SecretName>) -> Self {
        Self { provider, secrets, hmac: None, verify_token: None }
    }

    pub fn read(node: Node) -> Option<Self> {
        if node.value.is_string() {
            return match node.word()? {
                Provider::None => Some(Self::of(Provider::None, Vec::new())),
                provider => node.reject(
                    Code::MissingField,
                    format!("`{provider}` needs a secret"),
                    format!("Write `auth: {{provider: {provider}, secret: WEBHOOK_SECRET}}`"),
                ),
            };
        }
        node.object(|fields| {
            let provider = fields.require("provider", "github").and_then(|node| node.word());
            if provider == Some(Provider::None) {
                fields.refuse(
                    "secret",
                    Code::BadValue,
                    "would never be checked",
                    "Choose a provider that checks it",
                );
                return Some(Self::of(Provider::None, Vec::new()));
            }
            let secrets = Self::secrets(fields);
            let hmac = if provider == Some(Provider::Hmac) { HmacSettings::read(fields) } else { None };
            let verify_token = if provider == Some(Provider::Meta) {
                fields.require("verifyToken", "META_VERIFY_TOKEN").and_then(SecretName::read)
            } else {
                None
            };
            Some(Self { hmac, verify_token, ..Self::of(provider?, secrets?) })
        })
    }

    /// Reads `secret`: one name, or several.
    pub fn secrets(fields: &mut Fields) -> Option<Vec<SecretName>> {
        let node = fields.require("secret", "WEBHOOK_SECRET")?;
        if node.value.as_array().is_some_and(Vec::is_empty) {
            return node.reject(Code::MissingField, "`secret` is an empty list", "Name at least one secret");
        }
        let secrets = node.list(SecretName::read);
        // If no name could be read, there must be no `Auth`: one without secrets would let everyone in.
        if secrets.is_empty() { None } else { Some(secrets) }
    }

    pub fn secret_names(&self) -> impl Iterator<Item = &SecretName> {
        self.secrets.iter().chain(&self.verify_token)
    }
}

impl HmacSettings {
    fn read(fields: &mut Fields) -> Option<Self> {
        let header = fields.require("header", "X-Signature").and_then(|node| node.text());
        let algorithm = fields
            .get("algorithm")
            .and_then(|node| node.parsed(Algorithm::named, "Use one of those"))
            .unwrap_or(Algorithm::Sha256);
        let encoding = fields.word("encoding").unwrap_or(Encoding::Hex);
        let prefix = fields.get("prefix").and_then(|node| node.any_text()).unwrap_or_default();
        Some(Self { header: header?.to_lowercase(), algorithm, encoding, prefix })
    }
}
