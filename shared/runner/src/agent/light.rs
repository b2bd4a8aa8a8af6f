//! `oncue.lightllm.call`: one question from a script.

use std::time::Duration;

use oncue_model::parse::schema::Schema;
use oncue_model::values::conversation::Message;
use oncue_model::{Json, limits};
use serde::Deserialize;
use serde_json::Value;

use super::model::{self, Ask, Said, Trouble, agent_error};
use super::output;
use crate::failure::{Done, Failure};
use crate::scope::Scope;

/// A script holds its worker, so it waits out only short trouble.
const LONGEST_PAUSE: Duration = Duration::from_secs(8);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Params {
    prompt: String,
    model: Option<String>,
    schema: Option<Value>,
}

async fn patiently(scope: &Scope<'_>, ask: &Ask<'_>) -> Done<Said> {
    let mut tries = 0;
    loop {
        tries += 1;
        match model::call(scope, ask).await {
            Ok(said) => return Ok(said),
            Err(Trouble::Lasting(failure)) => return Err(failure),
            Err(Trouble::Passing(trouble)) => match model::pause(scope, tries, &trouble) {
                pause if pause <= LONGEST_PAUSE && tries < model::TRIES => tokio::time::sleep(pause).await,
                _ => return Err(Failure::Of(trouble)),
            },
        }
    }
}

pub async fn call(scope: &Scope<'_>, params: &Json) -> Done {
    let Params { prompt, model, schema } = crate::tools::parsed(params)?;
    let schema = schema.as_ref().map(Schema::compile).transpose().map_err(Failure::business)?;
    let prompt = Message::user(prompt);
    let mut messages: Vec<_> =
        schema.iter().map(|schema| Message::System(output::instructions(schema))).chain([prompt]).collect();
    let (model, timeout, mut corrected) = (
        model.as_deref().unwrap_or("default"),
        Duration::from_secs(limits::SCRIPT_MAX_SECONDS.into()),
        false,
    );
    loop {
        let said = patiently(
            scope,
            &Ask { model, messages: &messages, files: &[], tools: &[], schema: schema.as_ref(), timeout },
        )
        .await?;
        match output::read(&said.text, schema.as_ref()) {
            Ok(output) => return Ok(output),
            Err(fault) if std::mem::replace(&mut corrected, true) => {
                return Err(agent_error(format!("the model's output stayed invalid: {fault}")));
            }
            Err(fault) => messages.extend([
                Message::Assistant { text: said.text, calls: Vec::new() },
                output::correction(&fault),
            ]),
        }
    }
}
