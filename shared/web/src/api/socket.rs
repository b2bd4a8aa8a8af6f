//! `/ws`. A host either upgrades the connection, or passes on each of its events as a request.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::ws::{Message, WebSocket};
use axum::extract::{FromRequest, FromRequestParts, Request, State, WebSocketUpgrade};
use axum::http::{Method, StatusCode};
use axum::response::IntoResponse;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use oncue_engine::sockets::{Moment, Session, SocketEvent};
use oncue_engine::{Engine, Error};
use oncue_model::values::envelope::Source;
use oncue_model::{Json, json};
use serde::Deserialize;
use tokio::time::timeout;

use super::inner::{Fields, Inner, Vouched};
use super::query::Query;
use super::tokens::{self, authenticate};
use crate::problem::{Problem, Reply};
use crate::request::{Route, bearer_token, read_body};

/// API Gateway's limit for a message, which holds on every host.
const MESSAGE_BYTES: usize = 128 * 1024;
const AT_ONCE: usize = 32;
/// A client that reads nothing for this long is dropped.
const SENDING: Duration = Duration::from_secs(5);

oncue_model::words! {
    enum Kind {
        ProcessCreate = "process-create",
        WorkflowStart = "workflow-start",
        RunGet = "run-get",
    }
}

#[derive(Deserialize)]
struct Asked {
    #[serde(rename = "type")]
    kind: Kind,
    data: Option<Json>,
}

async fn perform(engine: &Arc<Engine>, session: &Session, message: &Json) -> Reply<(StatusCode, Json)> {
    let caller = Vouched { invoker: tokens::still(engine, session).await?, source: Source::Http };
    let Asked { kind, data } = message.read().map_err(Problem::unreadable)?;
    let mut fields = Fields::of(&data.unwrap_or_else(Json::empty_object))?;
    let (method, path) = match kind {
        Kind::ProcessCreate => (Method::POST, "/processes".into()),
        Kind::WorkflowStart => (Method::POST, format!("/workflows/{}/start", fields.segment("name")?)),
        Kind::RunGet => (Method::GET, format!("/runs/{}", fields.segment("id")?)),
    };
    Inner::new(engine.clone(), session.project.clone(), caller).ask(method, &path, fields).await
}

async fn answer(engine: &Arc<Engine>, session: Reply<&Session>, bytes: &[u8]) -> String {
    let message = Json::parse(bytes).map_err(Problem::unreadable);
    let id = message.as_ref().ok().and_then(|message| json::at(message.raw(), &["id"]).map(Json::from));
    let answered = async {
        let (status, data) = perform(engine, session?, &message?).await?;
        if data.size() + id.as_ref().map_or(0, Json::size) + 64 > MESSAGE_BYTES {
            return Err(Error::TooLarge(
                "the answer is over a socket's limit of 128 KiB; ask over HTTP".into(),
            )
            .into());
        }
        Ok((status.as_u16(), data))
    };
    let (status, data) =
        answered.await.unwrap_or_else(|problem: Problem| (problem.status, Json::of(&problem)));
    Json::object([("id", Json::of(&id)), ("status", Json::of(&status)), ("data", data)]).to_string()
}

/// Messages are answered as they finish, so a `wait` holds up no other.
async fn converse(engine: Arc<Engine>, session: Session, mut socket: WebSocket) {
    let (mut answers, end) = (FuturesUnordered::new(), tokio::time::sleep(session.until.since(engine.now())));
    let (engine, session, mut end) = (&engine, &session, std::pin::pin!(end));
    loop {
        tokio::select! {
            message = socket.recv(), if answers.len() < AT_ONCE => match message {
                Some(Ok(message @ (Message::Text(_) | Message::Binary(_)))) => {
                    answers.push(async move { answer(engine, Ok(session), &message.into_data()).await });
                }
                Some(Ok(_)) => {}
                Some(Err(_)) | None => break,
            },
            Some(text) = answers.next() => {
                if timeout(SENDING, socket.send(text.into())).await.is_err() {
                    break;
                }
            }
            () = &mut end => break,
        }
    }
    // A start that has begun is carried through, though nobody hears of it.
    tokio::join!(answers.count(), timeout(SENDING, socket.send(Message::Close(None)))).1.ok();
}

pub async fn serve(State(engine): State<Arc<Engine>>, request: Request) -> Reply {
    let (mut parts, body) = request.into_parts();
    let event = parts.extensions.get::<SocketEvent>().cloned();
    match &event {
        Some(socket @ SocketEvent { moment: Moment::Speaks, .. }) => {
            let session = engine.session(socket).await.map_err(Problem::from);
            let session = session
                .and_then(|session| session.ok_or_else(|| Problem::unauthorized("the socket is not known")));
            return Ok(answer(&engine, session.as_ref().map_err(Problem::clone), &read_body(body).await?)
                .await
                .into_response());
        }
        Some(socket @ SocketEvent { moment: Moment::Closes, .. }) => {
            return Ok(engine.close_session(socket).await?.into_response());
        }
        _ => {}
    }
    let in_path = Route::from_request_parts(&mut parts, &engine).await?.project;
    let project = Query::of(&parts.uri).get("project")?.unwrap_or(in_path);
    let session = authenticate(&engine, &project, bearer_token(&parts.headers)).await?;
    if let Some(socket) = &event {
        return Ok(engine.open_session(socket, session).await?.into_response());
    }
    let upgrade = WebSocketUpgrade::from_request(Request::from_parts(parts, body), &engine).await;
    let upgrade = upgrade.map_err(|_| {
        Problem::bad_request("this route takes a WebSocket; on AWS, use the stack's SocketUrl")
    })?;
    let upgrade = upgrade.max_message_size(MESSAGE_BYTES);
    Ok(upgrade.on_upgrade(|socket| converse(engine, session, socket)))
}
