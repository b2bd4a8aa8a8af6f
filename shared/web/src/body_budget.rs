//! Reading a request's body within the limits on its size and time, and within the process's budget of
//! memory.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use bytes::Bytes;
use futures_util::StreamExt;
use oncue_engine::Error;
use oncue_model::limits;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use crate::problem::{Problem, Reply};

/// A body that is refused is still read up to this, as a sender that is cut off never sees the reply.
const DRAINED_BYTES: usize = 4 * limits::BODY_BYTES;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

/// A body up to this is read whatever the budget, so that large ones cannot shut ordinary deliveries out.
const SMALL_BYTES: usize = 64 * 1024;
const BUDGET_TIMEOUT: Duration = Duration::from_secs(5);

/// One permit for each byte of the large bodies in flight.
static BUDGET: Semaphore = Semaphore::const_new(limits::BODIES_IN_FLIGHT_BYTES);

/// A body, which keeps its part of the budget for as long as anything refers to it.
struct Budgeted {
    bytes: Vec<u8>,
    permit: Option<SemaphorePermit<'static>>,
}

impl AsRef<[u8]> for Budgeted {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Budgeted {
    /// `expected` is the most that the whole body will have. That much of the budget is taken in one go, so
    /// that bodies which are half read cannot block each other.
    async fn append(&mut self, chunk: &[u8], expected: usize) -> Reply<()> {
        let size = self.bytes.len() + chunk.len();
        if size > limits::BODY_BYTES || expected > limits::BODY_BYTES {
            return Err(too_large());
        }
        if size > SMALL_BYTES && self.permit.is_none() {
            let Ok(Ok(permit)) = timeout(BUDGET_TIMEOUT, BUDGET.acquire_many(expected as u32)).await else {
                let detail = "oncue has as many large bodies in hand as it has room for. Try again";
                return Err(Problem::new(StatusCode::SERVICE_UNAVAILABLE, "UNAVAILABLE", detail));
            };
            self.permit = Some(permit);
            self.bytes.reserve_exact(expected - self.bytes.len());
        }
        self.bytes.extend_from_slice(chunk);
        Ok(())
    }
}

fn too_large() -> Problem {
    Error::TooLarge("the body is over the limit of 4 MiB".into()).into()
}

pub async fn read_body(body: Body) -> Reply<Bytes> {
    timeout(BODY_TIMEOUT, read_chunks(body)).await.unwrap_or_else(|_| {
        let detail = "the body took longer than the limit of 30 seconds";
        Err(Problem::new(StatusCode::REQUEST_TIMEOUT, "TIMEOUT", detail))
    })
}

async fn read_chunks(body: Body) -> Reply<Bytes> {
    let size_hint = body.size_hint();
    let announced = usize::try_from(size_hint.lower()).unwrap_or(usize::MAX);
    if announced > DRAINED_BYTES {
        return Err(too_large());
    }
    let expected = if size_hint.exact().is_some() { announced } else { limits::BODY_BYTES };
    let mut chunks = body.into_data_stream();
    // Once this is an error, the remaining chunks are read and dropped.
    let mut kept = Ok(Budgeted { bytes: Vec::with_capacity(announced.min(SMALL_BYTES)), permit: None });
    let mut size = 0;
    while let Some(chunk) = chunks.next().await {
        if size > DRAINED_BYTES {
            break;
        }
        let chunk = chunk.map_err(Problem::unreadable)?;
        size += chunk.len();
        if let Ok(body) = &mut kept
            && let Err(refusal) = body.append(&chunk, expected).await
        {
            kept = Err(refusal);
        }
    }
    kept.map(Bytes::from_owner)
}
