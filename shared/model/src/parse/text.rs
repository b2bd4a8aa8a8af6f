//! A file's bytes as text.

use super::problem::{Code, Problem};

/// A file's UTF-8 text, without its byte-order mark.
pub fn utf8_text<'a>(file: &str, bytes: &'a [u8]) -> Result<&'a str, Problem> {
    std::str::from_utf8(bytes).map(|text| text.trim_start_matches('\u{feff}')).map_err(|error| {
        let line = 1 + memchr::memchr_iter(b'\n', &bytes[..error.valid_up_to()]).count();
        Problem::new(file, line, Code::Unreadable, "the file is not UTF-8 text", "Save it as UTF-8")
    })
}
