//! What lies between each process and the API server.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{Router, body::Body, response::Response};
use futures::StreamExt;
use http::{Method, Request};
use kube::{Client, client};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{Instant, sleep, sleep_until};
use tower::{BoxError, ServiceExt};

#[derive(Clone)]
pub struct Network {
    api: Router,
    is_stormy: Arc<AtomicBool>,
}

/// One process's way to the API server.
#[derive(Clone)]
pub struct Wire {
    network: Network,
    frozen_until: Arc<Mutex<Instant>>,
}

#[derive(PartialEq)]
enum Fate {
    Served,
    Lost,
    Throttled,
    ReplyLost,
    /// The caller is told of a timeout, and the write lands later.
    LandsLate,
    /// Another writer gets to the object first.
    Overtaken,
}

pub fn milliseconds(range: std::ops::Range<u64>) -> Duration {
    Duration::from_millis(fastrand::u64(range))
}

impl Network {
    pub fn new(api: Router) -> Self {
        Self { api, is_stormy: Arc::default() }
    }

    pub fn set_stormy(&self, is_stormy: bool) {
        self.is_stormy.store(is_stormy, Relaxed);
    }

    pub fn wire(&self) -> Wire {
        Wire { network: self.clone(), frozen_until: Arc::new(Mutex::new(Instant::now())) }
    }
}

impl Wire {
    pub fn client(&self) -> Client {
        let wire = self.clone();
        Client::new(tower::service_fn(move |request| wire.clone().carry(request)), "default")
    }

    /// Holds all traffic, both ways. What was sent before arrives afterwards.
    pub fn freeze(&self, time: Duration) {
        *self.frozen_until.lock() = Instant::now() + time;
    }

    fn strikes(&self, percent: u8) -> bool {
        self.network.is_stormy.load(Relaxed) && fastrand::u8(..100) < percent
    }

    async fn travel(&self) {
        sleep(milliseconds(if self.strikes(4) { 50..2000 } else { 1..5 })).await;
        let thaw = *self.frozen_until.lock();
        sleep_until(thaw).await;
    }

    async fn carry(self, request: Request<client::Body>) -> Result<Response, BoxError> {
        let uri = request.uri().to_string();
        // Nothing depends on Events.
        if uri.contains("/events") {
            return Ok(Response::new("{}".into()));
        }
        let is_watch = uri.contains("watch=true");
        if is_watch && self.strikes(30) {
            let expired = json!({"status": "Failure", "code": 410, "reason": "Expired", "message": "too old"});
            return Ok(Response::new(format!("{}\n", json!({"type": "ERROR", "object": expired})).into()));
        }
        let faults = [Fate::Lost, Fate::Throttled, Fate::ReplyLost, Fate::ReplyLost, Fate::LandsLate, Fate::Overtaken];
        let fate = fastrand::choice(faults).filter(|_| self.strikes(18)).unwrap_or(Fate::Served);
        if matches!(fate, Fate::Lost | Fate::Throttled) {
            self.travel().await;
            return if fate == Fate::Lost { Err("connection refused".into()) } else { Ok(refusal(429)) };
        }

        // A task of its own, as a request outlives the process that sent it.
        let (wire, is_late, is_overtaken) = (self.clone(), fate == Fate::LandsLate, fate == Fate::Overtaken);
        let served = tokio::spawn(async move {
            wire.travel().await;
            sleep(milliseconds(if is_late { 0..500 } else { 0..1 })).await;
            if is_overtaken && request.method() == Method::PATCH {
                touch(&wire.network.api, request.uri().path()).await;
            }
            wire.network.api.oneshot(request).await.unwrap()
        });
        if is_late {
            return Ok(refusal(504));
        }
        let response = served.await?;
        self.travel().await;
        match fate {
            Fate::ReplyLost => Err("connection reset".into()),
            _ if is_watch => Ok(response.map(|body| self.relay(body))),
            _ => Ok(response),
        }
    }

    /// A watch lags, and now and then ends.
    fn relay(self, body: Body) -> Body {
        let state = (self, body.into_data_stream());
        Body::from_stream(futures::stream::unfold(state, async |(wire, mut chunks)| {
            let chunk = chunks.next().await.filter(|_| !wire.strikes(3))?;
            wire.travel().await;
            Some((chunk, (wire, chunks)))
        }))
    }
}

fn refusal(code: u16) -> Response {
    let status = json!({"kind": "Status", "status": "Failure", "code": code, "reason": "", "message": "a fault"});
    Response::builder().status(code).body(status.to_string().into()).unwrap()
}

async fn touch(api: &Router, path: &str) {
    let patch = json!({"metadata": {"annotations": {"touched": fastrand::u32(..).to_string()}}});
    let request =
        Request::patch(path.trim_end_matches("/status")).header("content-type", "application/merge-patch+json");
    api.clone().oneshot(request.body(patch.to_string()).unwrap()).await.unwrap();
}
