//! What an operation of the API is: an `async fn(Caller, R) -> Reply<T>`, where `R` is a [`Request`].
//!
//! An operation does not know how it was called. [`RestRoute`] fills its request from an HTTP request, and
//! [`call_with_json`] from the arguments of an MCP tool or a WebSocket message.
//!
//! A request's fields are declared once, with `request!` and `body_fields!`. The declaration gives both the
//! code that reads them and the schemas in the OpenAPI document and in MCP's list of tools.

mod arguments;
mod body;
mod caller;
mod declaration;
mod json;
mod parameters;
mod reply;
mod rest;

pub use self::arguments::Arguments;
pub use self::body::{Body, BodyFields, BodyValue, ReceivedBody, Trimmed};
pub use self::caller::Caller;
pub use self::declaration::{Field, Place, Request, schema_of};
pub(crate) use self::declaration::{body_fields, request};
pub use self::json::{JsonArguments, call_with_json};
pub use self::parameters::{Deferred, PageCursor, PageSize, QueryValue, TextValue, Wait};
pub use self::reply::{Accepted, Described, Done, JsonReply, json_response};
pub use self::rest::RestRoute;
