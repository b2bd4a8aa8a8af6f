//! The local HTTP server.
//!
//! It has its own accept loop, as axum's loop limits neither the connections nor the time that a request's
//! headers take.

use std::collections::HashMap;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::task::{AbortHandle, JoinSet};

/// Also how long an idle connection is kept.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
/// A connection's buffer, and so the most that a request's headers may have.
const BUFFER_BYTES: usize = 128 * 1024;
/// A connection that has been quiet for less may be about to send a request, or still be reading a reply.
const MIN_IDLE: Duration = Duration::from_millis(500);

/// Since when nothing has been written to a connection. `None` while it has a request in flight.
type IdleSince = Arc<Mutex<Option<Instant>>>;

/// A stream that counts towards the limit for as long as it is open, also once it has become a WebSocket.
struct Counted {
    stream: TcpStream,
    idle_since: IdleSince,
    _permit: OwnedSemaphorePermit,
}

impl AsyncRead for Counted {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}

impl AsyncWrite for Counted {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        if let Some(since) = &mut *self.idle_since.lock() {
            *since = Instant::now();
        }
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

struct Connection {
    task: AbortHandle,
    idle_since: IdleSince,
}

struct Connections {
    tasks: JoinSet<()>,
    by_task: HashMap<tokio::task::Id, Connection>,
    permits: Arc<Semaphore>,
}

impl Connections {
    /// A permit for one more connection. If there is none, the connection that has been idle longest is
    /// closed.
    async fn acquire(&mut self) -> OwnedSemaphorePermit {
        loop {
            while let Some(ended) = self.tasks.try_join_next_with_id() {
                self.by_task.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
            }
            if let Ok(permit) = self.permits.clone().try_acquire_owned() {
                return permit;
            }
            self.close_longest_idle();
            let acquire = self.permits.clone().acquire_owned();
            if let Ok(Ok(permit)) = tokio::time::timeout(MIN_IDLE / 5, acquire).await {
                return permit;
            }
        }
    }

    fn close_longest_idle(&mut self) {
        let idle = self.by_task.iter().filter_map(|(id, connection)| {
            let since = (*connection.idle_since.lock())?;
            Some((since, *id))
        });
        let longest = idle.min_by_key(|(since, _)| *since);
        if let Some((since, id)) = longest
            && since.elapsed() >= MIN_IDLE
            && let Some(connection) = self.by_task.remove(&id)
        {
            connection.task.abort();
        }
    }
}

/// Serves until `stopping` turns true, and then finishes the requests in flight.
pub async fn serve(
    mut listener: TcpListener,
    router: Router,
    max_connections: usize,
    mut stopping: watch::Receiver<bool>,
) {
    let mut connections = Connections {
        tasks: JoinSet::new(),
        by_task: HashMap::new(),
        permits: Arc::new(Semaphore::new(max_connections)),
    };
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_buf_size(BUFFER_BYTES);
    loop {
        let accept = async {
            let (stream, _) = Listener::accept(&mut listener).await;
            (stream, connections.acquire().await)
        };
        let (stream, permit) = tokio::select! {
            accepted = accept => accepted,
            _ = stopping.wait_for(|stop| *stop) => break,
        };
        stream.set_nodelay(true).ok();
        let idle_since = IdleSince::new(Mutex::new(Some(Instant::now())));
        let stream = Counted { stream, idle_since: idle_since.clone(), _permit: permit };
        let routes = TowerToHyperService::new(router.clone());
        let idle_clock = idle_since.clone();
        let service = service_fn(move |request| {
            *idle_clock.lock() = None;
            let reply = routes.call(request);
            let idle_clock = idle_clock.clone();
            async move {
                let reply = reply.await;
                *idle_clock.lock() = Some(Instant::now());
                reply
            }
        });
        let mut connection =
            Box::pin(builder.serve_connection(TokioIo::new(stream), service).with_upgrades());
        let mut stopping = stopping.clone();
        let task = connections.tasks.spawn(async move {
            tokio::select! {
                _ = &mut connection => return,
                _ = stopping.wait_for(|stop| *stop) => connection.as_mut().graceful_shutdown(),
            }
            connection.await.ok();
        });
        connections.by_task.insert(task.id(), Connection { task, idle_since });
    }
    drop(listener);
    while connections.tasks.join_next().await.is_some() {}
}
