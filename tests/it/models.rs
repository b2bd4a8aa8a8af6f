//! A scripted model server that speaks each provider's format, and the calls that reach it.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use base64::prelude::*;
use serde_json::{Value, json};

use crate::mock::{Asked, Mock};
use crate::samples;
use crate::site::{Host, Reply, SECRET, Site};

on_both_hosts!(
    each_provider_gets_the_envelope_the_files_and_the_tools,
    a_limit_is_waited_out_and_a_bad_key_is_not,
);

mod with_model {
    mod local {
        #[tokio::test]
        #[ignore = "needs tests/model and ONCUE_SAMPLES"]
        async fn a_real_model_labels_a_real_issue() {
            super::super::a_real_model_labels_a_real_issue(crate::site::Host::Local).await
        }
    }

    mod aws {
        #[tokio::test]
        #[ignore = "needs tests/emulator, tests/model and ONCUE_SAMPLES"]
        async fn a_real_model_labels_a_real_issue() {
            super::super::a_real_model_labels_a_real_issue(crate::site::Host::Aws).await
        }
    }
}

/// Text, or a call to a tool.
pub enum Say {
    Text(String),
    Call(&'static str, Value),
}

impl Say {
    pub fn text(text: impl ToString) -> Self {
        Self::Text(text.to_string())
    }

    pub fn to(self, asked: &Asked) -> Response {
        let path = asked.uri.path();
        let id = format!("call_{}", asked.number);
        let reply = if path.ends_with("/messages") {
            let (part, stop) = match self {
                Self::Text(text) => (json!({"type": "text", "text": text}), "end_turn"),
                Self::Call(name, input) => {
                    (json!({"type": "tool_use", "id": id, "name": name, "input": input}), "tool_use")
                }
            };
            json!({
                "role": "assistant",
                "content": [part],
                "stop_reason": stop,
                "usage": {"input_tokens": 10, "output_tokens": 3},
            })
        } else if path.ends_with("/converse") {
            let (part, stop) = match self {
                Self::Text(text) => (json!({"text": text}), "end_turn"),
                Self::Call(name, input) => {
                    (json!({"toolUse": {"toolUseId": id, "name": name, "input": input}}), "tool_use")
                }
            };
            let usage = json!({"inputTokens": 10, "outputTokens": 3, "totalTokens": 13});
            json!({
                "output": {"message": {"role": "assistant", "content": [part]}},
                "stopReason": stop,
                "usage": usage,
            })
        } else {
            let (message, stop) = match self {
                Self::Text(text) => (json!({"role": "assistant", "content": text}), "stop"),
                Self::Call(name, input) => {
                    let call = json!({
                        "id": id,
                        "type": "function",
                        "function": {"name": name, "arguments": input.to_string()},
                    });
                    (json!({"role": "assistant", "content": null, "tool_calls": [call]}), "tool_calls")
                }
            };
            json!({
                "choices": [{"message": message, "finish_reason": stop}],
                "usage": {"prompt_tokens": 10, "completion_tokens": 3},
            })
        };
        axum::Json(reply).into_response()
    }
}

/// `models` for oncue.yaml, with one of the OpenAI format.
pub fn config(mock: &Mock) -> String {
    format!(
        "models: {{default: {{provider: openai, model: m, baseUrl: 'http://{}/v1', secret: HOOK_SECRET}}}}\n",
        mock.host
    )
}

fn file(name: &str, kind: &str, bytes: &str) -> Value {
    json!({"filename": name, "mediaType": kind, "data": BASE64_STANDARD.encode(bytes)})
}

async fn each_provider_gets_the_envelope_the_files_and_the_tools(host: Host) {
    let mock = Mock::start(|asked| {
        match asked.number {
            0 => Say::Call("look", json!({"n": 20})),
            1 => Say::text("It is a bug."),
            _ => Say::text("```json\n{\"label\": \"bug\"}\n```"),
        }
        .to(asked)
    });
    let at = |name: &str| format!("provider: {name}, model: m, baseUrl: 'http://{}/{name}'", mock.host);
    let config = format!(
        "models:\n  default: {{{}, secret: HOOK_SECRET}}\n  anthropic: {{{}, secret: HOOK_SECRET}}\n  bedrock: {{{}}}",
        at("openai"),
        at("anthropic"),
        at("bedrock")
    );
    let recipe =
        "instructions: Label it.\ntriggers: [http: {}]\noutputSchema: {type: object, required: [label]}
tools: [{name: look, description: Looks, script: look.js, schema: {type: object}}]";
    let site = Site::start(
        host,
        &[
            ("oncue.yaml", &config),
            ("recipes/triage.yaml", recipe),
            ("look.js", "return {found: oncue.params.n + 22}"),
        ],
    );
    let files = [
        file("b.png", "image/png", "an image"),
        file("a.v2.pdf", "application/pdf", "a document"),
        file("c.txt", "text/plain", "plain words"),
    ];
    for (model, provider, image, key) in [
        ("default", "openai", "\"image_url\"", "authorization"),
        ("anthropic", "anthropic", "\"media_type\":\"image/png\"", "x-api-key"),
        ("bedrock", "bedrock", "\"format\":\"png\"", "authorization"),
    ] {
        let start = json!({
            "recipe": "triage",
            "initialMessage": "Hello",
            "params": {"model": model},
            "payload": {"text": SECRET},
            "attachments": files,
        });
        let run = site.ended(&site.post("/processes", &start).await.run()).await;
        assert_eq!(run["output"], json!({"label": "bug"}), "{run:#}");
        assert_eq!(run["usage"], json!({"inputTokens": 30, "outputTokens": 9}));

        let asked = mock.asked(&format!("/{provider}"));
        let first = asked[0].json().to_string();
        let key = asked[0].header(key).unwrap();
        assert!(if model == "bedrock" { key.starts_with("AWS4-HMAC-SHA256") } else { key.ends_with(SECRET) });
        let block = json!({
            "source": "http",
            "trigger": run["envelope"]["trigger"],
            "payload": {"text": "***"},
            "params": {"model": model},
        });
        let block = json!(format!("```json\n{block}\n```")).to_string().trim_matches('"').to_owned();
        let parts = [
            "Hello",
            &block,
            &BASE64_STANDARD.encode("an image"),
            &BASE64_STANDARD.encode("a document"),
            "plain words",
        ];
        assert!(
            parts
                .map(|part| first.find(part).unwrap_or_else(|| panic!("{part} is not in {first}")))
                .is_sorted()
        );
        assert!(first.contains(image) && first.contains("Label it.") && first.contains("Looks"), "{first}");
        // Bedrock takes no dot in a document's name.
        assert!(model != "bedrock" || !first.contains("a.v2"), "{first}");
        let last = asked[2].json().to_string();
        assert!(last.contains(r#"found\":42"#) && last.contains("call_0"), "{last}");
        assert!(!last.contains("ecret") && !last.contains("admin"), "{last}");
    }
    let start = json!({"attachments": [file("a.zip", "application/zip", "PK")]});
    let run = site.ended(&site.post("/agents/triage/runs", &start).await.run()).await;
    assert!(
        run["outcome"] == "agent_error" && run.to_string().contains("cannot take the file a.zip"),
        "{run:#}"
    );
    assert_eq!(mock.asked("/").len(), 9);
}

async fn a_limit_is_waited_out_and_a_bad_key_is_not(host: Host) {
    let mock = Mock::start(|asked| match asked.number {
        0 => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "2")]).into_response(),
        1 => axum::Json(json!({"error": {"message": "upstream down"}})).into_response(),
        2 => Say::text("Fine").to(asked),
        3 => Say::text("").to(asked),
        _ => (StatusCode::UNAUTHORIZED, format!("{SECRET} is no key")).into_response(),
    });
    let site = Site::start(
        host,
        &[("oncue.yaml", &config(&mock)), ("recipes/a.yaml", "instructions: Hi\ntriggers: [http: {}]")],
    );
    let began = std::time::Instant::now();
    let id = site.post("/agents/a/runs", &json!({})).await.run();
    assert_eq!(site.output(&id).await, json!({"text": "Fine"}));
    assert!(began.elapsed().as_secs() >= 2);
    assert_eq!(
        site.ended(&site.post("/agents/a/runs", &json!({})).await.run()).await["outcome"],
        "agent_error"
    );
    let run = site.ended(&site.post("/agents/a/runs", &json!({})).await.run()).await.to_string();
    assert!(run.contains("the secret HOOK_SECRET was not accepted") && !run.contains("$ecret"), "{run}");
    assert_eq!(mock.asked("/").len(), 5);
}

