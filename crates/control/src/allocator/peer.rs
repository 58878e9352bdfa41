//! One endpoint of another cluster, and whether it is worth calling.
//!
//! A task of its own connects and probes, so a request never waits on an endpoint that is known to be down.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use axum::http::Uri;
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Secret;
use rustls::pki_types::ServerName;
use stadion_api::{
    meta::{Key, Object},
    proto::allocation::{AllocationRequest, AllocationResponse, allocation_service_client::AllocationServiceClient},
    remote::Remote,
};
use tokio::{
    net::TcpStream,
    sync::{Notify, watch},
    time::{Instant, sleep, timeout},
};
use tokio_rustls::TlsConnector;
use tonic::{
    Code, Request, Status,
    transport::{Channel, Endpoint},
};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tower::BoxError;

use super::relay::was_never_sent;
use crate::{
    advisers::explain,
    certificates::{entry, identity},
    tls,
};

const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
const PROBE_PERIOD_UP: Duration = Duration::from_secs(10);
const PROBE_PERIOD_DOWN: Duration = Duration::from_millis(500);
/// An endpoint that passes probes and fails calls rests four times longer each time, from this.
const FIRST_REST: Duration = Duration::from_millis(100);
const LONGEST_REST: Duration = Duration::from_secs(30);
/// A caller who gives up sooner than this says nothing against the endpoint.
const FAIR_WAIT: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Target {
    /// `host:port`.
    pub address: String,
    pub secret: Option<Key>,
    pub server_ca: Vec<u8>,
}

#[derive(Clone)]
enum Standing {
    Unknown,
    Up(Channel),
    Down(String),
}

pub enum Failure {
    /// The request was not sent.
    Skipped(String),
    /// It was sent, and may have been acted on.
    NoAnswer(String),
    Answered(Status),
}

pub struct Peer {
    target: Target,
    standing: watch::Sender<Standing>,
    doubted: Notify,
    /// How often in a row it has been taken out for failing a call.
    strikes: AtomicU32,
}

impl Peer {
    pub fn new(target: Target) -> Self {
        Self {
            target,
            standing: watch::Sender::new(Standing::Unknown),
            doubted: Notify::new(),
            strikes: AtomicU32::new(0),
        }
    }

    pub async fn allocate(
        &self,
        request: &AllocationRequest,
        deadline: Instant,
    ) -> Result<AllocationResponse, Failure> {
        let mut standings = self.standing.subscribe();
        let known =
            tokio::time::timeout_at(deadline, standings.wait_for(|found| !matches!(found, Standing::Unknown))).await;
        let mut client = match known.ok().and_then(Result::ok).map(|found| found.clone()) {
            Some(Standing::Up(channel)) => AllocationServiceClient::new(channel),
            Some(Standing::Down(reason)) => return Err(Failure::Skipped(reason)),
            _ => return Err(Failure::Skipped("it is not connected yet".into())),
        };
        let mut call = Call { peer: self, started: Instant::now(), has_ended: false };
        let mut send = async || {
            let mut request = Request::new(request.clone());
            request.set_timeout(deadline.saturating_duration_since(Instant::now()));
            client.allocate(request).await
        };
        let outcome = match send().await {
            // As when one of its replicas has just said goodbye.
            Err(status) if was_never_sent(&status) => send().await,
            outcome => outcome,
        };
        let status = match outcome {
            Err(status) if !super::service::means_no_server(&status) && is_silence(&status) => status,
            answer => {
                call.has_ended = true;
                self.strikes.store(0, Ordering::Relaxed);
                return answer.map(tonic::Response::into_inner).map_err(Failure::Answered);
            }
        };
        let reason = if status.message().is_empty() { status.code().to_string() } else { status.message().into() };
        if !matches!(status.code(), Code::Cancelled | Code::DeadlineExceeded) {
            call.has_ended = true;
            self.take_out(&reason);
        }
        Err(if was_never_sent(&status) { Failure::Skipped(reason) } else { Failure::NoAnswer(reason) })
    }

    fn take_out(&self, reason: &str) {
        if self.set_down(reason) {
            self.strikes.fetch_add(1, Ordering::Relaxed);
            self.doubted.notify_one();
        }
    }

    /// Returns whether that is news.
    fn set_down(&self, reason: &str) -> bool {
        let is_news = !matches!(self.standing.send_replace(Standing::Down(reason.into())), Standing::Down(_));
        if is_news {
            tracing::warn!(endpoint = self.target.address, reason, "skipping a cluster's endpoint until it recovers");
        }
        is_news
    }

