//! A message and files as one blob: a line of JSON, then the files' bytes.

use bytes::Bytes;
use oncue_engine::workspace::{Changes, Content, Kind};
use oncue_model::Json;
use oncue_model::values::name::InnerPath;
use serde::Serialize;
use serde::de::DeserializeOwned;

type Index = Vec<(InnerPath, Option<(Kind, u64, usize)>)>;

pub fn pack(message: &impl Serialize, files: &Changes) -> Bytes {
    let described = |content: &Content| (content.kind, content.modified, content.bytes.len());
    let index: Index =
        files.iter().map(|(path, content)| (path.clone(), content.as_ref().map(described))).collect();
    let line = format!("{}\n", Json::of(&(message, index)));
    [line.as_bytes()]
        .into_iter()
        .chain(files.values().flatten().map(|content| &content.bytes[..]))
        .collect::<Vec<_>>()
        .concat()
        .into()
}

/// A report's parcel was within reach of the command, so nothing in it is trusted: paths are checked as they are read.
pub fn unpack<T: DeserializeOwned>(mut parcel: Bytes) -> Option<(T, Changes)> {
    let line = parcel.split_to(parcel.iter().position(|byte| *byte == b'\n')? + 1);
    let ((message, index), mut files) = (serde_json::from_slice::<(T, Index)>(&line).ok()?, Changes::new());
    for (path, described) in index {
        let content = match described {
            Some((kind, modified, size)) => Some(Content {
                kind,
                modified,
                bytes: (size <= parcel.len()).then(|| parcel.split_to(size))?,
            }),
            None => None,
        };
        files.insert(path, content);
    }
    Some((message, files))
}
