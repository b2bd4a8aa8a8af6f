//! The local HTTP server. axum's own loop limits neither the connections nor the time that a request's headers take.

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
const IDLE_ENOUGH: Duration = Duration::from_millis(500);

/// Since when nothing has been written to a connection. `None` while it has a request in hand.
type IdleSince = Arc<Mutex<Option<Instant>>>;

/// It counts towards the limit for as long as it is open, also once it has become a WebSocket.
struct Counted {
    stream: TcpStream,
    idle_since: IdleSince,
    _place: OwnedSemaphorePermit,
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

struct Connections {
    tasks: JoinSet<()>,
    by_task: HashMap<tokio::task::Id, (AbortHandle, IdleSince)>,
    places: Arc<Semaphore>,
}

impl Connections {
    /// A place for one more. If there is none, the connection that has been idle longest makes way.
    async fn place(&mut self) -> OwnedSemaphorePermit {
        loop {
            while let Some(ended) = self.tasks.try_join_next_with_id() {
                self.by_task.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
            }
            if let Ok(place) = self.places.clone().try_acquire_owned() {
                return place;
            }
            let idle = self.by_task.iter().filter_map(|(id, (_, since))| Some(((*since.lock())?, *id)));
            let longest =
                idle.min_by_key(|(since, _)| *since).filter(|(since, _)| since.elapsed() >= IDLE_ENOUGH);
            if let Some((task, _)) = longest.and_then(|(_, id)| self.by_task.remove(&id)) {
                task.abort();
            }
            if let Ok(Ok(place)) =
                tokio::time::timeout(IDLE_ENOUGH / 5, self.places.clone().acquire_owned()).await
            {
                return place;
            }
        }
    }
}

/// Serves up to `most` connections at a time until `stopping` turns true, and then finishes the requests in hand.
pub async fn serve(
    mut listener: TcpListener,
    router: Router,
    most: usize,
    mut stopping: watch::Receiver<bool>,
) {
    let mut connections = Connections {
        tasks: JoinSet::new(),
        by_task: HashMap::new(),
        places: Arc::new(Semaphore::new(most)),
    };
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_buf_size(BUFFER_BYTES);
    loop {
        let accept = async {
            let (stream, _) = Listener::accept(&mut listener).await;
            (stream, connections.place().await)
        };
        let (stream, place) = tokio::select! {
            accepted = accept => accepted,
            _ = stopping.wait_for(|stop| *stop) => break,
        };
        stream.set_nodelay(true).ok();
        let idle_since = IdleSince::new(Mutex::new(Some(Instant::now())));
        let stream = Counted { stream, idle_since: idle_since.clone(), _place: place };
        let routes = TowerToHyperService::new(router.clone());
        let noted = idle_since.clone();
        let service = service_fn(move |request| {
            *noted.lock() = None;
            let reply = routes.call(request);
            let noted = noted.clone();
            async move {
                let reply = reply.await;
                *noted.lock() = Some(Instant::now());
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
        connections.by_task.insert(task.id(), (task, idle_since));
    }
    drop(listener);
    while connections.tasks.join_next().await.is_some() {}
}
