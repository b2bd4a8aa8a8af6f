//! A delivery's body, in any of its forms, as a payload and attachments.

use std::collections::HashMap;
use std::convert::Infallible;

use encoding_rs::Encoding;
use mime::Mime;
use oncue_engine::Error;
use oncue_model::values::envelope::{Attachment, MediaType};
use oncue_model::{Json, limits};
use percent_encoding::percent_decode;

use super::Delivery;
use crate::problem::{Problem, Reply};

pub struct Content {
    pub payload: Json,
    pub attachments: Vec<Attachment>,
}

pub async fn read(delivery: &Delivery, trusts_query: bool) -> Reply<Content> {
    let (body, kind) = (&delivery.body, delivery.content_type());
    let plain = |payload| Ok(Content { payload, attachments: Vec::new() });
    if body.is_empty() {
        return plain(if trusts_query { form(delivery.query.as_bytes())? } else { Json::empty_object() });
    }
    if let Some(encoding) = delivery.header("content-encoding").filter(|encoding| encoding != "identity") {
        return Err(Problem::unreadable(format!("it is compressed with {encoding}; send it uncompressed")));
    }
    let is_form = kind.as_ref().is_some_and(|kind| kind.subtype() == mime::WWW_FORM_URLENCODED);
    if kind.as_ref().is_some_and(|kind| kind.subtype() == mime::JSON || kind.suffix() == Some(mime::JSON)) {
        return plain(Json::parse(body).map_err(Problem::unreadable)?);
    }
    if body
        .trim_ascii_start()
        .strip_prefix(b"\xEF\xBB\xBF")
        .unwrap_or(body.trim_ascii_start())
        .first()
        .is_some_and(|c| b"{[".contains(c))
    {
        match Json::parse(body) {
            // `curl -d` calls everything a form, and no form starts with a bracket.
            parsed if is_form => return plain(parsed.map_err(Problem::unreadable)?),
            Ok(json) if kind.is_none() => return plain(json),
            _ => {}
        }
    }
    let charset = kind
        .as_ref()
        .and_then(|kind| Encoding::for_label(kind.get_param(mime::CHARSET)?.as_str().as_bytes()));
    match &kind {
        _ if is_form => plain(form(body)?),
        Some(kind) if kind.type_() == mime::MULTIPART && kind.subtype() == mime::FORM_DATA => {
            multipart(delivery, kind).await
        }
        kind if kind.as_ref().is_none_or(is_text)
            && let (text, _, false) = charset.unwrap_or(encoding_rs::UTF_8).decode(body) =>
        {
            plain(Json::of(&text))
        }
        kind => {
            let file =
                Attachment { media_type: media_type(kind.as_ref()), filename: None, data: body.clone() };
            Ok(Content { payload: Json::empty_object(), attachments: vec![file] })
        }
    }
}

fn is_text(kind: &Mime) -> bool {
    let subtype = kind.subtype().as_str().trim_start_matches("x-");
    kind.type_() == mime::TEXT
        || kind.type_() == mime::APPLICATION
            && (kind.suffix() == Some(mime::XML)
                || ["xml", "javascript", "ndjson", "jsonl", "yaml", "csv", "jwt", "graphql"]
                    .contains(&subtype))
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
    let (mut fields, mut places) = (Vec::<(String, Vec<String>)>::new(), HashMap::new());
    for (name, value) in pairs {
        let place = *places.entry(name.clone()).or_insert(fields.len());
        if place == fields.len() {
            fields.push((name, Vec::new()));
        }
        fields[place].1.push(value);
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
    let (mut parts, mut pairs, mut attachments) =
        (multer::Multipart::new(body, boundary.as_str()), Vec::new(), Vec::new());
    while let Some(part) = parts.next_field().await.map_err(Problem::unreadable)? {
        let (name, filename) =
            (part.name().unwrap_or_default().to_owned(), part.file_name().map(str::to_owned));
        let media_type = media_type(part.content_type());
        let data = part.bytes().await.map_err(Problem::unreadable)?;
        match (filename, std::str::from_utf8(&data)) {
            (None, Ok(text)) => pairs.push((name, text.to_owned())),
            // What a browser sends for a file input that was left empty.
            (Some(filename), _) if filename.is_empty() && data.is_empty() => {}
            _ if attachments.len() == limits::ATTACHMENTS => {
                return Err(Error::TooLarge(format!(
                    "there are more files than the limit of {}",
                    limits::ATTACHMENTS
                ))
                .into());
            }
            (filename, _) => {
                attachments.push(Attachment { media_type, filename: filename.or(Some(name)), data })
            }
        }
    }
    Ok(Content { payload: fields(pairs), attachments })
}
