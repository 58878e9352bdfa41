//! Sheds requests once those under way on a port hold too much memory.

use std::sync::Arc;

use axum::{
    Json,
    body::Body,
    extract::{Request, State},
    http::{HeaderValue, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use http_body_util::BodyExt;
use hyper::body::Body as _;
use kube::core::Status;
use tokio::{
    sync::Semaphore,
    time::{Duration, timeout},
};

use crate::tls::Caller;

const MAX_BYTES: usize = 32 << 20;
/// What a request costs besides its body.
const BASE_BYTES: u32 = 2 << 10;
/// Above the limit of every route, each of which words its own refusal.
const MOST_READ: usize = 8 << 20;
/// Or a stalled sender would keep its share for ever.
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
pub const BUSY: &str = "too many requests are under way, with 32 MiB between them: try again shortly";

/// Callers without a certificate cannot use up the share of those with one.
pub struct Budget {
    known: Semaphore,
    anonymous: Semaphore,
}

impl Default for Budget {
    fn default() -> Self {
        Self { known: Semaphore::new(MAX_BYTES), anonymous: Semaphore::new(MAX_BYTES) }
    }
}

/// A request holds its share until its answer begins. One without a body, such as a probe, needs none.
pub async fn shed(State(budget): State<Arc<Budget>>, request: Request, next: Next) -> Response {
    if request.body().is_end_stream() {
        return next.run(request).await;
    }
    let budget = if request.extensions().get::<Caller>().is_some() { &budget.known } else { &budget.anonymous };
    let (head, mut body) = request.into_parts();
    let is_grpc =
        head.headers.get(header::CONTENT_TYPE).is_some_and(|kind| kind.as_bytes().starts_with(b"application/grpc"));
    let mut bytes = Vec::new();
    let read = async {
        let mut share = budget.try_acquire_many(BASE_BYTES).map_err(|_| BUSY)?;
        while bytes.len() < MOST_READ
            && !body.is_end_stream()
            && let Some(frame) = body.frame().await
        {
            let data = frame.map_err(|_| "the request was cut short")?.into_data().unwrap_or_default();
            share.merge(budget.try_acquire_many(data.len() as u32).map_err(|_| BUSY)?);
            bytes.extend_from_slice(&data);
        }
        Ok(share)
    };
    match timeout(BODY_TIMEOUT, read).await.unwrap_or(Err("the request took too long to arrive")) {
        Ok(_share) => next.run(Request::from_parts(head, Body::from(bytes))).await,
        Err(reason) if is_grpc => tonic::Status::unavailable(reason).into_http(),
        Err(reason) => {
            let (code, body) =
                stadion_api::field::status_reply(&Status::failure(reason, "ServiceUnavailable").with_code(503));
            (code, [(header::RETRY_AFTER, HeaderValue::from(1))], Json(body)).into_response()
        }
    }
}
