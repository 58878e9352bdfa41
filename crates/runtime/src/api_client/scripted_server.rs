//! For tests: an API server that answers each call as a script says, and records the calls.

use std::{convert::Infallible, future::pending, sync::Arc, time::Duration};

use futures::{StreamExt, stream, stream::BoxStream};
use http::{Request, Response, StatusCode, header::RETRY_AFTER};
use http_body_util::StreamBody;
use hyper::body::Frame;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Client, client::Body};
use parking_lot::Mutex;
use serde_json::Value;
use stadion_api::meta::Object;
use tokio::time::{Instant, sleep};

use super::{ApiClient, WatchEvent};
use crate::api_client::WatchFilter;

/// The body of a reply, one frame at a time.
type Frames = BoxStream<'static, String>;

#[derive(Clone)]
pub struct Call {
    /// The time since the server started.
    pub at: Duration,
    pub query: String,
}

impl Call {
    pub fn is_watch(&self) -> bool {
        self.query.contains("watch=true")
    }

    pub fn query_number(&self, name: &str) -> Option<u64> {
        self.query
            .split('&')
            .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('=')?.parse().ok())
    }
}

pub enum Reply {
    Json(Value),
    /// Sends the events, and ends after the time that the request names.
    FullWatch(Vec<Value>),
    /// Sends the events, and ends after a second.
    ShortWatch(Vec<Value>),
    /// Never sends anything.
    NoHeaders,
    /// Sends the headers, and then nothing.
    NoBody,
    /// A 429 with `Retry-After` and a body of plain text, as kube-apiserver sends it.
    Throttled {
        seconds: u32,
    },
    Unreachable,
}

impl Reply {
    async fn send(self, call: Call) -> Result<Response<Frames>, &'static str> {
        let body = match self {
            Self::Json(value) => single_frame(value.to_string()),
            Self::FullWatch(events) => {
                let seconds = call.query_number("timeoutSeconds").unwrap();
                watch_body(events, Duration::from_secs(seconds))
            }
            Self::ShortWatch(events) => watch_body(events, Duration::from_secs(1)),
            Self::NoHeaders => pending().await,
            Self::NoBody => stream::pending().boxed(),
            Self::Throttled { seconds } => return Ok(throttled(seconds)),
            Self::Unreachable => return Err("connection refused"),
        };
        Ok(Response::new(body))
    }
}

fn single_frame(text: String) -> Frames {
    stream::iter([text]).boxed()
}

fn watch_body(events: Vec<Value>, duration: Duration) -> Frames {
    // Each line is split in the middle, as a network may do.
    let halves = events.into_iter().flat_map(|event| {
        let mut line = format!("{event}\n");
        let second_half = line.split_off(line.len() / 2);
        [line, second_half]
    });
    let end = stream::once(sleep(duration)).map(|()| String::new());
    stream::iter(halves).chain(end).boxed()
}

fn throttled(seconds: u32) -> Response<Frames> {
    let text = "Too many requests, please try again later.\n";
    Response::builder()
        .status(StatusCode::TOO_MANY_REQUESTS)
        .header(RETRY_AFTER, seconds)
        .body(single_frame(text.into()))
        .unwrap()
}

pub struct ScriptedServer {
    pub api: ApiClient<ConfigMap>,
    calls: Arc<Mutex<Vec<Call>>>,
}

impl ScriptedServer {
    pub fn new(mut script: impl FnMut(&Call) -> Reply + Send + 'static) -> Self {
        let calls = Arc::<Mutex<Vec<Call>>>::default();
        let recorded = calls.clone();
        let start = Instant::now();

        let service = tower::service_fn(move |request: Request<Body>| {
            let call = Call {
                at: start.elapsed(),
                query: request.uri().query().unwrap_or_default().into(),
            };
            recorded.lock().push(call.clone());
            let reply = script(&call);
            async move {
                let response = reply.send(call).await?;
                Ok::<_, &str>(response.map(|frames| StreamBody::new(frames.map(data_frame))))
            }
        });
        Self {
            api: ApiClient::new(&Client::new(service, "ns")),
            calls,
        }
    }

    /// Watches for `duration`, and returns a summary of each event that names an object.
    pub async fn watch_for(&self, duration: Duration, filter: WatchFilter) -> Vec<String> {
        let events = self.api.watch("ns", filter).take_until(sleep(duration));
        events
            .filter_map(async |event| summary(event))
            .collect()
            .await
    }

    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().clone()
    }
}

fn data_frame(text: String) -> Result<Frame<hyper::body::Bytes>, Infallible> {
    Ok(Frame::data(text.into()))
}

fn summary(event: WatchEvent<ConfigMap>) -> Option<String> {
    match event {
        WatchEvent::Listed(object) => Some(format!("listed {}", object.revision())),
        WatchEvent::Changed(object) => Some(format!("changed {}", object.revision())),
        WatchEvent::Unreadable(key) => Some(format!("unreadable {}", key.name())),
        WatchEvent::Deleted { revision, .. } => Some(format!("deleted {revision}")),
        WatchEvent::ListStarted | WatchEvent::ListEnded { .. } => None,
    }
}
