//! `models` in oncue.yaml.

use url::Url;

use crate::definitions::connection::is_private;
use crate::parse::problem::Code;
use crate::parse::reader::Fields;
use crate::values::secret::SecretName;

crate::words! {
    pub enum ModelProvider {
        Anthropic = "anthropic",
        OpenAi = "openai",
        Bedrock = "bedrock",
    }
}

crate::words! {
    pub enum FileKind {
        Text = "text",
        Image = "image",
        Pdf = "pdf",
    }
}

impl FileKind {
    /// `None` for a type that no provider takes.
    pub fn of(media_type: &str) -> Option<Self> {
        match media_type.split_once('/')? {
            ("image", "png" | "jpeg" | "gif" | "webp") => Some(Self::Image),
            ("application", "pdf") => Some(Self::Pdf),
            ("text", _) | ("application", "json" | "xml" | "yaml" | "x-yaml" | "x-ndjson") => {
                Some(Self::Text)
            }
            (_, subtype) => subtype.ends_with("+json").then_some(Self::Text),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Model {
    pub provider: ModelProvider,
    pub model: String,
    pub base_url: Option<Url>,
    pub secret: Option<SecretName>,
    pub max_tokens: Option<u32>,
    pub temperature: Option<f64>,
    pub accepts: Vec<FileKind>,
}

impl Model {
    pub fn read(fields: &mut Fields) -> Option<Self> {
        let provider = fields.require("provider", "anthropic").and_then(|node| node.word());
        let model = fields.require("model", "MODEL_ID").and_then(|node| node.text());
        let needs_secret = provider != Some(ModelProvider::Bedrock) && fields.get("baseUrl").is_none();
        let secret_node =
            if needs_secret { fields.require("secret", "MODEL_API_KEY") } else { fields.get("secret") };
        let secret = secret_node.and_then(SecretName::read);
        let base_url = fields.get("baseUrl").and_then(|node| {
            let url = node.parsed(Url::parse, "Write it like https://host/v1")?;
            // Plain HTTP to another machine is fine as long as no key is sent.
            if is_private(&url) || (secret.is_none() && url.scheme() == "http") {
                return Some(url);
            }
            let message = "`baseUrl` is not HTTPS, so others could read the key";
            node.reject(Code::BadValue, message, "Use an https:// URL")
        });
        let accepts = match fields.get("accepts") {
            Some(node) => node.list(|kind| kind.word()),
            None => vec![FileKind::Text, FileKind::Image, FileKind::Pdf],
        };
        let max_tokens = fields.whole("maxTokens", 1..=1_000_000);
        let temperature = fields.get("temperature").and_then(|node| node.number(0.0..=2.0));
        Some(Self { provider: provider?, model: model?, base_url, secret, max_tokens, temperature, accepts })
    }
}
