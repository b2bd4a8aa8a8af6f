//! `tokens` and `oidc` in oncue.yaml: who besides the admin may call the API.

use url::Url;

use crate::definitions::connection::private_url;
use crate::parse::problem::Code;
use crate::parse::reader::{Fields, Node};
use crate::values::secret::SecretName;

/// `<…>` stands for a name.
const PERMISSIONS: [&str; 12] = [
    "agent:<name>:run",
    "agent:<name>:approve",
    "workflow:<name>:run",
    "script:run",
    "engine:run",
    "schedule:<name>:run",
    "tool:<target>:<tool>",
    "run:read",
    "run:cancel",
    "run:replay",
    "inbox:answer",
    "project:read",
];

#[derive(Clone, Debug)]
pub struct Token {
    pub id: String,
    pub secret: SecretName,
    pub permissions: Vec<String>,
}

/// Whether `text` has the form of `pattern`, one of [`PERMISSIONS`]. A `*` may stand for any whole segment.
fn has_form(text: &str, pattern: &str) -> bool {
    let segment_fits = |(given, wanted): (&str, &str)| {
        let is_name = wanted.starts_with('<') && !given.contains('*');
        given == "*" || given == wanted || is_name
    };
    text.split(':').count() == pattern.split(':').count()
        && text.split(':').zip(pattern.split(':')).all(segment_fits)
}

fn read_permission(node: Node) -> Option<String> {
    let text = node.text()?;
    if text == "*" || PERMISSIONS.iter().any(|pattern| has_form(&text, pattern)) {
        return Some(text);
    }
    node.reject(
        Code::BadValue,
        format!("`{text}` is not a permission"),
        format!("Use `*`, or one of these with `*` for any whole segment: {}", PERMISSIONS.join(", ")),
    )
}

impl Token {
    pub fn read_all(fields: &mut Fields) -> Vec<Self> {
        let mut earlier: Vec<Self> = Vec::new();
        fields.list("tokens", |node| {
            let token = node.object(Self::read)?;
            let is_repeat = earlier.iter().any(|other| other.id == token.id || other.secret == token.secret);
            if token.id == "admin" || is_repeat {
                let message = "this token's id or secret is another's";
                return node.reject(Code::DuplicateKey, message, "Give each token its own");
            }
            earlier.push(token.clone());
            Some(token)
        })
    }

    fn read(fields: &mut Fields) -> Option<Self> {
        let id = fields.require("id", "ci").and_then(|node| node.text());
        let secret = fields.require("secret", "CI_TOKEN").and_then(SecretName::read);
        let permissions = fields.list("permissions", read_permission);
        Some(Self { id: id?, secret: secret?, permissions })
    }
}

#[derive(Clone, Debug)]
pub struct Oidc {
    /// Exactly as tokens spell it.
    pub issuer: String,
    pub discovery: Url,
    pub audience: String,
    pub permissions_claim: String,
}

impl Oidc {
    pub fn read(fields: &mut Fields) -> Option<Self> {
        let discovery = |issuer: &str| {
            private_url(&format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/')))
                .map(|url| (issuer.to_owned(), url))
        };
        let issuer = fields
            .require("issuer", "https://id.example.com")
            .and_then(|node| node.parsed(discovery, "Give the issuer's https:// URL"));
        let audience = fields.require("audience", "oncue").and_then(|node| node.text());
        let permissions_claim = fields.text("permissionsClaim").unwrap_or_else(|| "permissions".into());
        let (issuer, discovery) = issuer?;
        Some(Self { issuer, discovery, audience: audience?, permissions_claim })
    }
}
