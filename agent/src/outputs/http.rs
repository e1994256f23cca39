//! Serves the last snapshot. No request reads the kernel or waits for the sampler.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::State,
    http::{
        HeaderMap, HeaderValue, StatusCode, Uri,
        header::{CACHE_CONTROL, CONTENT_TYPE, REFRESH, X_CONTENT_TYPE_OPTIONS},
    },
    response::IntoResponse,
    routing::get,
};
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{net::TcpListener, sync::watch, task::AbortHandle};

use super::{download::Downloads, metrics};
use crate::{
    runtime::clock::monotonic,
    sample::units::Uptime,
    snapshot::{STALE, Snapshot, Status, status::Listing},
    views::{
        page::{self, Mode},
        text,
    },
    wording::printable_json,
};

/// Past this many, the oldest connection is closed. So idle clients can neither
/// lock a scrape out nor take the descriptors that sampling needs.
const MOST_CONNECTIONS: usize = 64;
const LARGEST_HEAD_BYTES: usize = 16 * 1024;

/// Longer than any scrape interval in common use, so that connections are reused.
const IDLE_TIMEOUT: Duration = Duration::from_secs(150);

pub type Latest = watch::Receiver<Arc<Snapshot>>;

pub async fn serve(listener: TcpListener, latest: Latest, downloads: Downloads) {
    let router = Router::new()
        .route("/", get(serve_page))
        .route("/status.txt", get(serve_text))
        .route("/metrics", get(serve_metrics))
        .route("/status", get(serve_status))
        .route("/healthz", get(serve_health))
        .route("/recording", get(move || downloads.clone().serve()))
        .fallback((
            StatusCode::NOT_FOUND,
            "Foreshock serves /, /status, /status.txt, /metrics, /recording and /healthz.\n",
        ))
        .with_state(latest);
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT)
        .max_buf_size(LARGEST_HEAD_BYTES);

    let mut open = VecDeque::<AbortHandle>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // The kernel is short of memory or descriptors, which may well pass.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        open.retain(|connection| !connection.is_finished());
        if open.len() >= MOST_CONNECTIONS {
            open.pop_front().inspect(|oldest| oldest.abort());
        }
        let connection =
            http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router.clone()));
        open.push_back(tokio::spawn(connection).abort_handle());
        // In a flood of connections, each still gets its turn before it is the oldest.
        tokio::task::yield_now().await;
    }
}

fn last_snapshot(latest: &Latest) -> (Arc<Snapshot>, Duration) {
    let snapshot = latest.borrow().clone();
    let age = Uptime::from(monotonic()).since(snapshot.node.at);
    (snapshot, age)
}

async fn serve_metrics(State(latest): State<Latest>) -> impl IntoResponse {
    let (snapshot, age) = last_snapshot(&latest);
    ([(CONTENT_TYPE, metrics::CONTENT_TYPE)], metrics::render(snapshot, age))
}

/// Whether the query has `name`, with a value or without.
fn asks_for(uri: &Uri, name: &str) -> bool {
    uri.query().unwrap_or_default().split('&').any(|pair| pair.split('=').next() == Some(name))
}

/// No cache may pass an old verdict off as new, and no browser take a name for markup.
fn headers(content_type: &'static str) -> HeaderMap {
    [(CONTENT_TYPE, content_type), (CACHE_CONTROL, "no-store"), (X_CONTENT_TYPE_OPTIONS, "nosniff")]
        .into_iter()
        .map(|(name, value)| (name, HeaderValue::from_static(value)))
        .collect()
}

async fn serve_status(State(latest): State<Latest>, uri: Uri) -> impl IntoResponse {
    let (snapshot, age) = last_snapshot(&latest);
    let listing = if asks_for(&uri, "all") { Listing::All } else { Listing::Usual };
    let status = Status::of(&snapshot, age, listing);
    let json = match listing {
        Listing::Usual => serde_json::to_string_pretty(&status),
        _ => serde_json::to_string(&status),
    };
    (headers("application/json"), printable_json(&json.expect("all keys are strings")) + "\n")
}

async fn serve_text(State(latest): State<Latest>) -> impl IntoResponse {
    let (snapshot, age) = last_snapshot(&latest);
    let screen = text::render(&Status::of(&snapshot, age, Listing::Notable), 80);
    (headers("text/plain; charset=utf-8"), text::plain(&screen))
}

/// It reloads only on request: once the node is dead, a reload would wipe the last page.
async fn serve_page(State(latest): State<Latest>, uri: Uri) -> impl IntoResponse {
    let (snapshot, age) = last_snapshot(&latest);
    let mut headers = headers("text/html; charset=utf-8");
    headers.extend(asks_for(&uri, "refresh").then_some((REFRESH, HeaderValue::from(5))));
    page::render(&snapshot, &Mode::Live { age }).map(|page| (headers, page)).map_err(failure)
}

fn failure(error: impl std::fmt::Display) -> (StatusCode, String) {
    (StatusCode::INTERNAL_SERVER_ERROR, format!("{error}; /status has the figures\n"))
}

async fn serve_health(State(latest): State<Latest>) -> impl IntoResponse {
    match last_snapshot(&latest) {
        (_, age) if age < STALE => (StatusCode::OK, "ok\n".to_owned()),
        (_, age) => (
            StatusCode::SERVICE_UNAVAILABLE,
            format!("the last sample is {} s old\n", age.as_secs()),
        ),
    }
}
