//! The bytes of stored data: its format version, how it is packed, and the content.

use std::borrow::Cow;
use std::cell::RefCell;

use bytes::Bytes;
use zstd::bulk::{Compressor, Decompressor};

use crate::{Error, Result};

pub const FORMAT: u8 = 2;

const PLAIN: u8 = 0;
const ZSTD: u8 = 1;

thread_local! {
    static COMPRESSOR: RefCell<Compressor<'static>> = RefCell::new(Compressor::new(1).expect("1 is a valid level"));
    static DECOMPRESSOR: RefCell<Decompressor<'static>> = RefCell::default();
}

pub fn encode(content: &[u8], pack_above: usize) -> Result<Bytes> {
    if content.len() <= pack_above {
        return Ok([&[FORMAT, PLAIN], content].concat().into());
    }
    let packed = COMPRESSOR.with_borrow_mut(|compressor| compressor.compress(content));
    let packed = packed.map_err(|error| Error::unavailable("compress", error))?;
    Ok([&[FORMAT, ZSTD], &packed[..]].concat().into())
}

pub fn require_format(format: u8) -> Result<()> {
    match format {
        0 => Err(foreign()),
        1..=FORMAT => Ok(()),
        _ => Err(Error::unreadable(format!(
            "it has format {format}, and this version of oncue reads up to format {FORMAT}; upgrade oncue"
        ))),
    }
}

fn foreign() -> Error {
    Error::unreadable("it was not written by oncue")
}

pub fn format_of(data: &[u8]) -> u8 {
    data.first().copied().unwrap_or(0)
}

pub fn decode(data: &[u8]) -> Result<Cow<'_, [u8]>> {
    require_format(format_of(data))?;
    match &data[1..] {
        [PLAIN, content @ ..] => Ok(content.into()),
        [ZSTD, packed @ ..] => {
            let size = zstd::zstd_safe::get_frame_content_size(packed).ok().flatten().unwrap_or(0);
            let content =
                DECOMPRESSOR.with_borrow_mut(|decompressor| decompressor.decompress(packed, size as usize));
            content.map(Cow::Owned).map_err(Error::unreadable)
        }
        _ => Err(foreign()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn content_comes_back_and_a_newer_format_is_refused() {
        for size in [0, 780, 781, 100_000] {
            let content = vec![b'x'; size];
            assert_eq!(decode(&encode(&content, 780).unwrap()).unwrap(), content);
        }
        assert!(decode(&[FORMAT + 1, PLAIN]).unwrap_err().to_string().contains("upgrade oncue"));
    }
}
