//! `artifact_read` and `artifact_write`.

use oncue_model::values::envelope::{Attachment, MediaType};
use oncue_model::{Json, limits};
use serde::Deserialize;
use serde_json::json;

use super::content::{Content, Encoding, With};
use super::{Effect, Tool, handler, object, runs, text};
use crate::failure::{Done, Failure};
use crate::scope::Scope;

pub fn read() -> Tool {
    #[derive(Deserialize)]
    struct Params {
        id: String,
    }
    async fn call(scope: &Scope<'_>, Params { id }: Params) -> Done {
        let (engine, run) =
            (&scope.attempt.engine, runs::readable(scope, id.split('.').next().unwrap_or_default()).await?);
        let artifact = engine.artifact(&run, &id).await?;
        Ok(Json::of(&With {
            content: Content::of(&engine.artifact_bytes(&run, &artifact).await?)?,
            fields: artifact,
        }))
    }
    let schema = object(&["id"], json!({"id": text("Such as <runId>.0000")}));
    Tool {
        description: "Reads an attachment or another artifact. Gives content and encoding".into(),
        effect: Effect::Plain,
        schema,
        call: handler!(call),
    }
}

pub fn write() -> Tool {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params {
        filename: Option<String>,
        media_type: Option<MediaType>,
        #[serde(flatten)]
        content: Content,
    }
    async fn call(scope: &Scope<'_>, Params { filename, media_type, content }: Params) -> Done {
        let is_text = content.encoding == Encoding::Utf8;

        let media_type = media_type
            .or_else(|| "text/plain".parse().ok().filter(|_| is_text))
            .unwrap_or_else(MediaType::bytes);
        let data = Some(content.bytes()?).filter(|data| data.len() <= limits::REPLY_BYTES);
        let data = data.ok_or_else(|| Failure::business("the artifact is over the limit of 16 MiB"))?;
        Ok(Json::of(
            &scope.attempt.write_artifact(&scope.step, Attachment { media_type, filename, data }).await?,
        ))
    }
    let filename = json!({"type": "string", "maxLength": 255});
    let schema = Content::schema(&[], json!({"filename": filename, "mediaType": text("Such as text/csv")}));
    Tool {
        description: "Adds a file to this run's artifacts".into(),
        effect: Effect::Plain,
        schema,
        call: handler!(call),
    }
}
