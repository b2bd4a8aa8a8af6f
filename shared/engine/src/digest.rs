//! Short, stable names for lists of texts. Keys and ids are made of these.

use sha2::{Digest, Sha256};

/// 128 bits that stand for these parts. Each is hashed with its length, so no choice of characters
/// makes two lists collide.
pub fn digest(parts: &[&str]) -> u128 {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_be_bytes());
        hasher.update(part);
    }
    hasher.finalize()[..16].iter().fold(0, |bits, byte| bits << 8 | u128::from(*byte))
}

/// The [`digest`] as 32 hexadecimal digits.
pub fn hex_digest(parts: &[&str]) -> String {
    format!("{:032x}", digest(parts))
}
