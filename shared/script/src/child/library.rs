//! The parts of `oncue` that need nothing from outside. Each takes its arguments as a JSON array.

use oncue_model::Json;
use oncue_model::values::digest::{Algorithm, Encoding};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::csv;

type Function = fn(&Json) -> Result<Json, String>;

pub const SECTIONS: &[(&str, &[(&str, Function)])] = &[
    ("crypto", &[("hash", hash), ("hmac", hmac), ("uuid", |_| Ok(Json::of(&uuid::Uuid::new_v4())))]),
    ("base64", &[("encode", encode), ("decode", decode)]),
    ("csv", &[("parse", csv::parse), ("stringify", csv::stringify)]),
];

/// The argument at `index`, where one that is left out is null.
pub fn argument<T: DeserializeOwned>(arguments: &Json, index: usize, name: &str) -> Result<T, String> {
    let all = arguments.read::<Vec<&RawValue>>().unwrap_or_default();
    let raw = all.get(index).copied().unwrap_or(RawValue::NULL);
    serde_json::from_str(raw.get()).map_err(|error| {
        let error = error.to_string();
        format!("`{name}`: {}", error.rsplit_once(" at line ").map_or(&*error, |(cause, _)| cause))
    })
}

fn algorithm(arguments: &Json) -> Result<Algorithm, String> {
    Algorithm::named(&argument::<String>(arguments, 0, "algorithm")?)
}

fn encoded(bytes: &[u8], arguments: &Json, index: usize) -> Result<Json, String> {
    let encoding = match argument::<Option<String>>(arguments, index, "encoding")? {
        Some(word) => word.parse::<Encoding>()?,
        None => Encoding::Hex,
    };
    Ok(Json::of(&encoding.encode(bytes)))
}

fn hash(arguments: &Json) -> Result<Json, String> {
    let algorithm = algorithm(arguments)?;
    let text: String = argument(arguments, 1, "text")?;
    encoded(&algorithm.hash(text.as_bytes()), arguments, 2)
}

fn hmac(arguments: &Json) -> Result<Json, String> {
    let key: String = argument(arguments, 1, "key")?;
    let text: String = argument(arguments, 2, "text")?;
    encoded(&algorithm(arguments)?.hmac(key.as_bytes(), &[text.as_bytes()]), arguments, 3)
}

fn encode(arguments: &Json) -> Result<Json, String> {
    Ok(Json::of(&Encoding::Base64.encode(argument::<String>(arguments, 0, "text")?.as_bytes())))
}

fn decode(arguments: &Json) -> Result<Json, String> {
    let bytes = Encoding::Base64.decode(&argument::<String>(arguments, 0, "text")?)?;
    String::from_utf8(bytes).map(|text| Json::of(&text)).map_err(|_| "the bytes are not UTF-8 text".into())
}
