//! What the gRPC and REST front ends share: one game's calls, and its view of its GameServer.

use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use jiff::Timestamp;
use parking_lot::Mutex;
use stadion_api::{
    game_server::GameServer,
    gates::Gates,
    proto::{sdk, sdk_beta as beta},
};
use stadion_planning::sdk::{CounterUpdate, Outbox, SdkError, Watchdog, Wish};
use tokio::sync::{Notify, broadcast};
use tokio_stream::wrappers::BroadcastStream;
use tonic::Status;

use crate::{Settings, message};

/// How far a watcher may fall behind before it skips to newer versions.
const WATCH_BACKLOG: usize = 64;

pub struct Session {
    pub outbox: Mutex<Outbox>,
    pub has_work: Notify,
    gates: Gates,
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
            versions: broadcast::Sender::new(WATCH_BACKLOG),
            watchdog: Mutex::default(),
            first_probe: Notify::new(),
        }
    }

    pub fn observe(&self, server: GameServer) {
        let mut outbox = self.outbox.lock();
        if outbox.observe(server) {
            // Having no watchers is no error.
            let _ = self.versions.send(message::game_server(outbox.stored()).into());
            self.has_work.notify_one();
        }
    }

    pub fn game_server(&self) -> sdk::GameServer {
        message::game_server(self.outbox.lock().stored())
    }

    /// The stored version at once, then every change.
    pub fn watch(&self) -> impl Stream<Item = sdk::GameServer> + Send + use<> {
        let outbox = self.outbox.lock();
        let later = BroadcastStream::new(self.versions.subscribe());
        let later = later.filter_map(|version| std::future::ready(version.ok().map(std::sync::Arc::unwrap_or_clone)));
        stream::iter([message::game_server(outbox.stored())]).chain(later)
    }

    pub fn request(&self, wish: Wish) {
        self.outbox.lock().request(wish, Timestamp::now());
        self.has_work.notify_one();
    }

    pub fn ping(&self) {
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

    fn call<T>(&self, call: impl FnOnce(&mut Outbox) -> Result<T, SdkError>) -> Result<T, Status> {
        let result = call(&mut self.outbox.lock()).map_err(|error| match error {
            SdkError::InvalidMetadata(message) => Status::invalid_argument(message),
            other => Status::unknown(other.to_string()),
        });
        self.has_work.notify_one();
        result
    }

    fn gated_call<T>(&self, call: impl FnOnce(&mut Outbox) -> Result<T, SdkError>) -> Result<T, Status> {
        if self.gates.counts_and_lists { self.call(call) } else { Err(Status::unknown("CountsAndLists not enabled")) }
    }

    pub fn set_label(&self, pair: sdk::KeyValue) -> Result<sdk::Empty, Status> {
        self.call(|outbox| outbox.set_label(&pair.key, pair.value)).map(|()| sdk::Empty {})
    }

    pub fn set_annotation(&self, pair: sdk::KeyValue) -> Result<sdk::Empty, Status> {
        self.call(|outbox| outbox.set_annotation(&pair.key, pair.value)).map(|()| sdk::Empty {})
    }

    pub fn counter(&self, name: String) -> Result<beta::Counter, Status> {
        self.gated_call(|outbox| outbox.counter(&name)).map(|counter| message::counter(name, counter))
    }

    pub fn update_counter(&self, request: beta::CounterUpdateRequest) -> Result<beta::Counter, Status> {
        let beta::CounterUpdateRequest { name, count, capacity, count_diff: difference } = request;
        let [count, capacity] = [count, capacity].map(|number| number.map(|number| number.value));
        self.gated_call(|outbox| outbox.update_counter(&name, CounterUpdate { capacity, count, difference }))
            .map(|counter| message::counter(name, counter))
    }

    pub fn list(&self, name: String) -> Result<beta::List, Status> {
        self.gated_call(|outbox| outbox.list(&name)).map(|list| message::list(name, list))
    }

    /// Changes the fields that `mask` names. An empty mask, which the Node.js SDK sends, means those that are set.
    pub fn update_list(&self, list: beta::List, mask: &[String]) -> Result<beta::List, Status> {
        if mask.iter().any(|path| !["name", "capacity", "values"].contains(&path.as_str())) {
            let message = format!("invalid argument. Field Mask Path(s): {mask:?} must be some of capacity and values");
            return Err(Status::unknown(message));
        }
        let names = |field: &str, is_set| mask.iter().any(|path| path == field) || (mask.is_empty() && is_set);
        let capacity = names("capacity", list.capacity != 0).then_some(list.capacity);
        let values = names("values", !list.values.is_empty()).then_some(&list.values[..]);
        let updated = self.gated_call(|outbox| outbox.update_list(&list.name, capacity, values))?;
        Ok(message::list(list.name, updated))
    }

    pub fn add_value(&self, name: String, value: String) -> Result<beta::List, Status> {
        self.gated_call(|outbox| outbox.add_value(&name, value)).map(|list| message::list(name, list))
    }

    pub fn remove_value(&self, name: String, value: String) -> Result<beta::List, Status> {
        self.gated_call(|outbox| outbox.remove_value(&name, value)).map(|list| message::list(name, list))
    }
}
