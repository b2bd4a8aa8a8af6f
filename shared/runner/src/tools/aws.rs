//! `lambda_invoke`, `s3_get`, `s3_put` and `sqs_send`.

use std::time::Duration;

use http::Method;
use oncue_model::definitions::connection::Connection;
use oncue_model::{Json, json as text_json, limits};
use serde::Deserialize;
use serde_json::{Value, json};

use super::content::{Content, With};
use super::http_request::connection;
use super::{Effect, Tool, handler, object, text};
use crate::failure::{Done, Failure};
use crate::http::aws::{self, Call, Identity};
use crate::scope::Scope;

const TIMEOUT: Duration = Duration::from_secs(60);

fn role<'a>(scope: &Scope<'a>, name: &str) -> Done<Identity<'a>> {
    match connection(scope, name)? {
        Connection::Aws(role) => Ok(Identity::Role(role)),
        Connection::Keyed { .. } => Err(Failure::business(format!("connection `{name}` is not of type aws"))),
    }
}

fn with_connection(mut properties: Value) -> Value {
    properties["connection"] = text("The name of a connection of type aws");
    properties
}

pub fn lambda_invoke() -> Tool {
    #[derive(Deserialize)]
    struct Params {
        connection: String,
        function: String,
        payload: Option<Json>,
        wait: Option<bool>,
    }
    async fn call(scope: &Scope<'_>, Params { connection, function, payload, wait }: Params) -> Done {
        let (payload, longest) = (
            payload.unwrap_or_else(Json::empty_object),
            Duration::from_secs(limits::SCRIPT_MAX_SECONDS.into()),
        );
        Ok(Json::object([(
            "payload",
            aws::invoke(scope, role(scope, &connection)?, &function, &payload, wait.unwrap_or(true), longest)
                .await?,
        )]))
    }
    let properties = json!({"function": text("A name or ARN"), "payload": {}, "wait": {"type": "boolean", "description": "false only queues the event"}});
    let schema = object(&["connection", "function"], with_connection(properties));
    Tool {
        description: "Invokes a Lambda function. Gives its result as payload".into(),
        effect: Effect::Plain,
        schema,
        call: handler!(call),
    }
}

#[derive(Deserialize)]
struct Place {
    connection: String,
    bucket: String,
    key: String,
    region: Option<String>,
}

impl Place {
    fn properties() -> Value {
        let name = json!({"type": "string", "minLength": 1});
        with_connection(json!({"bucket": name, "key": name, "region": text("Of the bucket")}))
    }

    fn call(&self, method: Method) -> Call<'_> {
        let path = [self.bucket.as_str()].into_iter().chain(self.key.split('/')).collect();
        Call {
            service: "s3",
            region: self.region.as_deref(),
            method,
            path,
            headers: Vec::new(),
            body: Default::default(),
            timeout: TIMEOUT,
        }
    }
}

pub fn s3_get() -> Tool {
    async fn call(scope: &Scope<'_>, place: Place) -> Done {
        let reply = aws::call(scope, role(scope, &place.connection)?, place.call(Method::GET)).await?;
        let fields = json!({"contentType": reply.header("content-type"), "size": reply.body.len()});
        Ok(Json::of(&With { fields, content: Content::of(&reply.body)? }))
    }
    let schema = object(&["connection", "bucket", "key"], Place::properties());
    Tool {
        description: "Reads an object from S3. Gives content, encoding, contentType and size".into(),
        effect: Effect::Plain,
        schema,
        call: handler!(call),
    }
}

pub fn s3_put() -> Tool {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params {
        #[serde(flatten)]
        place: Place,
        #[serde(flatten)]
        content: Content,
        content_type: Option<String>,
    }
    async fn call(scope: &Scope<'_>, Params { place, content, content_type }: Params) -> Done {
        let headers = content_type.iter().map(|kind| ("content-type", kind.as_str())).collect();
        let reply = aws::call(
            scope,
            role(scope, &place.connection)?,
            Call { headers, body: content.bytes()?, ..place.call(Method::PUT) },
        )
        .await?;
        Ok(Json::object([("etag", reply.header("etag"))]))
    }
    let mut properties = Place::properties();
    properties["contentType"] = text("Such as text/csv");
    let schema = Content::schema(&["connection", "bucket", "key"], properties);
    Tool { description: "Writes an object to S3".into(), effect: Effect::Plain, schema, call: handler!(call) }
}

pub fn sqs_send() -> Tool {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params {
        connection: String,
        queue_url: String,
        body: Json,
        delay_seconds: Option<u32>,
        group_id: Option<String>,
        deduplication_id: Option<String>,
    }
    async fn call(scope: &Scope<'_>, params: Params) -> Done {
        let mut message = json!({"QueueUrl": params.queue_url, "MessageBody": text_json::plain_text(params.body.raw()), "DelaySeconds": params.delay_seconds,
            "MessageGroupId": params.group_id, "MessageDeduplicationId": params.deduplication_id});
        message.as_object_mut().into_iter().for_each(|members| members.retain(|_, value| !value.is_null()));
        let send = Call {
            service: "sqs",
            region: params.queue_url.strip_prefix("https://sqs.").and_then(|rest| rest.split('.').next()),
            method: Method::POST,
            path: Vec::new(),
            headers: vec![
                ("content-type", "application/x-amz-json-1.0"),
                ("x-amz-target", "AmazonSQS.SendMessage"),
            ],
            body: message.to_string().into(),
            timeout: TIMEOUT,
        };
        let reply: Value =
            serde_json::from_slice(&aws::call(scope, role(scope, &params.connection)?, send).await?.body)
                .map_err(Failure::technical)?;
        Ok(Json::object([("messageId", &reply["MessageId"])]))
    }
    let properties = json!({
        "queueUrl": text("The queue"),
        "body": {"description": "Text is sent as it is, and anything else as JSON"},
        "delaySeconds": {"type": "integer", "minimum": 0, "maximum": 900},
        "groupId": text("For a FIFO queue"),
        "deduplicationId": text("For a FIFO queue"),
    });
    let schema = object(&["connection", "queueUrl", "body"], with_connection(properties));
    Tool {
        description: "Sends a message to an SQS queue".into(),
        effect: Effect::Plain,
        schema,
        call: handler!(call),
    }
}
