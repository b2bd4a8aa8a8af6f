//! `connections` in oncue.yaml: how requests sign in without anyone seeing the credential.

use url::Url;

use crate::definitions::host::HostPattern;
use crate::parse::problem::Code;
use crate::parse::reader::{Fields, Node};
use crate::values::secret::SecretName;

crate::words! {
    enum Kind {
        Bearer = "bearer",
        Basic = "basic",
        Header = "header",
        OAuth2 = "oauth2",
        GithubApp = "github-app",
        Aws = "aws",
    }
}

crate::words! {
    /// Where an OAuth2 client shows its secret.
    pub enum AuthStyle {
        Basic = "basic",
        Body = "body",
    }
}

#[derive(Clone, Debug)]
pub enum Connection {
    /// A credential that is sent to `host` alone.
    Keyed {
        host: HostPattern,
        secret: SecretName,
        scheme: Scheme,
    },
    Aws(AwsRole),
}

#[derive(Clone, Debug)]
pub enum Scheme {
    Bearer,
    Basic {
        username: String,
    },
    Header {
        name: String,
        prefix: String,
    },
    /// The client credentials grant.
    OAuth2 {
        token_url: Url,
        client_id: String,
        scope: Vec<String>,
        audience: Option<String>,
        style: AuthStyle,
    },
    GithubApp {
        api: Url,
        app_id: String,
        installation_id: Option<String>,
    },
}

#[derive(Clone, Debug)]
pub struct AwsRole {
    pub role_arn: String,
    pub external_id: Option<String>,
    pub region: Option<String>,
    pub services: Vec<String>,
}

/// A URL that a credential may be sent to: HTTPS, or this machine.
pub fn private_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).map_err(|error| format!("`{text}` is not a URL: {error}"))?;
    if !is_private(&url) {
        return Err(format!("`{text}` is not HTTPS, so others could read the credential"));
    }
    Ok(url)
}

/// Whether nobody on the network can read what is sent to `url`.
pub fn is_private(url: &Url) -> bool {
    let is_loopback = match url.host() {
        Some(url::Host::Ipv4(address)) => address.is_loopback(),
        Some(url::Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(url::Host::Domain("localhost")),
    };
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback)
}

impl Connection {
    pub fn read(fields: &mut Fields) -> Option<Self> {
        let Some(kind) = fields.require("type", "bearer").and_then(|node| node.word()) else {
            return fields.abandon();
        };
        let scheme = match kind {
            Kind::Aws => return AwsRole::read(fields).map(Self::Aws),
            Kind::Bearer => Some(Scheme::Bearer),
            Kind::Basic => Scheme::read_basic(fields),
            Kind::Header => Scheme::read_header(fields),
            Kind::OAuth2 => Scheme::read_oauth2(fields),
            Kind::GithubApp => Scheme::read_github_app(fields),
        };
        // A GitHub App has no `host` field: its credential goes to the host of its API.
        let host = match &scheme {
            Some(Scheme::GithubApp { api, .. }) => {
                api[url::Position::BeforeHost..url::Position::AfterPort].parse().ok()
            }
            None if kind == Kind::GithubApp => None,
            _ => fields.require("host", "api.example.com").and_then(HostPattern::read),
        };
        let secret = fields.require("secret", "API_TOKEN").and_then(SecretName::read);
        Some(Self::Keyed { host: host?, secret: secret?, scheme: scheme? })
    }

    pub fn secret(&self) -> Option<&SecretName> {
        if let Self::Keyed { secret, .. } = self { Some(secret) } else { None }
    }
}

fn read_private_url(node: Node) -> Option<Url> {
    node.parsed(private_url, "Give a URL that starts with https://")
}

impl Scheme {
    fn read_basic(fields: &mut Fields) -> Option<Self> {
        let username = fields.require("username", "oncue")?.any_text()?;
        Some(Self::Basic { username })
    }

    fn read_header(fields: &mut Fields) -> Option<Self> {
        let prefix = fields.get("prefix").and_then(|node| node.any_text()).unwrap_or_default();
        let name = fields.require("header", "X-Api-Key")?.text()?;
        Some(Self::Header { name, prefix })
    }

    fn read_oauth2(fields: &mut Fields) -> Option<Self> {
        let token_url = fields.require("tokenUrl", "https://id.example.com/token").and_then(read_private_url);
        let client_id = fields.require("clientId", "oncue").and_then(|node| node.text());
        let scope = fields.list("scope", |node| node.text());
        let audience = fields.text("audience");
        let style = fields.word("authStyle").unwrap_or(AuthStyle::Basic);
        Some(Self::OAuth2 { token_url: token_url?, client_id: client_id?, scope, audience, style })
    }

    fn read_github_app(fields: &mut Fields) -> Option<Self> {
        let base_url = fields.get("baseUrl").and_then(read_private_url);
        let api = base_url.or_else(|| Url::parse("https://api.github.com").ok());
        let app_id = fields.require("appId", "1234").and_then(|node| node.text());
        let installation_id = fields.text("installationId");
        Some(Self::GithubApp { api: api?, app_id: app_id?, installation_id })
    }
}

fn read_role_arn(node: Node) -> Option<String> {
    let arn = node.text()?;
    if arn.starts_with("arn:") && arn.contains(":role/") {
        return Some(arn);
    }
    let remedy = "Write it like arn:aws:iam::123456789012:role/jobs";
    node.reject(Code::BadValue, "`roleArn` is not the ARN of a role", remedy)
}

impl AwsRole {
    fn read(fields: &mut Fields) -> Option<Self> {
        let role_arn =
            fields.require("roleArn", "arn:aws:iam::123456789012:role/jobs").and_then(read_role_arn);
        let services = fields
            .require("services", "[s3]")
            .map(|node| node.list(|service| Some(service.text()?.to_lowercase())));
        let external_id = fields.text("externalId");
        let region = fields.text("region");
        Some(Self { role_arn: role_arn?, external_id, region, services: services? })
    }
}
