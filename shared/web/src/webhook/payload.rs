//! A delivery's body, in any of its forms, as a payload and attachments.

use std::collections::HashMap;
use std::convert::Infallible;

use encoding_rs::Encoding;
use mime::Mime;
use oncue_engine::Error;
use oncue_model::values::envelope::{Attachment, MediaType};
use oncue_model::{Json, limits};
use percent_encoding::percent_decode;

use super::delivery::{Delivery, is_form_type};
use crate::problem::{Problem, Reply};

pub struct Content {
    pub payload: Json,
    pub attachments: Vec<Attachment>,
}

impl Content {
    fn without_files(payload: Json) -> Self {
        Self { payload, attachments: Vec::new() }
    }
}

/// With `trusts_query`, the query stands in for an empty body.
pub async fn read(delivery: &Delivery, trusts_query: bool) -> Reply<Content> {
    let body = &delivery.body;
    if body.is_empty() {
        let payload = if trusts_query { form(delivery.query.as_bytes())? } else { Json::empty_object() };
        return Ok(Content::without_files(payload));
    }
    if let Some(encoding) = delivery.header("content-encoding").filter(|encoding| encoding != "identity") {
        return Err(Problem::unreadable(format!("it is compressed with {encoding}; send it uncompressed")));
    }
    let kind = delivery.content_type();
    let is_form = kind.as_ref().is_some_and(is_form_type);
    // `curl -d` calls everything a form, and no form starts with a bracket.
    if kind.as_ref().is_some_and(is_json) || (is_form && starts_with_a_bracket(body)) {
        return Ok(Content::without_files(Json::parse(body).map_err(Problem::unreadable)?));
    }
    if is_form {
        return Ok(Content::without_files(form(body)?));
    }
    if kind.is_none()
        && starts_with_a_bracket(body)
        && let Ok(json) = Json::parse(body)
    {
        return Ok(Content::without_files(json));
    }
    if let Some(kind) = &kind
        && kind.type_() == mime::MULTIPART
        && kind.subtype() == mime::FORM_DATA
    {
        return multipart(delivery, kind).await;
    }
    if kind.as_ref().is_none_or(is_text) {
        let charset = kind.as_ref().and_then(charset).unwrap_or(encoding_rs::UTF_8);
        let (text, _, is_malformed) = charset.decode(body);
        if !is_malformed {
            return Ok(Content::without_files(Json::of(&text)));
        }
    }
    let file = Attachment { media_type: media_type(kind.as_ref()), filename: None, data: body.clone() };
    Ok(Content { payload: Json::empty_object(), attachments: vec![file] })
}

/// After any white space and byte order mark.
fn starts_with_a_bracket(body: &[u8]) -> bool {
    let trimmed = body.trim_ascii_start();
    let content = trimmed.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(trimmed);
    matches!(content.first(), Some(b'{' | b'['))
}

fn is_json(kind: &Mime) -> bool {
    kind.subtype() == mime::JSON || kind.suffix() == Some(mime::JSON)
}

fn is_text(kind: &Mime) -> bool {
    const TEXT_SUBTYPES: [&str; 8] =
        ["xml", "javascript", "ndjson", "jsonl", "yaml", "csv", "jwt", "graphql"];
    let subtype = kind.subtype().as_str().trim_start_matches("x-");
    let has_text_syntax = kind.suffix() == Some(mime::XML) || TEXT_SUBTYPES.contains(&subtype);
    kind.type_() == mime::TEXT || (kind.type_() == mime::APPLICATION && has_text_syntax)
}

fn charset(kind: &Mime) -> Option<&'static Encoding> {
    Encoding::for_label(kind.get_param(mime::CHARSET)?.as_str().as_bytes())
}

fn media_type(kind: Option<&Mime>) -> MediaType {
    kind.and_then(|kind| kind.essence_str().parse().ok()).unwrap_or_else(MediaType::bytes)
}

/// A form or a query string as an object.
pub fn form(bytes: &[u8]) -> Reply<Json> {
    percent_decode(bytes).decode_utf8().map_err(|_| Problem::unreadable("the form is not in UTF-8"))?;
    Ok(fields(form_urlencoded::parse(bytes).into_owned()))
}

/// A repeated field becomes an array.
fn fields(pairs: impl IntoIterator<Item = (String, String)>) -> Json {
    let mut fields: Vec<(String, Vec<String>)> = Vec::new();
    let mut index_of_name = HashMap::new();
    for (name, value) in pairs {
        let index = *index_of_name.entry(name.clone()).or_insert(fields.len());
        if index == fields.len() {
            fields.push((name, Vec::new()));
        }
        fields[index].1.push(value);
    }
    Json::object(fields.iter().map(|(name, values)| {
        (name, if let [only] = &values[..] { Json::of(only) } else { Json::of(values) })
    }))
}

async fn multipart(delivery: &Delivery, kind: &Mime) -> Reply<Content> {
    let boundary = kind
        .get_param(mime::BOUNDARY)
        .ok_or_else(|| Problem::unreadable("its Content-Type has no boundary"))?;
    let body = futures_util::stream::iter([Ok::<_, Infallible>(delivery.body.clone())]);
    let mut parts = multer::Multipart::new(body, boundary.as_str());
    let mut pairs = Vec::new();
    let mut attachments = Vec::new();
    while let Some(part) = parts.next_field().await.map_err(Problem::unreadable)? {
        let name = part.name().unwrap_or_default().to_owned();
        let filename = part.file_name().map(str::to_owned);
        let media_type = media_type(part.content_type());
        let data = part.bytes().await.map_err(Problem::unreadable)?;
        match (filename, std::str::from_utf8(&data)) {
            (None, Ok(text)) => pairs.push((name, text.to_owned())),
            // What a browser sends for a file input that was left empty.
            (Some(filename), _) if filename.is_empty() && data.is_empty() => {}
            _ if attachments.len() == limits::ATTACHMENTS => {
                let detail = format!("there are more files than the limit of {}", limits::ATTACHMENTS);
                return Err(Error::TooLarge(detail).into());
            }
            (filename, _) => {
                attachments.push(Attachment { media_type, filename: filename.or(Some(name)), data })
            }
        }
    }
    Ok(Content { payload: fields(pairs), attachments })
}
