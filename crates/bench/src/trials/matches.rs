//! Whole matches: each server is allocated, shut down at once, and replaced.

use anyhow::Result;
use kube::api::ListParams;
use serde::de::IgnoredAny;
use serde_json::json;
use stadion_api::{fleet::GameServerSet, game_server::State, kinds::Kind, meta::ObjectKey};
use stadion_runtime::api_client::ApiClient;
use tokio::time::{Instant, sleep};

use super::{FLEET, SETTLE_TIME, Trials};
use crate::{
    api_counters::ApiCounters,
    fixture::POLL_PERIOD,
    report::{Row, count_duplicates},
    request::{self, PreparedRequest},
    settings::Protocol,
};

impl Trials<'_> {
    /// The rate counts the time until the last server has been replaced. The latencies are those of
    /// the allocation and the shutdown together.
    pub(super) async fn measure_matches(&mut self, protocol: Protocol) -> Result<()> {
        let namespace = &self.fixture.namespace;
        let request = PreparedRequest::new(protocol, namespace, request::for_server(FLEET));
        let servers = ApiClient::<IgnoredAny>::for_kind(&self.fixture.client, Kind::GameServer);
        let shutdown = json!({"status": {"state": State::Shutdown}});
        let play = async |_| {
            let name = self.allocations.allocate(&request).await?;
            servers
                .patch(&ObjectKey::new(namespace, &name), &shutdown)
                .await?;
            Ok(name)
        };

        let workload = self.saturating("matches");
        let counters_before = ApiCounters::read(&self.fixture.client).await;
        let start = Instant::now();
        let calls = self.time_calls(workload, play).await;
        let mut row = Row::new(workload.name, Some(protocol), &calls);
        if row.failed > 0 {
            // A call that failed may have left its server Allocated, and the fleet would never fill.
            self.change_states(FLEET, State::Allocated, State::Shutdown)
                .await?;
        }
        let ended_at = self.wait_until_replaced().await?;

        row.per_second = row.succeeded as f64 / (ended_at - start).as_secs_f64();
        row.violations = count_duplicates(&calls);
        sleep(SETTLE_TIME).await;
        let counters_after = ApiCounters::read(&self.fixture.client).await;
        if let Some((after, before)) = counters_after.zip(counters_before) {
            row.api_requests = after.since(&before, row.succeeded);
        }
        self.report.trials.push(row);
        Ok(())
    }

    /// Returns the moment at which the fleet was full again, with every ended server gone.
    async fn wait_until_replaced(&self) -> Result<Instant> {
        let size = self.settings.servers;
        // Polling the servers themselves would take the API server's time from the matches.
        let sets = ApiClient::<GameServerSet>::new(&self.fixture.client);
        let count_gone = async || {
            let all = ListParams::default();
            let sets = sets.list(&self.fixture.namespace, &all).await?;
            let left: i32 = sets.iter().map(|set| set.status.shutdown_replicas).sum();
            Ok((size as usize).saturating_sub(left as usize))
        };

        loop {
            self.fixture
                .wait_until_ready(FLEET, size, "Replacing servers")
                .await?;
            self.fixture
                .wait_for_count("Removing servers", size as usize, count_gone)
                .await?;
            let ended_at = Instant::now();

            // The statuses may date from before the last match.
            if self.list_servers(FLEET, State::Ready).await?.len() >= size as usize
                && self.list_servers(FLEET, State::Shutdown).await?.is_empty()
            {
                return Ok(ended_at);
            }
            sleep(POLL_PERIOD).await;
        }
    }
}
