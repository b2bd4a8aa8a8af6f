//! The console's files. They hold no data, so they need no token.

use axum::http::header;
use axum::response::IntoResponse;
use axum::routing::get;
use include_dir::{Dir, include_dir};
use oncue_engine::Error;

use crate::Routes;
use crate::problem::Reply;
use crate::request::Route;

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/console");

pub fn routes() -> Routes {
    // The page's relative URLs need the form without a slash.
    let slash = get(async || axum::response::Redirect::permanent("../console"));
    Routes::new().route("/console/", slash).route("/console", get(file)).route("/console/{file}", get(file))
}

fn content_type(file_name: &str) -> Option<&'static str> {
    match file_name.rsplit('.').next() {
        Some("html") => Some("text/html; charset=utf-8"),
        Some("css") => Some("text/css; charset=utf-8"),
        Some("js") => Some("text/javascript; charset=utf-8"),
        Some("svg") => Some("image/svg+xml"),
        _ => None,
    }
}

async fn file(route: Route) -> Reply {
    let name = match route.text("file") {
        "" => "index.html",
        name => name,
    };
    let missing = || Error::NotFound(format!("the console has no file `{name}`"));
    let content_type = content_type(name).ok_or_else(missing)?;
    let file = FILES.get_file(name).ok_or_else(missing)?;
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, "default-src 'self'; frame-ancestors 'none'; base-uri 'none'"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    Ok((headers, file.contents()).into_response())
}
