//! Scheduler, kubelets and games. Each game talks to a real SDK server.

use std::{collections::BTreeMap, pin::pin, sync::Arc};

use futures::StreamExt;
use kube::{
    Client,
    api::{DeleteParams, PostParams},
    runtime::watcher,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use stadion_api::{
    game_server::State,
    gates::Gates,
    kinds::Kind,
    meta::{Key, Object},
    pod::{Phase, Pod},
    remote::{Remote, Seen},
};
use stadion_planning::sdk::Wish;
use stadion_sidecar::{Link, Session, Settings};
use tokio::{task::AbortHandle, time::sleep};

use crate::{
    network::{Network, milliseconds},
    referee::Referee,
};

#[derive(Clone)]
pub struct Nodes {
    client: Client,
    network: Network,
    referee: Referee,
    state: Arc<Mutex<Machines>>,
}

#[derive(Default)]
struct Machines {
    alive: Vec<String>,
    made: usize,
    /// Each Pod's node and game.
    games: BTreeMap<Key, (String, AbortHandle)>,
}

impl Nodes {
    pub async fn start(client: &Client, network: &Network, referee: &Referee, count: usize) -> Self {
        let nodes =
            Self { client: client.clone(), network: network.clone(), referee: referee.clone(), state: Arc::default() };
        for _ in 0..count {
            nodes.add().await;
        }
        tokio::spawn(nodes.clone().tend());
        nodes
    }

    fn remote(&self, kind: Kind) -> Remote<Value> {
        Remote::of_kind(&self.client, kind)
    }

    async fn add(&self) {
        let number = self.state.lock().made;
        let (name, address) = (format!("node-{number}"), format!("10.0.{}.{}", number / 256, number % 256));
        let node =
            json!({"metadata": {"name": name}, "status": {"addresses": [{"type": "ExternalIP", "address": address}]}});
        self.remote(Kind::Node).create("", node).await.unwrap();
        let mut state = self.state.lock();
        state.made += 1;
        state.alive.push(name);
    }

    pub async fn cordon_one(&self) {
        self.add().await;
        let position = fastrand::usize(..self.state.lock().alive.len());
        let node = Key::new("", &self.state.lock().alive.remove(position));
        self.referee.note(format!("{node} is cordoned"));
        self.remote(Kind::Node).patch(&node, &json!({"spec": {"unschedulable": true}})).await.unwrap();
    }

    /// Its games die at once. Kubernetes finds out later.
    pub async fn lose_one(&self) {
        self.add().await;
        let mut state = self.state.lock();
        let position = fastrand::usize(..state.alive.len());
        let lost = state.alive.remove(position);
        let on_it: Vec<_> = state.games.iter().filter(|(_, (node, _))| *node == lost).collect();
        for (key, (_, game)) in &on_it {
            game.abort();
            self.referee.game_died(key);
        }
        let (nodes, pods): (_, Vec<_>) = (self.clone(), on_it.into_iter().map(|(key, _)| key.clone()).collect());
        tokio::spawn(async move {
            sleep(milliseconds(0..8000)).await;
            nodes.remote(Kind::Node).delete(&Key::new("", &lost), &DeleteParams::default()).await.unwrap();
            for key in pods {
                nodes.remove(&key).await;
            }
        });
    }

    pub async fn crash_a_game(&self) {
        let victim =
            fastrand::choice(self.state.lock().games.iter()).map(|(key, (_, game))| (key.clone(), game.clone()));
        if let Some((key, game)) = victim.filter(|(_, game)| !game.is_finished()) {
            game.abort();
            self.exit(&key, 139).await;
        }
    }

    async fn tend(self) {
        let mut pods = pin!(Remote::<Pod>::new(&self.client).watch("", watcher::Config::default()));
        while let Some(seen) = pods.next().await {
            match seen {
                Seen::Listed(pod) | Seen::Changed(pod) if pod.is_deleting() => self.stop(&pod.key()).await,
                Seen::Listed(pod) | Seen::Changed(pod) if !self.state.lock().games.contains_key(&pod.key()) => {
                    self.referee.game_started(&pod.key());
                    let mut state = self.state.lock();
                    let node = fastrand::choice(&state.alive).unwrap().clone();
                    let game = tokio::spawn(self.clone().run(pod.clone(), node.clone())).abort_handle();
                    state.games.insert(pod.key(), (node, game));
                }
                Seen::Deleted { key, .. } => {
                    self.referee.pod_deleted(&key);
                    self.state.lock().games.remove(&key).inspect(|(_, game)| game.abort());
                }
                _ => {}
            }
        }
    }

    async fn stop(&self, key: &Key) {
        self.referee.pod_deleted(key);
        let nodes = self.clone();
        let key = key.clone();
        tokio::spawn(async move {
            sleep(milliseconds(0..300)).await;
            nodes.remove(&key).await;
        });
    }

    async fn remove(&self, key: &Key) {
        self.remote(Kind::Pod).delete(key, &DeleteParams::default().grace_period(0)).await.unwrap();
    }

    async fn report(&self, key: &Key, phase: &str, state: Value) {
        let game =
            json!({"name": "game", "state": state, "ready": true, "restartCount": 0, "image": "", "imageID": ""});
        let patch = json!({"status": {"phase": phase, "containerStatuses": [game]}});
        if let Err(error) = self.remote(Kind::Pod).patch_status(key, &patch).await {
            assert!(error.is_not_found(), "{error}");
        }
    }

    async fn exit(&self, key: &Key, code: i32) {
        self.referee.game_died(key);
        self.report(key, if code == 0 { "Succeeded" } else { "Failed" }, json!({"terminated": {"exitCode": code}}))
            .await;
    }

    async fn run(self, pod: Pod, node: String) {
        let key = pod.key();
        sleep(milliseconds(1..100)).await;
        let binding = json!({"target": {"name": node}}).to_string().into();
        let bind =
            |to: kube::core::Request| to.create_subresource("binding", key.name(), &PostParams::default(), binding);
        if pod.status.phase == Phase::Running {
            // It was there before the run, with an SDK server of its own.
            return;
        }
        if self.remote(Kind::Pod).call::<Value>(key.namespace(), bind).await.is_err() {
            return;
        }
        self.report(&key, "Running", json!({"running": {}})).await;

        let settings = Settings::new(key.clone(), Gates::default());
        let link = Link::new(&self.network.wire().client(), &settings);
        let sdk = Session::new(link.fetch().await, &settings);
        futures::future::select(pin!(link.keep_in_step(&sdk)), pin!(self.play(&key, &sdk))).await;
        self.exit(&key, 0).await;
    }

    async fn play(&self, key: &Key, sdk: &Session) {
        let stored = || sdk.outbox.lock().stored().clone();
        let (mut versions, mut played) = (pin!(sdk.watch()), None);
        sleep(milliseconds(0..500)).await;
        if stored().status.state.is_starting() {
            sdk.request(Wish::Ready);
        }
        loop {
            while stored().status.state != State::Allocated || stored().last_allocated() == played.as_deref() {
                versions.next().await;
            }
            if stored().status.counters.is_empty() && fastrand::u8(..12) == 0 {
                // No player comes, so the match is the claim timeout's to end.
                self.referee.game_died(key);
                std::future::pending::<()>().await;
            }
            sdk.call(|outbox| outbox.set_label("claimed", "true".into())).unwrap();
            if stored().label("endless").is_some() {
                std::future::pending::<()>().await;
            }
            sleep(milliseconds(0..7000)).await;
            if fastrand::bool() || !stored().status.counters.is_empty() {
                break;
            }
            played = stored().last_allocated().map(String::from);
            self.referee.game_gave_back(key, played.clone());
            sdk.request(Wish::Ready);
        }
        self.referee.game_died(key);
        sdk.request(Wish::Shutdown);
        sleep(milliseconds(0..200)).await;
    }
}
