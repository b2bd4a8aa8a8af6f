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

fn permission(node: Node) -> Option<String> {
    let text = node.text()?;
    let fits = |known: &&str| {
        known.split(':').count() == text.split(':').count()
            && known.split(':').zip(text.split(':')).all(|(known, given)| {
                given == "*" || given == known || known.starts_with('<') && !given.contains('*')
            })
    };
    if text == "*" || PERMISSIONS.iter().any(fits) {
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
        let mut seen = Vec::new();
        fields.list("tokens", |node| {
            let token = node.object(|fields| {
                let id = fields.require("id", "ci").and_then(|node| node.text());
                let secret = fields.require("secret", "CI_TOKEN").and_then(SecretName::read);
                let permissions = fields.list("permissions", permission);
                Some(Self { id: id?, secret: secret?, permissions })
            })?;
            if token.id == "admin"
                || seen.iter().any(|(id, secret)| *id == token.id || *secret == token.secret)
            {
                return node.reject(
                    Code::DuplicateKey,
                    "this token's id or secret is another's",
                    "Give each token its own",
                );
            }
            seen.push((token.id.clone(), token.secret.clone()));
            Some(token)
        })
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
