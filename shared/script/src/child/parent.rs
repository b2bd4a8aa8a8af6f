//! The child's end of the pipes.

use std::io::{self, Read, Write};

use oncue_model::values::outcome::Verdict;
use serde::de::DeserializeOwned;

use crate::protocol::{Report, Request, frame};

pub fn send(report: &Report) -> io::Result<()> {
    let mut output = io::stdout().lock();
    output.write_all(&frame(report)?)?;
    output.flush()
}

pub fn receive_text() -> io::Result<String> {
    let mut input = io::stdin().lock();
    let mut length = [0; 4];
    input.read_exact(&mut length)?;
    let mut frame = vec![0; u32::from_be_bytes(length) as usize];
    input.read_exact(&mut frame)?;
    String::from_utf8(frame).map_err(io::Error::other)
}

pub fn receive<T: DeserializeOwned>() -> io::Result<T> {
    Ok(serde_json::from_str(&receive_text()?)?)
}

/// Sends a request and waits for the answer. Ends the process if the parent is gone.
pub fn ask(request: Request) -> Verdict {
    send(&Report::Request(request)).and_then(|()| receive()).unwrap_or_else(|_| std::process::exit(1))
}
