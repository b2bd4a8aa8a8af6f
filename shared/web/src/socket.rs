//! `/ws`: some of the API's operations, over a WebSocket.
//!
//! The local host upgrades the connection and keeps it. On AWS, API Gateway keeps it, and each of its events
//! comes as a request of its own that carries a [`SocketEvent`].

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::ws::{Message, WebSocket};
use axum::extract::{FromRequest, FromRequestParts, Request, State, WebSocketUpgrade};
use axum::http::request::Parts;
use axum::response::IntoResponse;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use oncue_engine::{Engine, Error, ExpiringKey};
use oncue_model::values::envelope::Source;
use oncue_model::{Json, json};
use serde::Deserialize;
use tokio::time::{sleep, timeout};

use crate::api::{agents, runs, starts};
use crate::auth::{Session, authenticate, revalidate};
use crate::body_budget::read_body;
use crate::operation::{Caller, JsonArguments, JsonReply, call_with_json};
use crate::problem::{Problem, Reply};
use crate::request::{Query, Route, bearer_token};

/// API Gateway's limit for a message, which holds on every host.
const MESSAGE_BYTES: usize = 128 * 1024;
/// Enough for all of an answer but the values of its `id` and `data`.
const FRAMING_BYTES: usize = 64;
const MESSAGES_IN_FLIGHT: usize = 32;
/// A client that reads nothing for this long is dropped.
const SEND_TIMEOUT: Duration = Duration::from_secs(5);

/// A host puts this in the extensions of a request for `/ws` that stands for an event on a socket.
#[derive(Clone, Debug)]
pub struct SocketEvent {
    /// The host's id for the socket.
    pub connection: String,
    pub kind: SocketEventKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SocketEventKind {
    Connect,
    Message,
    Disconnect,
}

pub(crate) async fn serve(State(engine): State<Arc<Engine>>, request: Request) -> Reply {
    let (mut parts, body) = request.into_parts();
    let Some(event) = parts.extensions.remove::<SocketEvent>() else {
        let session = open_session(&engine, &mut parts).await?;
        return upgrade(engine, session, Request::from_parts(parts, body)).await;
    };
    let key = ExpiringKey::Socket { connection: event.connection };
    match event.kind {
        SocketEventKind::Connect => {
            let session = open_session(&engine, &mut parts).await?;
            engine.expiring.put(&key, session).await?;
            Ok(().into_response())
        }
        SocketEventKind::Message => {
            let session = stored_session(&engine, &key).await;
            let message = read_body(body).await?;
            Ok(answer(&engine, session.as_ref(), &message).await.into_response())
        }
        SocketEventKind::Disconnect => {
            engine.expiring.delete(&key).await?;
            Ok(().into_response())
        }
    }
}

/// Authenticates the request that opens a socket. API Gateway passes on no path, so the query can name the
/// project.
async fn open_session(engine: &Arc<Engine>, parts: &mut Parts) -> Reply<Session> {
    let project_in_path = Route::from_request_parts(parts, engine).await?.project;
    let project = Query::of(&parts.uri).get("project")?.unwrap_or(project_in_path);
    authenticate(engine, &project, bearer_token(&parts.headers)).await
}

async fn stored_session(engine: &Engine, key: &ExpiringKey) -> Reply<Session> {
    let session = engine.expiring.get::<Session>(key).await?;
    session.ok_or_else(|| Problem::unauthorized("the socket is not known"))
}

async fn upgrade(engine: Arc<Engine>, session: Session, request: Request) -> Reply {
    let Ok(upgrade) = WebSocketUpgrade::from_request(request, &engine).await else {
        return Err(Problem::bad_request("this route takes a WebSocket; on AWS, use the stack's SocketUrl"));
    };
    Ok(upgrade.max_message_size(MESSAGE_BYTES).on_upgrade(|socket| serve_connection(engine, session, socket)))
}

/// Messages are answered as they finish, so a `wait` holds up no other.
async fn serve_connection(engine: Arc<Engine>, session: Session, mut socket: WebSocket) {
    let engine = &engine;
    let session = &session;
    let mut answers = FuturesUnordered::new();
    let mut expiry = pin!(sleep(session.until.since(engine.now())));
    loop {
        tokio::select! {
            message = socket.recv(), if answers.len() < MESSAGES_IN_FLIGHT => match message {
                Some(Ok(message @ (Message::Text(_) | Message::Binary(_)))) => {
                    answers.push(async move { answer(engine, Ok(session), &message.into_data()).await });
                }
                Some(Ok(_)) => {}
                Some(Err(_)) | None => break,
            },
            Some(text) = answers.next() => {
                if timeout(SEND_TIMEOUT, socket.send(text.into())).await.is_err() {
                    break;
                }
            }
            () = &mut expiry => break,
        }
    }
    // The messages in flight are carried through, though their answers are dropped, so no start is left half
    // done.
    let close = timeout(SEND_TIMEOUT, socket.send(Message::Close(None)));
    let _ = tokio::join!(answers.count(), close);
}

/// Every message gets an answer with its `id`, even one that has no session.
async fn answer(engine: &Arc<Engine>, session: Result<&Session, &Problem>, bytes: &[u8]) -> String {
    let message = Json::parse(bytes).map_err(Problem::unreadable);
    let id = message.as_ref().ok().and_then(|message| json::at(message.raw(), &["id"]).map(Json::from));
    let reply = match (session, message) {
        (Ok(session), Ok(message)) => call(engine, session, &message).await,
        (Err(problem), _) => Err(problem.clone()),
        (_, Err(problem)) => Err(problem),
    };
    let reply = reply.and_then(|reply| within_limit(reply, id.as_ref())).unwrap_or_else(JsonReply::from);
    let status = reply.status.as_u16();
    Json::object([("id", Json::of(&id)), ("status", Json::of(&status)), ("data", reply.body)]).to_string()
}

fn within_limit(reply: JsonReply, id: Option<&Json>) -> Reply<JsonReply> {
    if reply.body.size() + id.map_or(0, Json::size) + FRAMING_BYTES > MESSAGE_BYTES {
        let detail = "the answer is over a socket's limit of 128 KiB; ask over HTTP";
        return Err(Error::TooLarge(detail.into()).into());
    }
    Ok(reply)
}

oncue_model::words! {
    enum MessageType {
        ProcessCreate = "process-create",
        WorkflowStart = "workflow-start",
        RunGet = "run-get",
    }
}

#[derive(Deserialize)]
struct Asked {
    #[serde(rename = "type")]
    kind: MessageType,
    data: Option<Json>,
}

async fn call(engine: &Arc<Engine>, session: &Session, message: &Json) -> Reply<JsonReply> {
    let invoker = revalidate(engine, session).await?;
    let caller = Caller {
        engine: engine.clone(),
        project_name: session.project.clone(),
        invoker,
        source: Source::Http,
    };
    let Asked { kind, data } = message.read().map_err(Problem::unreadable)?;
    let arguments = JsonArguments::of(&data.unwrap_or_else(Json::empty_object))?;
    Ok(match kind {
        MessageType::ProcessCreate => call_with_json(agents::start_process, &caller, arguments).await,
        MessageType::WorkflowStart => call_with_json(starts::workflow, &caller, arguments).await,
        MessageType::RunGet => call_with_json(runs::get, &caller, arguments).await,
    })
}
