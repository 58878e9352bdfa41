//! Keeps the session and the stored GameServer in step. It needs only `list`, `watch` and `patch`.

use std::{pin::pin, time::Duration};

use futures::StreamExt;
use jiff::Timestamp;
use kube::{Client, api::ListParams, runtime::watcher};
use stadion_api::{
    clock,
    events::Recorder,
    game_server::{GameServer, State},
    meta::{Key, Object},
    pace::Pace,
    patch,
    remote::{Remote, RemoteError, Seen},
};
use tokio::time::{Instant, sleep, sleep_until};

use crate::{Settings, session::Session};

/// Even changes of state are this far apart, so that a game in a tight loop cannot flood the API server.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(20);
/// After a burst of this many writes, they too keep to the write interval.
const BURST: u32 = 10;
const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// Longer and scattered as failures go on, as thousands of games may be waiting for one API server.
async fn back_off(failures: u32) {
    sleep((RETRY_PAUSE * failures.clamp(1, 8)).mul_f32(0.5 + fastrand::f32() / 2.0)).await;
}

pub struct Link {
    servers: Remote<GameServer>,
    events: Recorder,
    key: Key,
    by_name: String,
    write_interval: Duration,
}

impl Link {
    pub fn new(client: &Client, settings: &Settings) -> Self {
        Self {
            servers: Remote::new(client),
            events: Recorder::start(client, "gameserver-sidecar"),
            key: settings.server.clone(),
            by_name: format!("metadata.name={}", settings.server.name()),
            write_interval: settings.write_interval,
        }
    }

    async fn read(&self) -> Result<Option<GameServer>, RemoteError> {
        Ok(self.servers.list(self.key.namespace(), &ListParams::default().fields(&self.by_name)).await?.pop())
    }

    /// Tries until the GameServer can be read.
    pub async fn fetch(&self) -> GameServer {
        let mut failures = 0;
        loop {
            match self.read().await {
                Ok(Some(server)) => return server,
                _ if failures > 0 => {}
                Ok(None) => tracing::warn!("waiting for the GameServer {} to exist", self.key),
                Err(error) => tracing::warn!("waiting for the API server: {error}"),
            }
            failures += 1;
            back_off(failures).await;
        }
    }

    /// Never returns.
    pub async fn keep_in_step(&self, session: &Session) {
        tokio::join!(self.follow(session), self.write_when_due(session));
    }

    async fn follow(&self, session: &Session) {
        let mut changes =
            pin!(self.servers.watch(self.key.namespace(), watcher::Config::default().fields(&self.by_name)));
        while let Some(change) = changes.next().await {
            if let Seen::Listed(server) | Seen::Changed(server) = change {
                session.observe(server);
            }
        }
    }

    async fn write_when_due(&self, session: &Session) {
        let (mut next_routine_write, mut pace) = (Instant::now(), Pace::default());
        loop {
            let (state_due_at, is_empty) = {
                let outbox = session.outbox.lock();
                (outbox.state_due_at(), outbox.is_empty())
            };
            let until = |at: Timestamp| Duration::try_from(at.duration_since(clock::now())).unwrap_or_default();
            let urgent = state_due_at.and_then(|at| Instant::now().checked_add(until(at)));
            match urgent.into_iter().chain((!is_empty).then_some(next_routine_write)).min() {
                Some(due) if due <= Instant::now() => {
                    self.write_until_stored(session).await;
                    next_routine_write = Instant::now() + self.write_interval;
                    sleep(SHORTEST_INTERVAL).await;
                    while let Err(wait) = pace.take(self.write_interval, BURST) {
                        sleep(wait).await;
                    }
                }
                Some(due) => tokio::select! {
                    biased;
                    () = sleep_until(due) => {}
                    () = session.has_work.notified() => {}
                },
                None => session.has_work.notified().await,
            }
        }
    }

    pub async fn flush(&self, session: &Session) {
        while !session.outbox.lock().is_empty() {
            self.write_until_stored(session).await;
        }
    }

    async fn write_until_stored(&self, session: &Session) {
        let mut failures = 0;
        while let Err(error) = self.write(session).await {
            if error.is_conflict()
                && let Ok(Some(server)) = self.read().await
                && server.uid() == session.outbox.lock().stored().uid()
            {
                session.observe(server);
                sleep(Duration::from_millis(1)).await;
                continue;
            }
            failures += 1;
            if failures == 1 {
                tracing::warn!("cannot store the game's changes: {error}");
            }
            if matches!(error.code(), Some(400 | 404 | 413 | 422)) {
                session.outbox.lock().refused();
                return sleep(RETRY_PAUSE).await;
            }
            back_off(failures).await;
        }
    }

    async fn write(&self, session: &Session) -> Result<(), RemoteError> {
        let (before, after) = {
            let mut outbox = session.outbox.lock();
            let after = outbox.next_write(clock::now());
            (outbox.stored().clone(), after)
        };
        // With nothing to change, the guard alone confirms that this was decided on the newest version.
        let patch = patch::server_patch(&before, &after).unwrap_or_else(|| patch::guarded(&before, Default::default()));
        let stored = self.servers.patch(&self.key, &patch).await?;
        session.outbox.lock().landed();
        session.observe(stored);
        self.report(&before, &after);
        Ok(())
    }

    fn report(&self, before: &GameServer, after: &GameServer) {
        let (old, new) = (&before.status, &after.status);
        match new.state {
            state if state == old.state => {}
            State::RequestReady if old.state.is_starting() && after.is_of_a_set() => {}
            State::Unhealthy => self.events.warning(after, new.state, "The game stopped sending health pings"),
            state => self.events.normal(after, state, "Asked for through the SDK"),
        }
        if let Some(players) = &new.players {
            let before = old.players.clone().unwrap_or_default();
            if players.capacity != before.capacity {
                self.events.normal(after, "PlayerCapacity", format!("Set to {}", players.capacity));
            }
            if players.ids != before.ids {
                self.events.normal(after, "PlayerCount", format!("Set to {}", players.count));
            }
        }
        for (name, _) in new.counters.iter().filter(|(name, counter)| old.counters.get(*name) != Some(counter)) {
            self.events.normal(after, "UpdateCounter", format!("Counter {name} updated"));
        }
        for (name, _) in new.lists.iter().filter(|(name, list)| old.lists.get(*name) != Some(list)) {
            self.events.normal(after, "UpdateList", format!("List {name} updated"));
        }
    }
}
