//! What the gRPC and REST front ends share: one game's calls, and its view of its GameServer.

use std::{collections::BTreeSet, time::Duration};

use futures::{Stream, StreamExt, stream};
use parking_lot::Mutex;
use stadion_api::{clock, game_server::GameServer, gates::Gates, meta::Object, proto::sdk};
use stadion_planning::sdk::{Outbox, SdkError, Watchdog, Wish};
use tokio::sync::{Notify, broadcast};
use tokio_stream::wrappers::BroadcastStream;
use tonic::Status;

use crate::{Settings, local, message};

/// How far a watcher may fall behind before it skips to newer versions.
const WATCH_BACKLOG: usize = 64;

pub struct Session {
    pub outbox: Mutex<Outbox>,
    pub has_work: Notify,
    pub gates: Gates,
    /// The calls so far, kept in local mode only.
    transcript: Option<Mutex<BTreeSet<&'static str>>>,
    versions: broadcast::Sender<std::sync::Arc<sdk::GameServer>>,
    watchdog: Mutex<Watchdog>,
    first_probe: Notify,
}

impl Session {
    pub fn new(server: GameServer, settings: &Settings) -> Self {
        let mut outbox = Outbox::new(server);
        outbox.max_list_capacity = settings.max_list_capacity;
        Self {
            outbox: Mutex::new(outbox),
            has_work: Notify::new(),
            gates: settings.gates,
            transcript: None,
            versions: broadcast::Sender::new(WATCH_BACKLOG),
            watchdog: Mutex::default(),
            first_probe: Notify::new(),
        }
    }

    pub fn local(server: GameServer, settings: &Settings) -> Self {
        Self { transcript: Some(Mutex::default()), ..Self::new(server, settings) }
    }

    /// For local mode, where there are no versions to compare.
    pub fn replace(&self, server: GameServer) {
        let mut outbox = self.outbox.lock();
        *outbox = Outbox::new(server);
        self.announce(&outbox);
    }

    fn announce(&self, outbox: &Outbox) {
        // Having no watchers is no error.
        let _ = self.versions.send(message::game_server(outbox.stored()).into());
        self.has_work.notify_one();
    }

    pub fn observe(&self, server: GameServer) {
        let mut outbox = self.outbox.lock();
        if outbox.observe(server) {
            self.announce(&outbox);
        }
    }

    pub fn game_server(&self) -> sdk::GameServer {
        self.note("gameserver", |_| true);
        message::game_server(self.outbox.lock().stored())
    }

    /// The stored version at once, then every change.
    pub fn watch(&self) -> impl Stream<Item = sdk::GameServer> + Send + use<> {
        self.note("watch", |_| true);
        let outbox = self.outbox.lock();
        let later = BroadcastStream::new(self.versions.subscribe());
        let later = later.filter_map(|version| std::future::ready(version.ok().map(std::sync::Arc::unwrap_or_clone)));
        stream::iter([message::game_server(outbox.stored())]).chain(later)
    }

    pub fn request(&self, wish: Wish) {
        let call = match wish {
            Wish::Ready => "ready",
            Wish::Reserve { .. } => "reserve",
            Wish::Allocate => "allocate",
            Wish::Shutdown => "shutdown",
            Wish::Unhealthy => "unhealthy",
        };
        self.note(call, |_| true);
        self.outbox.lock().request(wish, clock::now());
        self.after_call();
    }

    pub fn ping(&self) {
        self.note("health", |_| true);
        self.watchdog.lock().ping();
    }

    /// Answers the liveness probe. The first one starts the checking, which is how the initial delay takes effect.
    pub fn probe(&self) -> bool {
        self.first_probe.notify_one();
        !self.watchdog.lock().has_failed()
    }

    /// Never returns.
    pub async fn watch_health(&self) {
        let health = self.outbox.lock().stored().spec.health;
        if !health.disabled {
            self.first_probe.notified().await;
            while !self.watchdog.lock().has_failed() {
                tokio::time::sleep(Duration::from_secs(health.period_seconds.max(1) as u64)).await;
                self.watchdog.lock().end_period(health.failure_threshold);
            }
            tracing::warn!("the game sent no health ping for {} periods in a row", health.failure_threshold);
            self.request(Wish::Unhealthy);
        }
        std::future::pending().await
    }

    pub fn call<T>(&self, call: impl FnOnce(&mut Outbox) -> Result<T, SdkError>) -> Result<T, Status> {
        let result = call(&mut self.outbox.lock()).map_err(|error| match error {
            SdkError::InvalidMetadata(message) => Status::invalid_argument(message),
            other if self.transcript.is_some() => Status::unknown(local::error_text(&other)),
            other => Status::unknown(other.to_string()),
        });
        self.after_call();
        result
    }

    /// In local mode changes hold at once. Otherwise this wakes the writer.
    pub fn after_call(&self) {
        let mut outbox = self.outbox.lock();
        if self.transcript.is_some() && outbox.settle(clock::now()) {
            self.announce(&outbox);
        }
        self.has_work.notify_one();
    }

    /// In local mode, logs a call and, if it `counts`, records it.
    pub fn note(&self, call: &'static str, counts: impl FnOnce(&GameServer) -> bool) {
        if let Some(transcript) = &self.transcript {
            tracing::info!(call, "the game called");
            if counts(self.outbox.lock().stored()) {
                transcript.lock().insert(call);
            }
        }
    }

    pub fn transcript(&self) -> BTreeSet<&'static str> {
        self.transcript.as_ref().map(|transcript| transcript.lock().clone()).unwrap_or_default()
    }

    pub fn set_label(&self, pair: sdk::KeyValue) -> Result<sdk::Empty, Status> {
        // A conformance client shows that it read the server by sending parts of it back.
        self.note("setlabel", |server| pair.value == server.created().as_second().to_string());
        self.call(|outbox| outbox.set_label(&pair.key, pair.value)).map(|()| sdk::Empty {})
    }

    pub fn set_annotation(&self, pair: sdk::KeyValue) -> Result<sdk::Empty, Status> {
        self.note("setannotation", |server| pair.value == server.uid());
        self.call(|outbox| outbox.set_annotation(&pair.key, pair.value)).map(|()| sdk::Empty {})
    }
}
