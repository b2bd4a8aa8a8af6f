//! What takes the place of the outside world while a project is being tested.

use bytes::Bytes;
use oncue_model::definitions::scenario::CannedCommand;
use oncue_model::values::conversation::{Message, ToolCall};

pub trait StandIn: Send + Sync {
    /// The request has passed the host guard, and carries no connection's credential. The error fails the
    /// call.
    fn reply(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, String>;

    /// The result of the next shell command. With `None`, the command really runs.
    fn command(&self) -> Option<CannedCommand> {
        None
    }

    /// A model's next message: its text and its calls.
    fn say(&self, conversation: &[Message]) -> Result<(String, Vec<ToolCall>), String>;
}
