//! Keeps the session and the stored GameServer in step. It needs only `list`, `watch` and `patch`.

use std::{pin::pin, time::Duration};

use futures::StreamExt;
use jiff::Timestamp;
use kube::{Client, api::ListParams, runtime::watcher};
use stadion_api::{
    events::Recorder,
    game_server::{GameServer, State},
    meta::{Key, Object},
    patch,
    remote::{Remote, RemoteError, Seen},
};
use tokio::time::{Instant, sleep, sleep_until};

use crate::{Settings, session::Session};

/// Even changes of state are this far apart, so that a game in a tight loop cannot flood the API server.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(20);
const RETRY_PAUSE: Duration = Duration::from_millis(250);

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
        let mut has_warned = false;
        loop {
            match self.read().await {
                Ok(Some(server)) => return server,
                _ if std::mem::replace(&mut has_warned, true) => {}
                Ok(None) => tracing::warn!("waiting for the GameServer {} to exist", self.key),
                Err(error) => tracing::warn!("waiting for the API server: {error}"),
            }
            sleep(RETRY_PAUSE).await;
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
        let mut next_routine_write = Instant::now();
        loop {
            let (state_due_at, is_empty) = {
                let outbox = session.outbox.lock();
                (outbox.state_due_at(), outbox.is_empty())
            };
            let until = |at: Timestamp| Duration::try_from(at.duration_since(Timestamp::now())).unwrap_or_default();
            let urgent = state_due_at.and_then(|at| Instant::now().checked_add(until(at)));
            match urgent.into_iter().chain((!is_empty).then_some(next_routine_write)).min() {
                Some(due) if due <= Instant::now() => {
                    self.write_until_stored(session).await;
                    next_routine_write = Instant::now() + self.write_interval;
                    sleep(SHORTEST_INTERVAL).await;
                }
                Some(due) => tokio::select! {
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
        let mut has_warned = false;
        while let Err(error) = self.write(session).await {
            if error.is_conflict()
                && let Ok(Some(server)) = self.read().await
                && server.uid() == session.outbox.lock().stored().uid()
            {
                session.observe(server);
                sleep(Duration::from_millis(1)).await;
                continue;
            }
            if !std::mem::replace(&mut has_warned, true) {
                tracing::warn!("cannot store the game's changes: {error}");
            }
            if matches!(error.code(), Some(400 | 404 | 413 | 422)) {
                session.outbox.lock().refused();
                return sleep(RETRY_PAUSE).await;
            }
            sleep(RETRY_PAUSE).await;
        }
    }

    async fn write(&self, session: &Session) -> Result<(), RemoteError> {
        let (before, after) = {
            let mut outbox = session.outbox.lock();
            let after = outbox.next_write(Timestamp::now());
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
