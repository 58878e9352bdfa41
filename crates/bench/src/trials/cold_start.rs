//! The time from a request to a Fleet that has scaled to zero until its answer, with a real game.
//!
//! ```text
//! request ──► Pod created ──► the game calls Ready ──► answer
//!         ours            platform                 ours
//! ```
//!
//! The platform's part is scheduling the Pod and starting its containers or processes, which
//! includes the start of the SDK server and of the game. Watches give the two moments between.

use std::{pin::pin, time::Duration};

use anyhow::{Context, Result};
use futures::{Stream, StreamExt};
use kube::api::{DeleteParams, ListParams};
use serde_json::json;
use stadion_api::{
    game_server::{GameServer, State},
    kinds::Kind,
    meta::ObjectKey,
    options,
    pod::Pod,
};
use stadion_runtime::api_client::{ApiClient, WatchEvent, WatchFilter};
use tokio::time::{Instant, sleep, timeout};

use super::{SETTLE_TIME, Trials};
use crate::{
    call::Call,
    report::Row,
    request::{self, PreparedRequest},
    settings::Protocol,
};

const FLEET: &str = "sleeping";
/// Longer than the request's own wait, so that its refusal is what gets reported.
const START_TIMEOUT: Duration = Duration::from_secs(60);

/// The times of one cold start.
struct ColdStart {
    whole: Duration,
    platform: Duration,
}

impl ColdStart {
    fn ours(&self) -> Duration {
        self.whole.saturating_sub(self.platform)
    }
}

impl Trials<'_> {
    pub(super) async fn measure_cold_starts(&mut self, protocol: Protocol) -> Result<()> {
        let count = usize::from(self.settings.cold_starts);
        let progress = (self.settings.progress_bar)("cold start", count);
        let mut starts = Vec::new();
        for _ in 0..count {
            self.create_sleeping_fleet().await?;
            let start = timeout(START_TIMEOUT, self.wake_fleet(protocol)).await;
            starts.push(start.context("the game did not start in time")??);
            self.delete_sleeping_fleet().await?;
            progress.inc(1);
        }

        let whole: Vec<_> = starts.iter().map(|start| start.whole).collect();
        let ours = starts.iter().map(ColdStart::ours).collect();
        let platform = starts.iter().map(|start| start.platform).collect();
        for (name, times) in [
            ("cold start", whole),
            ("cold start, ours", ours),
            ("cold start, platform", platform),
        ] {
            let calls = Call::in_sequence(times.into_iter());
            self.report
                .trials
                .push(Row::new(name, Some(protocol), &calls));
        }
        Ok(())
    }

    /// Each start has a new Fleet, because one that was woken stays awake for some time.
    async fn create_sleeping_fleet(&self) -> Result<()> {
        let image = self.settings.image.as_deref().unwrap_or("stadion");
        let game = json!({"name": "game", "image": image, "command": ["stadion", "demo-game"]});
        let server = json!({
            "ports": [{"name": "game", "containerPort": 7654}],
            "template": {"spec": {"containers": [game]}},
        });
        let fleet = json!({
            "metadata": {"name": FLEET, "annotations": {options::RUNTIME: "process"}},
            "spec": {"replicas": 0, "template": {"spec": server}},
        });
        let autoscaler = json!({
            "metadata": {"name": FLEET, "annotations": {options::IDLE_TO_ZERO: "1s"}},
            "spec": {
                "fleetName": FLEET,
                "policy": {"type": "Buffer", "buffer": {"bufferSize": 1, "maxReplicas": 1}},
            },
        });
        let namespace = &self.fixture.namespace;
        self.fixture
            .api(Kind::Fleet)
            .create(namespace, fleet)
            .await?;
        self.fixture
            .api(Kind::FleetAutoscaler)
            .create(namespace, autoscaler)
            .await?;

        // A new autoscaler fills its buffer before it finds the Fleet idle.
        sleep(SETTLE_TIME).await;
        self.wait_until_no_server("Waiting for the fleet to sleep")
            .await
    }

    async fn delete_sleeping_fleet(&self) -> Result<()> {
        let key = ObjectKey::new(&self.fixture.namespace, FLEET);
        for kind in [Kind::FleetAutoscaler, Kind::Fleet] {
            self.fixture
                .api(kind)
                .delete(&key, &DeleteParams::background())
                .await?;
        }
        self.wait_until_no_server("Cleaning up").await
    }

    async fn wait_until_no_server(&self, title: &str) -> Result<()> {
        let servers = self.fixture.api(Kind::GameServer);
        let is_empty = async || {
            let left = servers
                .list(&self.fixture.namespace, &ListParams::default())
                .await?;
            Ok(usize::from(left.is_empty()))
        };
        self.fixture.wait_for_count(title, 1, is_empty).await
    }

    async fn wake_fleet(&self, protocol: Protocol) -> Result<ColdStart> {
        let client = &self.fixture.client;
        let namespace = &self.fixture.namespace;
        let pod_api = ApiClient::<Pod>::new(client);
        let server_api = ApiClient::<GameServer>::new(client);
        let mut pods = pin!(pod_api.watch(namespace, WatchFilter::default()));
        let mut servers = pin!(server_api.watch(namespace, WatchFilter::default()));
        first_time(&mut pods, |event| {
            matches!(event, WatchEvent::ListEnded { .. })
        })
        .await;
        first_time(&mut servers, |event| {
            matches!(event, WatchEvent::ListEnded { .. })
        })
        .await;

        let spec = request::with_wait(request::for_server(FLEET));
        let request = PreparedRequest::new(protocol, namespace, spec);
        let allocate = async {
            let start = Instant::now();
            let answer = self.allocations.allocate(&request).await;
            answer.context("the sleeping fleet gave no server")?;
            anyhow::Ok(start.elapsed())
        };
        let is_change = |event: &WatchEvent<Pod>| matches!(event, WatchEvent::Changed(_));
        let observe = async {
            Ok(tokio::join!(
                first_time(&mut pods, is_change),
                first_time(&mut servers, has_called_ready)
            ))
        };
        let (whole, (pod_created, called_ready)) = tokio::try_join!(allocate, observe)?;

        Ok(ColdStart {
            whole,
            platform: called_ready - pod_created,
        })
    }
}

fn has_called_ready(event: &WatchEvent<GameServer>) -> bool {
    let WatchEvent::Changed(server) = event else {
        return false;
    };
    matches!(server.status.state, State::RequestReady | State::Ready)
}

/// Returns when the first of `events` that meets `condition` arrives.
async fn first_time<E>(
    events: impl Stream<Item = E> + Unpin,
    condition: impl Fn(&E) -> bool,
) -> Instant {
    let mut matching = events.filter(|event| std::future::ready(condition(event)));
    matching.next().await;
    Instant::now()
}
