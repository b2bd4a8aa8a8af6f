//! A request's body, as fields.

use super::caller::Call;
use crate::problem::{Problem, Reply};
use crate::request::{header_text, read_body};
use axum::extract::Request;
use base64::prelude::*;
use oncue_engine::start::Start;
use oncue_model::definitions::action::Action;
use oncue_model::parse::problem::Code;
use oncue_model::parse::reader::{Fields, Node, read_object};
use oncue_model::values::envelope::{Attachment, Keys};
use oncue_model::{Json, json};
use serde_json::{Map, Value};

/// A JSON request. Its `payload` stays text, and the rest is parsed to be read as fields.
pub struct Posted {
    fields: Value,
    pub payload: Option<Json>,
    pub idempotency_key: Option<String>,
    /// Keeps the request's part of the budget for bodies.
    _body: bytes::Bytes,
}

impl Posted {
    pub async fn of(request: Request) -> Reply<Self> {
        let idempotency_key =
            request.headers().get("idempotency-key").map(|value| header_text(value).into_owned());
        let body = read_body(request.into_body()).await?;
        let json = if body.trim_ascii().is_empty() {
            Json::empty_object()
        } else {
            Json::parse(&body).map_err(Problem::unreadable)?
        };
        let (mut fields, mut payload) = (Map::new(), None);
        for (name, raw) in
            json::members(json.raw()).ok_or_else(|| Problem::unreadable("it is not a JSON object"))?
        {
            match &*name {
                "payload" => payload = Some(raw.into()),
                _ => drop(fields.insert(
                    name.into_owned(),
                    serde_json::from_str(raw.get()).map_err(Problem::unreadable)?,
                )),
            }
        }
        Ok(Self { fields: fields.into(), payload, idempotency_key, _body: body })
    }

    /// What a page's form sends, or JSON.
    pub async fn of_form(request: Request) -> Reply<Self> {
        let body = read_body(request.into_body()).await?;
        let form = || {
            form_urlencoded::parse(&body).map(|(name, value)| (name, value.replace("\r\n", "\n"))).collect()
        };
        Ok(Self {
            fields: serde_json::from_slice(&body).unwrap_or_else(|_| form()),
            payload: None,
            idempotency_key: None,
            _body: body,
        })
    }

    /// Takes a field out, if it is text.
    pub fn take_text(&mut self, name: &str) -> Option<String> {
        serde_json::from_value(self.fields.as_object_mut()?.shift_remove(name)?).ok()
    }

    pub fn read<T>(&self, read: impl FnOnce(&mut Fields) -> Option<T>) -> Reply<T> {
        read_object(&self.fields, read).map_err(Problem::invalid)
    }

    /// Reads the envelope's fields, which every start takes, beside those that `start` reads.
    pub fn start(&self, start: impl FnOnce(&mut Fields) -> Option<Start>) -> Reply<Start> {
        self.read(|fields| {
            fields.get("payload");
            let [idempotency, concurrency, thread] =
                ["idempotencyKey", "concurrencyKey", "thread"].map(|name| fields.get(name)?.any_text());
            let attachments = fields.list("attachments", attachment);
            let start = start(fields)?;
            let keys = Keys {
                idempotency: idempotency.or(self.idempotency_key.clone()),
                concurrency: concurrency.or(start.keys.concurrency),
                thread: thread.or(start.keys.thread),
            };
            Some(Start { keys, attachments, ..start })
        })
    }

    pub fn start_of(&self, call: &Call, action: impl FnOnce(&mut Fields) -> Option<Action>) -> Reply<Start> {
        let payload = self.payload.clone().unwrap_or_else(Json::empty_object);
        self.start(|fields| Some(Start::new(action(fields)?, "http", call.source, payload)))
    }
}

fn attachment(node: Node) -> Option<Attachment> {
    node.object(|fields| {
        let media_type = fields.require("mediaType", "text/plain");
        let media_type = media_type
            .and_then(|node| node.parsed(str::parse, "Write it like text/plain, without parameters"));
        let filename = fields.get("filename").and_then(|node| node.any_text());
        let data = fields.require("data", "aGk=")?;
        let decoded = BASE64_STANDARD.decode(data.any_text()?.replace(['\r', '\n'], ""));
        let refuse = |error| {
            data.reject(Code::BadValue, format!("{} is not base64: {error}", data.label()), "Encode the file")
        };
        Some(Attachment {
            data: decoded.map_or_else(refuse, Some)?.into(),
            media_type: media_type?,
            filename,
        })
    })
}
