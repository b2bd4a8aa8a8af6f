//! A webhook request, as it was sent.

use std::borrow::Cow;

use axum::extract::{OriginalUri, Request};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, header};
use bytes::Bytes;
use mime::Mime;
use oncue_model::Json;
use oncue_model::project::Project;
use oncue_model::values::digest::{Algorithm, Encoding};

use crate::body_budget::read_body;
use crate::problem::Reply;
use crate::request::header_text;

#[derive(Clone, Debug, Default)]
pub struct Delivery {
    pub method: Method,
    pub headers: HeaderMap,
    /// Where the sender may think that it sent this, without the query, likeliest first.
    pub urls: Vec<String>,
    /// Not decoded.
    pub query: String,
    pub body: Bytes,
}

impl Delivery {
    pub(super) async fn read(project: &Project, request: Request) -> Reply<Self> {
        let (parts, body) = request.into_parts();
        let uri = parts.extensions.get::<OriginalUri>().map_or(&parts.uri, |original| &original.0);
        let mut delivery = Self {
            query: uri.query().unwrap_or_default().to_owned(),
            method: parts.method,
            headers: parts.headers,
            ..Self::default()
        };
        // Only Twilio signs the URL.
        if delivery.headers.contains_key("x-twilio-signature") {
            delivery.urls = delivery.origins(project).into_iter().map(|origin| origin + uri.path()).collect();
        }
        delivery.body = read_body(body).await?;
        Ok(delivery)
    }

    /// The schemes and hosts that the sender may have used. A proxy in front may have ended TLS and changed
    /// the host.
    fn origins(&self, project: &Project) -> Vec<String> {
        // With a public URL, what was signed for another host of the same account is refused.
        if let Some(url) = &project.config.public_url {
            return vec![url.clone()];
        }
        let mut origins = Vec::new();
        for name in ["x-forwarded-host", "host"] {
            if let Some(host) = self.header(name) {
                origins.push(format!("https://{host}"));
                origins.push(format!("http://{host}"));
            }
        }
        origins
    }

    /// An empty header counts as absent.
    pub fn header(&self, name: &str) -> Option<Cow<'_, str>> {
        self.headers.get(name).filter(|value| !value.is_empty()).map(header_text)
    }

    /// Adds a header, unless the delivery has it.
    pub fn default_header(&mut self, name: &str, value: &str) {
        if let (Ok(name), Ok(value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) {
            self.headers.entry(name).or_insert(value);
        }
    }

    pub fn content_type(&self) -> Option<Mime> {
        self.header(header::CONTENT_TYPE.as_str())?.parse().ok()
    }

    pub fn is_form(&self) -> bool {
        self.content_type().as_ref().is_some_and(is_form_type)
    }

    pub fn body_hash(&self) -> String {
        Encoding::Hex.encode(&Algorithm::Sha256.hash(&self.body))
    }

    /// For expressions. Repeats are joined by commas, as API Gateway joins them.
    pub fn headers_json(&self) -> Json {
        let joined = |name| self.headers.get_all(name).iter().map(header_text).collect::<Vec<_>>().join(",");
        Json::object(self.headers.keys().map(|name| (name.as_str(), joined(name))))
    }
}

pub(super) fn is_form_type(kind: &Mime) -> bool {
    kind.subtype() == mime::WWW_FORM_URLENCODED
}
