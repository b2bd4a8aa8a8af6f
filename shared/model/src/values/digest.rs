//! Hashes and HMACs by name, and the ways of writing them down.

use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::*;
use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha384, Sha512};

use crate::Word;

crate::words! {
    pub enum Algorithm {
        Sha1 = "sha1",
        Sha256 = "sha256",
        Sha384 = "sha384",
        Sha512 = "sha512",
    }
}

crate::words! {
    pub enum Encoding {
        Hex = "hex",
        Base64 = "base64",
        Base64Url = "base64url",
    }
}

impl Algorithm {
    /// Takes `SHA-256` as well as `sha256`.
    pub fn named(name: &str) -> Result<Self, String> {
        Self::from_word(&name.replace('-', ""))
    }

    pub fn hash(self, bytes: &[u8]) -> Vec<u8> {
        match self {
            Self::Sha1 => Sha1::digest(bytes).to_vec(),
            Self::Sha256 => Sha256::digest(bytes).to_vec(),
            Self::Sha384 => Sha384::digest(bytes).to_vec(),
            Self::Sha512 => Sha512::digest(bytes).to_vec(),
        }
    }

    /// The HMAC of `parts`, joined with nothing between them.
    pub fn hmac(self, key: &[u8], parts: &[&[u8]]) -> Vec<u8> {
        fn sign<M: Mac + KeyInit>(key: &[u8], parts: &[&[u8]]) -> Vec<u8> {
            let mut mac = M::new_from_slice(key).expect("HMAC takes a key of any length");
            for part in parts {
                mac = mac.chain_update(part);
            }
            mac.finalize().into_bytes().to_vec()
        }
        match self {
            Self::Sha1 => sign::<Hmac<Sha1>>(key, parts),
            Self::Sha256 => sign::<Hmac<Sha256>>(key, parts),
            Self::Sha384 => sign::<Hmac<Sha384>>(key, parts),
            Self::Sha512 => sign::<Hmac<Sha512>>(key, parts),
        }
    }
}

impl Encoding {
    pub fn encode(self, bytes: &[u8]) -> String {
        match self {
            Self::Hex => hex::encode(bytes),
            Self::Base64 => BASE64_STANDARD.encode(bytes),
            Self::Base64Url => BASE64_URL_SAFE_NO_PAD.encode(bytes),
        }
    }

    /// Base64 may be in either alphabet, with or without padding and line breaks.
    pub fn decode(self, text: &str) -> Result<Vec<u8>, String> {
        if self == Self::Hex {
            return hex::decode(text).map_err(|error| error.to_string());
        }
        let lenient = GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent);
        let text = text.replace('-', "+").replace('_', "/").replace(char::is_whitespace, "");
        GeneralPurpose::new(&base64::alphabet::STANDARD, lenient)
            .decode(text)
            .map_err(|error| error.to_string())
    }
}
