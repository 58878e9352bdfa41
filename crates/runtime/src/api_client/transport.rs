//! One HTTP exchange with the API server: its deadline, its failure status, and `Retry-After`.

use std::{fmt::Display, sync::Arc, time::Duration};

use http::{Request, StatusCode, header::RETRY_AFTER, response::Parts};
use http_body_util::BodyExt;
use kube::{
    Client,
    client::Body,
    core::{Status, response::StatusDetails},
};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::time::{Instant, sleep, timeout};

use super::error::{ApiClientError, retry_after};

/// How long one call may take, including any wait that `Retry-After` imposes on it.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(30);

/// A call that `Retry-After` would delay for longer than this is refused unsent, because too little
/// of [`CALL_TIMEOUT`] would be left for it.
const MAX_THROTTLE_WAIT: Duration = Duration::from_secs(15);

/// Each `Retry-After` is lengthened by a random share of itself up to this, so that processes which
/// were refused together do not come back together.
const MAX_THROTTLE_JITTER: f64 = 0.25;

/// Limits a call to [`CALL_TIMEOUT`]. Use it for calls made directly on a `kube::Client`.
pub async fn with_deadline<T, E: Into<ApiClientError>>(
    call: impl Future<Output = Result<T, E>>,
) -> Result<T, ApiClientError> {
    match timeout(CALL_TIMEOUT, call).await {
        Ok(reply) => reply.map_err(Into::into),
        Err(_elapsed) => Err(ApiClientError::Uncertain(format!(
            "no answer from the API server in {CALL_TIMEOUT:?}"
        ))),
    }
}

/// Sends requests, but none while a `Retry-After` that it or a clone has received is in force.
#[derive(Clone)]
pub(super) struct Transport {
    client: Client,
    /// When the longest `Retry-After` so far runs out.
    throttled_until: Arc<Mutex<Option<Instant>>>,
}

impl Transport {
    pub fn new(client: &Client) -> Self {
        Self {
            client: client.clone(),
            throttled_until: Arc::default(),
        }
    }

    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Returns the body of a successful reply, still unread. The caller sets the deadline.
    pub async fn send(&self, request: Request<Vec<u8>>) -> Result<Body, ApiClientError> {
        self.wait_while_throttled().await?;

        let response = self.client.send(request.map(Body::from)).await?;
        let (head, body) = response.into_parts();
        if !head.status.is_client_error() && !head.status.is_server_error() {
            return Ok(body);
        }

        let status = failure_status(&head, &read_to_end(body).await?);
        if let Some(wait) = retry_after(&status) {
            self.throttle_for(wait);
        }
        Err(kube::Error::Api(status.boxed()).into())
    }

    fn throttle_for(&self, wait: Duration) {
        let jitter = fastrand::f64() * MAX_THROTTLE_JITTER;
        let until = Instant::now() + wait.mul_f64(1.0 + jitter);

        let mut throttled_until = self.throttled_until.lock();
        *throttled_until = (*throttled_until).max(Some(until));
    }

    /// Waits for at most [`MAX_THROTTLE_WAIT`]. If that is not enough, fails with a 429 of its own
    /// that asks for the remaining time.
    async fn wait_while_throttled(&self) -> Result<(), ApiClientError> {
        let Some(until) = *self.throttled_until.lock() else {
            return Ok(());
        };

        let wait = until.saturating_duration_since(Instant::now());
        if !wait.is_zero() {
            sleep(wait.min(MAX_THROTTLE_WAIT)).await;
        }

        let remaining = wait.saturating_sub(MAX_THROTTLE_WAIT);
        if remaining.is_zero() {
            return Ok(());
        }

        let seconds = remaining.as_secs_f64().ceil() as u32;
        let message =
            format!("the API server is overloaded, and asked for no calls in the next {seconds} s");
        let mut status = Status::failure(&message, "TooManyRequests")
            .with_code(StatusCode::TOO_MANY_REQUESTS.as_u16());
        set_retry_after(&mut status, seconds);
        Err(ApiClientError::Refused(status.boxed()))
    }
}

/// Turns a failed reply into a `Status` that carries its code and its `Retry-After` header.
///
/// The body may be plain text: kube-apiserver's own 429 is, and so are the errors of proxies.
pub(crate) fn failure_status(head: &Parts, body: &[u8]) -> Status {
    let code = head.status.as_u16();
    let mut status = match serde_json::from_slice::<Status>(body) {
        Ok(status) if status.code != 0 => status,
        Ok(status) => status.with_code(code),
        Err(_) => Status::failure(String::from_utf8_lossy(body).trim(), "").with_code(code),
    };

    if let Some(header) = head.headers.get(RETRY_AFTER)
        && let Ok(text) = header.to_str()
        && let Ok(seconds) = text.parse()
    {
        set_retry_after(&mut status, seconds);
    }
    status
}

fn set_retry_after(status: &mut Status, seconds: u32) {
    let details = status.details.get_or_insert_with(|| StatusDetails {
        name: String::new(),
        group: String::new(),
        kind: String::new(),
        uid: String::new(),
        causes: Vec::new(),
        retry_after_seconds: 0,
    });
    details.retry_after_seconds = seconds;
}

/// Appends the next frame of `body` to `buffer`. Returns `false` at the body's end.
pub(super) async fn read_frame(
    body: &mut Body,
    buffer: &mut Vec<u8>,
) -> Result<bool, ApiClientError> {
    let Some(frame) = body.frame().await else {
        return Ok(false);
    };
    if let Some(data) = frame?.data_ref() {
        buffer.extend_from_slice(data);
    }
    Ok(true)
}

pub(crate) async fn read_to_end(mut body: Body) -> Result<Vec<u8>, ApiClientError> {
    let mut bytes = Vec::new();
    while read_frame(&mut body, &mut bytes).await? {}
    Ok(bytes)
}

pub(crate) fn decode<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, ApiClientError> {
    let unreadable = |error: &dyn Display| {
        ApiClientError::Uncertain(format!("cannot read the API server's answer: {error}"))
    };
    // Checking all of the text at once is faster than checking each of its strings.
    let json = str::from_utf8(json).map_err(|error| unreadable(&error))?;
    serde_json::from_str(json).map_err(|error| unreadable(&error))
}
