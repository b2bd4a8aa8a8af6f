//! A server on loopback that answers as a test tells it to, and remembers what it was asked.

use std::sync::Arc;

use axum::body::Bytes;
use axum::http::{HeaderMap, Method, Uri};
use axum::response::{IntoResponse, Response};
use parking_lot::Mutex;
use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Asked {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// How many requests to this path came before.
    pub number: usize,
}

impl Asked {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| std::str::from_utf8(value.as_bytes()).unwrap())
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }
}

pub struct Mock {
    /// `127.0.0.1:port`.
    pub host: String,
    asked: Arc<Mutex<Vec<Asked>>>,
}

impl Mock {
    /// The server gets its own thread, because a test blocks its thread while it runs a command.
    pub fn start(answer: impl Fn(&Asked) -> Response + Clone + Send + Sync + 'static) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let asked = Arc::<Mutex<Vec<Asked>>>::default();
        let mock = Self { host: listener.local_addr().unwrap().to_string(), asked: asked.clone() };
        let handle = async move |method, uri: Uri, headers, body| {
            let number = asked.lock().iter().filter(|earlier| earlier.uri.path() == uri.path()).count();
            let request = Asked { method, uri, headers, body, number };
            asked.lock().push(request.clone());
            tokio::task::spawn_blocking(move || answer(&request)).await.unwrap()
        };
        listener.set_nonblocking(true).unwrap();
        std::thread::spawn(move || {
            let router =
                axum::Router::new().fallback(handle).layer(axum::extract::DefaultBodyLimit::disable());
            let serve =
                async { axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), router).await };
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(serve)
        });
        mock
    }

    /// Answers every request with an empty 200.
    pub fn quiet() -> Self {
        Self::start(|_| ().into_response())
    }

    /// The requests whose path starts with `path`.
    pub fn asked(&self, path: &str) -> Vec<Asked> {
        self.asked.lock().iter().filter(|asked| asked.uri.path().starts_with(path)).cloned().collect()
    }
}
