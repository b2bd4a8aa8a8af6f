//! Serves the API through API Gateway: its HTTP API, and the events of its WebSocket API.

use lambda_http::request::RequestContext;
use lambda_http::{Request, RequestExt};
use oncue_aws::lambda;
use oncue_web::socket::{SocketEvent, SocketEventKind};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), lambda::Error> {
    lambda::serve_http(lambda::engine("oncue-api").await?, oncue_web::api, route_socket_event).await
}

/// An event of the WebSocket API becomes a request for `/ws` that says which socket it is from.
fn route_socket_event(request: &mut Request) -> Result<(), lambda::Error> {
    let Some(RequestContext::WebSocket(context)) = request.request_context_ref() else { return Ok(()) };
    let kind = match context.event_type.as_deref() {
        Some("CONNECT") => SocketEventKind::Connect,
        Some("DISCONNECT") => SocketEventKind::Disconnect,
        _ => SocketEventKind::Message,
    };
    let connection = context.connection_id.clone().ok_or("the event names no connection")?;
    *request.uri_mut() = format!("/ws?{}", request.uri().query().unwrap_or_default()).parse()?;
    request.extensions_mut().insert(SocketEvent { connection, kind });
    Ok(())
}
