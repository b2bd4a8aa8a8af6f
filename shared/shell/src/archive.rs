//! A message and files as one blob: a line of JSON, then the files' bytes.

use bytes::Bytes;
use oncue_engine::workspace::{Changes, Content, Kind};
use oncue_model::Json;
use oncue_model::values::name::InnerPath;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The kind, the time of modification and the size of a file. It is a tuple, to be a short array in JSON.
type Header = (Kind, u64, usize);
/// The files in the order of their bytes. A deleted file has no header.
type Index = Vec<(InnerPath, Option<Header>)>;

pub fn pack(message: &impl Serialize, files: &Changes) -> Bytes {
    let header = |content: &Content| (content.kind, content.modified, content.bytes.len());
    let index: Index =
        files.iter().map(|(path, content)| (path.clone(), content.as_ref().map(header))).collect();
    let line = format!("{}\n", Json::of(&(message, index)));
    let mut parts = vec![line.as_bytes()];
    parts.extend(files.values().flatten().map(|content| &content.bytes[..]));
    parts.concat().into()
}

/// A command could have written its own report, so nothing in an archive is trusted: each path is checked as
/// it is read.
pub fn unpack<T: DeserializeOwned>(mut archive: Bytes) -> Option<(T, Changes)> {
    let line_end = archive.iter().position(|byte| *byte == b'\n')?;
    let line = archive.split_to(line_end + 1);
    let (message, index) = serde_json::from_slice::<(T, Index)>(&line).ok()?;
    let mut files = Changes::new();
    for (path, header) in index {
        let content = match header {
            Some((_, _, size)) if size > archive.len() => return None,
            Some((kind, modified, size)) => Some(Content { kind, modified, bytes: archive.split_to(size) }),
            None => None,
        };
        files.insert(path, content);
    }
    Some((message, files))
}
