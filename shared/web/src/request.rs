//! Reading the parts of a request that every route reads alike.

use std::borrow::Cow;
use std::str::FromStr;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequestParts, RawPathParams};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use bytes::Bytes;
use futures_util::StreamExt;
use oncue_engine::Error;
use oncue_model::limits;
use oncue_model::values::name::Name;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::problem::{Problem, Reply};

/// A body that is refused is still read up to this, as a sender that is cut off never sees the reply.
const DRAINED_BYTES: usize = 4 * limits::BODY_BYTES;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

/// A body up to this is read whatever the budget, so that large ones cannot shut ordinary deliveries out.
const SMALL_BYTES: usize = 64 * 1024;
const WAIT_FOR_ROOM: Duration = Duration::from_secs(5);

/// The budget of this process for the bodies in hand, in bytes.
static ROOM: Semaphore = Semaphore::const_new(limits::BODIES_IN_FLIGHT_BYTES);

/// A body, which keeps its part of the budget for as long as anything refers to it.
struct Budgeted {
    bytes: Vec<u8>,
    room: Option<SemaphorePermit<'static>>,
}

impl AsRef<[u8]> for Budgeted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Budgeted {
    /// `expected` is the most that the whole body will have. Its room is taken in one go, so that bodies which
    /// are half read cannot block each other.
    async fn append(&mut self, chunk: &[u8], expected: usize) -> Reply<()> {
        let size = self.bytes.len() + chunk.len();
        if size > limits::BODY_BYTES || expected > limits::BODY_BYTES {
            return Err(too_large());
        } else if size > SMALL_BYTES && self.room.is_none() {
            let room = tokio::time::timeout(WAIT_FOR_ROOM, ROOM.acquire_many(expected as u32)).await;
            let detail = "oncue has as many large bodies in hand as it has room for. Try again";
            let busy = || Problem::new(StatusCode::SERVICE_UNAVAILABLE, "UNAVAILABLE", detail);
            self.room = Some(room.ok().and_then(Result::ok).ok_or_else(busy)?);
            self.bytes.reserve_exact(expected - self.bytes.len());
        }
        self.bytes.extend_from_slice(chunk);
        Ok(())
    }
}

fn too_large() -> Problem {
    Error::TooLarge("the body is over the limit of 4 MiB".into()).into()
}

/// The parameters in a route's path.
pub struct Route {
    pub project: Name,
    parameters: RawPathParams,
}

impl Route {
    /// Empty if the route has no such parameter.
    pub fn text(&self, name: &str) -> &str {
        self.parameters.iter().find(|(key, _)| *key == name).map_or("", |(_, value)| value)
    }

    /// A parameter that cannot be parsed names nothing that exists.
    pub fn get<T: FromStr<Err: ToString>>(&self, name: &str) -> Reply<T> {
        self.text(name).parse().map_err(|error: T::Err| Error::NotFound(error.to_string()).into())
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Route {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Reply<Self> {
        let parameters = RawPathParams::from_request_parts(parts, state).await;
        let parameters = parameters.map_err(|_| Error::NotFound("the path is not UTF-8".into()))?;
        let mut route = Self { project: Name::default_project(), parameters };
        if route.parameters.iter().any(|(key, _)| key == "project") {
            route.project = route.get("project")?;
        }
        Ok(route)
    }
}

pub async fn read_body(body: Body) -> Reply<Bytes> {
    let announced = usize::try_from(body.size_hint().lower())
        .ok()
        .filter(|size| *size <= DRAINED_BYTES)
        .ok_or_else(too_large)?;
    let read = async {
        let expected = if body.size_hint().exact().is_some() { announced } else { limits::BODY_BYTES };
        let mut chunks = body.into_data_stream();
        let mut read = Ok(Budgeted { bytes: Vec::with_capacity(announced.min(SMALL_BYTES)), room: None });
        let mut size = 0;
        while let Some(chunk) = chunks.next().await.filter(|_| size <= DRAINED_BYTES) {
            let chunk = chunk.map_err(Problem::unreadable)?;
            size += chunk.len();
            if let Ok(body) = &mut read
                && let Err(refusal) = body.append(&chunk, expected).await
            {
                read = Err(refusal);
            }
        }
        read.map(Bytes::from_owner)
    };
    let slow = |_| {
        Problem::new(
            StatusCode::REQUEST_TIMEOUT,
            "TIMEOUT",
            "the body took longer than the limit of 30 seconds",
        )
    };
    tokio::time::timeout(BODY_TIMEOUT, read).await.map_err(slow)?
}

/// Bytes that are not UTF-8 are escaped, so that different values stay different.
pub fn header_text(value: &HeaderValue) -> Cow<'_, str> {
    std::str::from_utf8(value.as_bytes())
        .map_or_else(|_| value.as_bytes().escape_ascii().to_string().into(), Cow::Borrowed)
}

pub fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) =
        std::str::from_utf8(headers.get(header::AUTHORIZATION)?.as_bytes()).ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

/// In constant time, whatever the lengths.
pub fn same_secret(a: &str, b: &str) -> bool {
    use sha2::{Digest, Sha256};
    subtle::ConstantTimeEq::ct_eq(&Sha256::digest(a)[..], &Sha256::digest(b)[..]).into()
}
