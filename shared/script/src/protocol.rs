//! What passes between a worker and its child: frames of a length and JSON.

use oncue_model::values::outcome::Verdict;
use oncue_model::{Json, Time, limits};
use serde::{Deserialize, Serialize};

pub const CHILD_ARGUMENT: &str = "--oncue-sandbox";
/// A service manager sends these to all of a server's processes. Children ignore them: the server stops its
/// children itself, once they have finished.
pub const STOP_SIGNALS: [i32; 3] = [libc::SIGTERM, libc::SIGINT, libc::SIGHUP];
pub const OUT_OF_MEMORY_EXIT: i32 = 77;
/// A heap may grow past this only with a permit from the parent, so that scripts together fit in memory.
pub const SMALL_HEAP_BYTES: usize = 48 * limits::MIB;
/// The most that a child may send at once: an output, or a call whose text grew by being escaped.
pub const FRAME_BYTES: usize = 8 * limits::OUTPUT_BYTES;

#[derive(Debug, Serialize, Deserialize)]
pub struct Job {
    pub path: String,
    pub source: String,
    /// An object.
    pub params: Json,
    /// The member of `params` that the payload becomes, unless they have one of that name.
    pub payload_name: Option<String>,
    /// It follows in a frame of its own, which the child reads only as far as the script does.
    #[serde(skip, default = "Json::null")]
    pub payload: Json,
    pub context: Json,
    pub statement_limit: u64,
    /// Where the script's clock starts.
    pub now: Time,
}

/// From the parent to a child.
#[derive(Debug, Serialize, Deserialize)]
pub enum Command {
    Run(Job),
    Check { source: String },
}

/// What a script asks of the world.
#[derive(Debug, Serialize, Deserialize)]
pub enum Request {
    /// Answered with the document's text.
    Document(String),
    /// Answered with the module's source.
    Module(String),
    Setting(String),
    Secret(String),
    Tool {
        name: String,
        params: Json,
    },
    Tools,
    Model(Json),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SyntaxError {
    pub line: usize,
    pub message: String,
    pub remedy: String,
}

/// From a child to the parent. A child whose heap `has_grown` is replaced with a fresh one.
#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    Log {
        level: String,
        message: String,
    },
    /// Answered with a [`Verdict`], which is thrown unless it is a success.
    Request(Request),
    Ran {
        verdict: Verdict,
        has_grown: bool,
    },
    Checked {
        error: Option<SyntaxError>,
        has_grown: bool,
    },
}

impl Command {
    pub fn frames(&self) -> std::io::Result<Vec<u8>> {
        let mut frames = frame(self)?;
        if let Self::Run(Job { payload, .. }) = self {
            frames.reserve(4 + payload.size());
            frames.extend(u32::try_from(payload.size()).map_err(std::io::Error::other)?.to_be_bytes());
            frames.extend(payload.text().as_bytes());
        }
        Ok(frames)
    }
}

pub fn frame(message: &impl Serialize) -> std::io::Result<Vec<u8>> {
    let mut frame = Vec::with_capacity(1024);
    frame.extend([0; 4]);
    serde_json::to_writer(&mut frame, message)?;
    let length = u32::try_from(frame.len() - 4).map_err(std::io::Error::other)?;
    frame[..4].copy_from_slice(&length.to_be_bytes());
    Ok(frame)
}