    /// Never returns.
    pub async fn keep_in_touch(self: Arc<Self>, secrets: Remote<Secret>) {
        let mut link = Link { secrets, secret: None, channel: None };
        loop {
            match timeout(PROBE_TIMEOUT, link.probe(&self.target)).await {
                Ok(Ok(channel)) => {
                    if let Standing::Down(_) = self.standing.send_replace(Standing::Up(channel)) {
                        tracing::info!(endpoint = self.target.address, "a cluster's endpoint has recovered");
                    }
                    let _ = timeout(PROBE_PERIOD_UP, self.doubted.notified()).await;
                    if matches!(*self.standing.borrow(), Standing::Down(_)) {
                        link.channel = None;
                        sleep((FIRST_REST * 4u32.pow(self.strikes.load(Ordering::Relaxed).min(5))).min(LONGEST_REST))
                            .await;
                    }
                }
                failure => {
                    let error = failure.ok().and_then(Result::err);
                    self.set_down(
                        &error.map_or_else(|| format!("no answer in {PROBE_TIMEOUT:?}"), |error| explain(&*error)),
                    );
                    link.channel = None;
                    sleep(PROBE_PERIOD_DOWN).await;
                }
            }
        }
    }
}

/// Notices a call that ran out of time, even if its caller has gone.
struct Call<'a> {
    peer: &'a Peer,
    started: Instant,
    has_ended: bool,
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        match self.started.elapsed() {
            _ if self.has_ended => {}
            waited if waited >= FAIR_WAIT => self.peer.take_out("it left a call unanswered"),
            _ => self.peer.doubted.notify_one(),
        }
    }
}

/// Whether the failure is the network's or the clock's, and no verdict of a working allocator.
fn is_silence(status: &Status) -> bool {
    std::error::Error::source(status).is_some()
        || matches!(status.code(), Code::Unavailable | Code::DeadlineExceeded | Code::Cancelled)
}

struct Link {
    secrets: Remote<Secret>,
    secret: Option<Secret>,
    channel: Option<Channel>,
}

impl Link {
    /// Reads the Secret each time, so that a new certificate is taken up.
    async fn probe(&mut self, target: &Target) -> Result<Channel, BoxError> {
        if let Some(key) = &target.secret {
            match timeout(PROBE_TIMEOUT / 2, self.secrets.get(key)).await {
                Ok(Ok(None)) => return Err(format!("the Secret {key} does not exist").into()),
                Ok(Ok(Some(secret))) if self.secret.as_ref().is_none_or(|old| old.revision() != secret.revision()) => {
                    (self.secret, self.channel) = (Some(secret), None);
                }
                Ok(Err(error)) if self.secret.is_none() => return Err(error.into()),
                Err(_) if self.secret.is_none() => return Err(format!("cannot read the Secret {key}").into()),
                // Our own API server being away is when other clusters are needed most.
                _ => {}
            }
        }
        let channel = match &self.channel {
            Some(channel) => channel.clone(),
            None => self.channel.insert(open(target, self.secret.as_ref())?).clone(),
        };
        match HealthClient::new(channel.clone()).check(HealthCheckRequest::default()).await {
            Err(status) if is_silence(&status) => {
                Err(std::error::Error::source(&status).map_or_else(|| status.message().into(), explain).into())
            }
            _ => Ok(channel),
        }
    }
}

fn open(target: &Target, secret: Option<&Secret>) -> Result<Channel, BoxError> {
    let from_secret = secret.map(|secret| entry(secret, "ca.crt")).unwrap_or_default();
    let trusted = [&target.server_ca, from_secret.as_bytes()].join(&b'\n');
    let trusted = Some(trusted.trim_ascii()).filter(|pem| !pem.is_empty());
    let mut config = tls::client_config(trusted, secret.map(|secret| identity(secret, "tls")).as_ref())?;
    config.alpn_protocols = vec![b"h2".to_vec()];

    let origin: Uri = format!("https://{}", target.address).parse()?;
    let name = ServerName::try_from(origin.host().unwrap_or_default().trim_matches(['[', ']']).to_owned())?;
    let (tls, address) = (TlsConnector::from(Arc::new(config)), target.address.clone());
    let dial = tower::service_fn(move |_: Uri| {
        let (tls, name, address) = (tls.clone(), name.clone(), address.clone());
        async move {
            let stream = TcpStream::connect(address).await?;
            stream.set_nodelay(true)?;
            tls.connect(name, stream).await.map(TokioIo::new)
        }
    });
    // The scheme only keeps tonic from adding TLS of its own.
    let endpoint = Endpoint::try_from(format!("http://{}", target.address))?.origin(origin);
    Ok(endpoint.connect_timeout(PROBE_TIMEOUT).connect_with_connector_lazy(dial))
}
