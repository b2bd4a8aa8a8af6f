//! Who is at the other end of a WebSocket, for a host that gets each of its messages as a request of its own.

use oncue_model::Time;
use oncue_model::values::envelope::Invoker;
use oncue_model::values::name::Name;
use oncue_model::values::time::HOUR;
use serde::{Deserialize, Serialize};

use crate::ports::{Expect, Index, Key};
use crate::records::Record;
use crate::{Engine, Result, digest};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Moment {
    Opens,
    Speaks,
    Closes,
}

/// Marks a request that stands for something on a socket.
#[derive(Clone, Debug)]
pub struct SocketEvent {
    pub connection: String,
    pub moment: Moment,
}

/// A caller who has shown a token. The token itself is not kept.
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
    pub const LONGEST: std::time::Duration = HOUR.saturating_mul(2);

    pub fn digest_of(token: &str) -> String {
        format!("{:032x}", digest(&[token]))
    }
}

impl Record for Session {
    fn index(&self) -> Index {
        Index { expires: Some(self.until), ..Index::default() }
    }
}

impl SocketEvent {
    fn key(&self) -> Key {
        Key::new(format!("socket/{:032x}", digest(&[&self.connection])), "session")
    }
}

impl Engine {
    pub async fn open_session(&self, socket: &SocketEvent, session: Session) -> Result<()> {
        self.put(socket.key(), session, Expect::Anything).await.map(drop)
    }

    pub async fn session(&self, socket: &SocketEvent) -> Result<Option<Session>> {
        Ok(self.get(&socket.key()).await?.map(|session| session.value))
    }

    pub async fn close_session(&self, socket: &SocketEvent) -> Result<()> {
        self.delete(&socket.key()).await
    }
}