/// tests/model provides the model.
async fn a_real_model_labels_a_real_issue(host: Host) {
    let url = std::env::var("ONCUE_TEST_MODEL_URL").expect("run this through tests/model");
    let model = std::env::var("ONCUE_TEST_MODEL").expect("run this through tests/model");
    let files = samples::files("github/issues");
    let config = format!(
        "models: {{default: {{provider: openai, model: {model}, baseUrl: '{url}', temperature: 0}}}}"
    );
    let recipe = "engine: single\ninstructions: Choose one label for this issue.
outputSchema: {type: object, required: [label], properties: {label: {enum: [bug, feature, question]}}}";
    let event = "auth: {provider: github, secret: HOOK_SECRET}\nrecipe: triage";
    let site = Site::start(
        host,
        &[("oncue.yaml", &config), ("recipes/triage.yaml", recipe), ("events/github.yaml", event)],
    );
    let body =
        std::fs::read(files.iter().find(|file| file.ends_with("opened.payload.json")).unwrap()).unwrap();
    let id = Reply::to(site.github("issues", "1", &body)).await.run();
    let label = site.output(&id).await["label"].clone();
    assert!(["bug", "feature", "question"].contains(&label.as_str().unwrap()));
    assert!(site.ended(&id).await["usage"]["inputTokens"].as_u64() > Some(1000));
}
