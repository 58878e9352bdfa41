//! The ways in which a call to the API server fails.

use std::time::Duration;

use http::StatusCode;
use kube::core::{Status, request};
use stadion_api::backoff::Backoff;

use crate::errors::error_chain;

/// A longer `Retry-After` is cut to this, so that one wrong header cannot stop a process for good.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(120);

/// A failed call, classed by what the caller may conclude from it.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ApiClientError {
    /// The call was refused with a 4xx status, so nothing changed.
    #[error("{}", .0.message)]
    Refused(Box<Status>),
    /// The call timed out, lost its connection, or got a 5xx status or an unreadable reply. If it
    /// was a write, it may or may not have been stored.
    #[error("{0}")]
    Uncertain(String),
}

impl ApiClientError {
    /// Returns the HTTP status of a refusal.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused(status) => Some(status.code),
            Self::Uncertain(_) => None,
        }
    }

    /// Whether the object does not exist.
    pub fn is_not_found(&self) -> bool {
        self.has_status(StatusCode::NOT_FOUND)
    }

    /// Whether the object has changed since it was read or, on creation, already exists.
    pub fn is_conflict(&self) -> bool {
        self.has_status(StatusCode::CONFLICT)
    }

    /// Whether sending the same request again cannot help.
    pub fn is_permanent(&self) -> bool {
        self.has_status(StatusCode::BAD_REQUEST)
            || self.has_status(StatusCode::FORBIDDEN)
            || self.has_status(StatusCode::PAYLOAD_TOO_LARGE)
            || self.has_status(StatusCode::UNPROCESSABLE_ENTITY)
    }

    /// Whether the API server is overloaded and has asked for fewer calls.
    pub(super) fn is_throttled(&self) -> bool {
        self.has_status(StatusCode::TOO_MANY_REQUESTS)
    }

    /// Whether the call was refused with this very status.
    pub fn has_status(&self, status: StatusCode) -> bool {
        self.code() == Some(status.as_u16())
    }

    /// Returns how long the API server asked this caller to wait before it tries again.
    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Refused(status) => retry_after(status),
            Self::Uncertain(_) => None,
        }
    }

    /// Counts this failure in `backoff`, and returns how long to wait before the next attempt: the
    /// back-off's next delay, plus any wait that `Retry-After` asked for.
    pub fn retry_delay(&self, backoff: &mut Backoff) -> Duration {
        self.retry_after().unwrap_or_default() + backoff.next_delay()
    }
}

impl From<kube::Error> for ApiClientError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) if status.code < 500 => Self::Refused(status),
            kube::Error::Api(status) => Self::Uncertain(status.message),
            // Only the last causes of this say what went wrong, such as a proxy or a certificate.
            kube::Error::Service(cause) => Self::Uncertain(format!(
                "no answer from the API server: {}",
                error_chain(&*cause)
            )),
            other => Self::Uncertain(format!("no answer from the API server: {other}")),
        }
    }
}

/// A request that could not be built was never sent, so it counts as refused.
impl From<request::Error> for ApiClientError {
    fn from(error: request::Error) -> Self {
        let status =
            Status::failure(&error.to_string(), "").with_code(StatusCode::BAD_REQUEST.as_u16());
        Self::Refused(status.boxed())
    }
}

/// Returns the wait that an overloaded or unavailable API server asks for in `status`.
pub(super) fn retry_after(status: &Status) -> Option<Duration> {
    let seconds = status.details.as_ref()?.retry_after_seconds;
    let is_busy = status.code == StatusCode::TOO_MANY_REQUESTS
        || status.code == StatusCode::SERVICE_UNAVAILABLE;
    if !is_busy || seconds == 0 {
        return None;
    }
    Some(Duration::from_secs(seconds.into()).min(MAX_RETRY_AFTER))
}
