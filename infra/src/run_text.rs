//! A run and its log, as the API gives them, in text for people.

use serde_json::Value;

use crate::print::{plain, program, table};

/// One event of a run's log as a row: its time, its kind and what it says.
pub fn event_row(event: &Value) -> Vec<String> {
    let payload = &event["payload"];
    let kind = if event["type"] == "LOG" { plain(&payload["level"]) } else { plain(&event["type"]) };
    let text = match event["type"].as_str() {
        Some("LOG") => plain(&payload["message"]),
        Some("COMPLETED" | "FAILED" | "CANCELLED") => String::new(),
        Some("TASK_WAITING") => match payload["until"].as_str() {
            Some(until) => format!("{} until {until}", plain(&payload["state"])),
            None => plain(&payload["state"]),
        },
        Some("TASK_ENDED") => task_ended(payload),
        _ => payload.to_string(),
    };
    vec![format!("  {}", plain(&event["at"])), kind, text]
}

fn task_ended(payload: &Value) -> String {
    let mut text = format!("{}: {}", plain(&payload["state"]), plain(&payload["outcome"]));
    if let Some(error) = payload["error"].as_str()
        && payload["outcome"] != error
    {
        text += &format!(": {error}");
    }
    if let Some(next) = payload["next"].as_str() {
        text += &format!(" -> {next}");
    }
    text
}

pub fn describe(run: &Value, events: &[Value], with_payload: bool) -> String {
    let mut text = table(summary_rows(run));
    if with_payload {
        text += &format!("\n\npayload {:#}", run["envelope"]["payload"]);
    }
    if !events.is_empty() {
        text += &format!("\n\n{}", table(events.iter().map(event_row)));
    }
    if let Some(item) = run["inbox"].as_object() {
        text += &format!("\n\nIt asks: {}", plain(&item["title"]));
        text += &format!("\nSee the question with: {} inbox {}", program(), plain(&item["id"]));
    }
    if !run["output"].is_null() {
        text += &format!("\n\noutput {:#}", run["output"]);
    }
    text
}

fn summary_rows(run: &Value) -> Vec<Vec<String>> {
    let envelope = &run["envelope"];
    let mut status = plain(&run["status"]);
    let ending = [&run["outcome"], &run["reason"]].map(plain).concat();
    if !ending.is_empty() {
        status += &format!(" ({ending})");
    }
    let facts = [
        ("run", plain(&run["id"])),
        ("status", status),
        ("trigger", plain(&envelope["trigger"])),
        ("target", plain(&envelope["target"])),
        ("attempt", plain(&run["attempt"])),
        ("parent", plain(&run["parentId"])),
        ("replay of", plain(&run["replayOf"])),
        ("idempotency key", plain(&envelope["idempotencyKey"])),
        ("concurrency key", plain(&envelope["concurrencyKey"])),
    ];
    let mut rows = Vec::new();
    for (name, value) in facts {
        if !value.is_empty() {
            rows.push(vec![name.to_owned(), value]);
        }
    }
    for file in envelope["attachments"].as_array().into_iter().flatten() {
        let id = plain(&file["id"]);
        let name = plain(&file["filename"]);
        let media_type = plain(&file["mediaType"]);
        rows.push(vec!["file".to_owned(), format!("{id} {name} ({media_type}, {} bytes)", file["size"])]);
    }
    rows
}
