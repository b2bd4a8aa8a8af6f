//! What commands print: text for people, or JSON on request.

use std::io::Write;

use serde::Serialize;
use serde_json::Value;

#[derive(Clone, Copy)]
pub struct Out {
    pub json: bool,
}

impl Out {
    /// Prints a command's result: `value` in JSON, or else `text`.
    pub fn show(self, value: &impl Serialize, text: impl FnOnce() -> String) {
        match serde_json::to_string_pretty(value) {
            Ok(json) if self.json => write(&json),
            _ => self.say(&text()),
        }
    }

    /// Prints one value of a stream. In JSON, each is on a line of its own.
    pub fn line(self, value: &Value, text: impl FnOnce() -> String) {
        if self.json { write(&value.to_string()) } else { self.say(&text()) }
    }

    /// Prints text for people, and nothing in JSON.
    pub fn say(self, text: &str) {
        if !self.json {
            write(&escape_controls(text.trim_end()));
        }
    }
}

/// A reader that has gone, like `head`, is no error.
fn write(text: &str) {
    writeln!(std::io::stdout(), "{text}").ok();
}

/// Payloads and logs hold untrusted text, whose control characters must not reach the terminal.
pub fn escape_controls(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() && !matches!(c, '\n' | '\t') {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// An error with its causes, on one line.
pub fn error_text(error: &anyhow::Error) -> String {
    let mut messages = Vec::new();
    for cause in error.chain() {
        messages.push(cause.to_string());
        // The message of an engine's error quotes its source already.
        if cause.is::<oncue_engine::Error>() {
            break;
        }
    }
    messages.join(": ")
}

/// A string without its quotes, and nothing for null.
pub fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// Rows with their columns aligned.
pub fn table(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let rows: Vec<_> = rows.into_iter().collect();
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.chars().count()).max().unwrap_or(0)
    };
    let widths: Vec<_> = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells: Vec<_> = row
            .iter()
            .zip(&widths)
            .map(|(cell, width)| cell.clone() + &" ".repeat(width - cell.chars().count()))
            .collect();
        cells.join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}

/// Rows under a header, with their columns aligned.
pub fn table_with_header(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let header: Vec<String> = header.iter().map(|name| name.to_string()).collect();
    table(std::iter::once(header).chain(rows))
}

/// Quotes a word for a shell, if it needs that.
pub fn quoted(word: impl AsRef<std::ffi::OsStr>) -> String {
    let word = word.as_ref().to_string_lossy();
    let is_plain =
        !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:=@+".contains(c));
    if is_plain { word.into_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// This program, as the user called it.
pub fn program() -> String {
    quoted(std::env::args_os().next().unwrap_or_else(|| "oncue".into()))
}
