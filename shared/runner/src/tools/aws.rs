//! `lambda_invoke`, `s3_get`, `s3_put` and `sqs_send`.

use std::time::Duration;

use bytes::Bytes;
use http::Method;
use oncue_model::definitions::connection::Connection;
use oncue_model::{Json, json, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::content::Content;
use super::http_request::connection;
use crate::failure::{Failure, WorkResult};
use crate::http::aws::{self, Call, Identity};
use crate::scope::Scope;

const TIMEOUT: Duration = Duration::from_secs(60);

/// The role of the connection with this name.
fn role<'a>(scope: &Scope<'a>, name: &str) -> WorkResult<Identity<'a>> {
    match connection(scope, name)? {
        Connection::Aws(role) => Ok(Identity::Role(role)),
        Connection::Keyed { .. } => Err(Failure::business(format!("connection `{name}` is not of type aws"))),
    }
}

/// Invokes a Lambda function. Gives its result as payload
#[derive(Deserialize, JsonSchema)]
pub struct LambdaInvoke {
    /// The name of a connection of type aws
    connection: String,
    /// A name or ARN
    function: String,
    payload: Option<Json>,
    /// false only queues the event
    wait: Option<bool>,
}

#[derive(Serialize, JsonSchema)]
pub struct LambdaReply {
    payload: Json,
}

pub async fn lambda_invoke(scope: &Scope<'_>, params: LambdaInvoke) -> WorkResult<LambdaReply> {
    let identity = role(scope, &params.connection)?;
    let event = params.payload.unwrap_or_else(Json::empty_object);
    let waits = params.wait.unwrap_or(true);
    let timeout = Duration::from_secs(limits::SCRIPT_MAX_SECONDS.into());
    let payload = aws::invoke(scope, identity, &params.function, &event, waits, timeout).await?;
    Ok(LambdaReply { payload })
}

#[derive(Deserialize, JsonSchema)]
struct S3Object {
    /// The name of a connection of type aws
    connection: String,
    #[schemars(length(min = 1))]
    bucket: String,
    #[schemars(length(min = 1))]
    key: String,
    /// Of the bucket
    region: Option<String>,
}

impl S3Object {
    fn call(&self, method: Method) -> Call<'_> {
        let mut path = vec![self.bucket.as_str()];
        path.extend(self.key.split('/'));
        Call {
            service: "s3",
            region: self.region.as_deref(),
            method,
            path,
            headers: Vec::new(),
            body: Bytes::new(),
            timeout: TIMEOUT,
        }
    }
}

/// Reads an object from S3. Gives content, encoding, contentType and size
#[derive(Deserialize, JsonSchema)]
pub struct S3Get {
    #[serde(flatten)]
    object: S3Object,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct S3Content {
    content_type: Option<String>,
    /// In bytes.
    size: usize,
    #[serde(flatten)]
    content: Content,
}

pub async fn s3_get(scope: &Scope<'_>, params: S3Get) -> WorkResult<S3Content> {
    let identity = role(scope, &params.object.connection)?;
    let reply = aws::call(scope, identity, params.object.call(Method::GET)).await?;
    Ok(S3Content {
        content_type: reply.header("content-type").map(String::from),
        size: reply.body.len(),
        content: Content::of(&reply.body)?,
    })
}

/// Writes an object to S3
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct S3Put {
    #[serde(flatten)]
    object: S3Object,
    /// Such as text/csv
    content_type: Option<String>,
    #[serde(flatten)]
    content: Content,
}

#[derive(Serialize, JsonSchema)]
pub struct S3Written {
    etag: Option<String>,
}

pub async fn s3_put(scope: &Scope<'_>, params: S3Put) -> WorkResult<S3Written> {
    let S3Put { object, content_type, content } = params;
    let identity = role(scope, &object.connection)?;
    let mut put = object.call(Method::PUT);
    put.body = content.bytes()?;
    if let Some(content_type) = &content_type {
        put.headers.push(("content-type", content_type.as_str()));
    }
    let reply = aws::call(scope, identity, put).await?;
    Ok(S3Written { etag: reply.header("etag").map(String::from) })
}

/// Sends a message to an SQS queue
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SqsMessage {
    /// The name of a connection of type aws
    connection: String,
    /// The queue
    queue_url: String,
    /// Text is sent as it is, and anything else as JSON
    body: Json,
    #[schemars(range(max = 900))]
    delay_seconds: Option<u32>,
    /// For a FIFO queue
    group_id: Option<String>,
    /// For a FIFO queue
    deduplication_id: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SqsSent {
    #[schemars(with = "String")]
    message_id: Value,
}

/// The body of SQS's own `SendMessage`.
#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct SendMessage<'a> {
    queue_url: &'a str,
    message_body: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    delay_seconds: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message_group_id: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message_deduplication_id: Option<&'a str>,
}

pub async fn sqs_send(scope: &Scope<'_>, params: SqsMessage) -> WorkResult<SqsSent> {
    let identity = role(scope, &params.connection)?;
    let message = SendMessage {
        queue_url: &params.queue_url,
        message_body: json::plain_text(params.body.raw()),
        delay_seconds: params.delay_seconds,
        message_group_id: params.group_id.as_deref(),
        message_deduplication_id: params.deduplication_id.as_deref(),
    };
    let send = Call {
        service: "sqs",
        region: params.queue_url.strip_prefix("https://sqs.").and_then(|rest| rest.split('.').next()),
        method: Method::POST,
        path: Vec::new(),
        headers: vec![
            ("content-type", "application/x-amz-json-1.0"),
            ("x-amz-target", "AmazonSQS.SendMessage"),
        ],
        body: Json::of(&message).to_string().into(),
        timeout: TIMEOUT,
    };
    let reply = aws::call(scope, identity, send).await?;
    let sent: Value = serde_json::from_slice(&reply.body).map_err(Failure::technical)?;
    Ok(SqsSent { message_id: sent["MessageId"].clone() })
}
