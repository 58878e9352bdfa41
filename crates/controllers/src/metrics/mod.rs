//! The metrics of Fleets, their builds, autoscalers, game servers and nodes. Those that Agones has
//! too keep its names and labels.
//!
//! Gauges are worked out from the caches at each scrape, so those of a deleted object are gone with
//! it. Counters and histograms follow the caches' changes, and must be pruned.

mod builds;
mod fleets;
mod matches;
mod ports;
mod server_counts;
mod servers;

use std::{sync::Arc, time::Duration};

use stadion_runtime::metrics::on_scrape;

use self::server_counts::ServerCounts;
pub(crate) use self::{
    matches::record_match,
    ports::{count_game_nodes, set_port_gauges},
    servers::record_creations,
};
use crate::caches::Caches;

/// The help text of `agones_gameservers_node_count` states this interval.
const SAMPLE_INTERVAL: Duration = Duration::from_secs(15);

/// Reports on everything in the caches, until the returned future is dropped.
///
/// This is no `async fn`, so that it subscribes at once and misses no change before the first poll.
pub(crate) fn observe(caches: Arc<Caches>) -> impl Future<Output = ()> {
    servers::count_state_changes(&caches);
    let counts = ServerCounts::subscribe(&caches);
    let scraped_counts = counts.clone();
    let scraped = caches.clone();
    let build_reporter = builds::BuildReporter;
    let scrape_hook = on_scrape(move || {
        let counts = scraped_counts.lock().clone();
        servers::set_gauges(&scraped, counts);
        fleets::set_gauges(&scraped);
        matches::report_zeros(&scraped);
        build_reporter.report(&scraped);
    });

    async move {
        let _scrape_hook = scrape_hook;
        loop {
            let counts = counts.lock().clone();
            servers::sample_servers_per_node(&caches, &counts);
            servers::prune_deleted_fleets(&caches, &counts);
            tokio::time::sleep(SAMPLE_INTERVAL).await;
        }
    }
}
