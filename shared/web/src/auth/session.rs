//! A caller who has shown a token, for as long as a WebSocket may rely on that.

use std::time::Duration;

use oncue_engine::{Expiring, hex_digest};
use oncue_model::Time;
use oncue_model::values::envelope::Invoker;
use oncue_model::values::name::Name;
use oncue_model::values::time::HOUR;
use serde::{Deserialize, Serialize};

/// On AWS it is stored between a socket's messages, so it does not hold the token itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Session {
    pub project: Name,
    pub invoker: Invoker,
    /// A digest of the token, or of its issuer.
    pub proof: String,
    pub until: Time,
}

impl Session {
    /// API Gateway closes a socket after this, and so does every other host.
    pub const LONGEST: Duration = HOUR.saturating_mul(2);

    pub fn digest_of(token: &str) -> String {
        hex_digest(&[token])
    }
}

impl Expiring for Session {
    fn expires(&self) -> Time {
        self.until
    }
}
