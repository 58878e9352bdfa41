//! Carries word of the requests that found no server from each processor to the autoscalers.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::StreamExt;
use parking_lot::Mutex;
use stadion_api::{
    clock,
    hash::HashMap,
    json,
    meta::{Key, Object},
    names,
    pace::Pace,
    remote::Seen,
};
use stadion_planning::autoscale::demand::{Shape, Unmet};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};

use crate::slips::{self, Slip, Slips};

const TOPIC: &str = "demand";
pub const RENEWAL: Duration = Duration::from_secs(5);
/// A processor that dies leaves its last report behind.
const LIFE: Duration = Duration::from_secs(15);
const INTERVAL: Duration = Duration::from_millis(500);
const BURST: u32 = 5;
const MAX_REPORT_BYTES: usize = 64 << 10;

/// The processor's side. It writes nothing while every request is served.
pub async fn report(slips: Slips, mut unmet: watch::Receiver<Vec<(Shape, u32)>>) {
    let (mut slip, mut pace, mut failures) = (Slip::blank(TOPIC, &names::generate("")), Pace::default(), 0u32);
    let mut has_news = unmet.changed().await.is_ok();
    while has_news {
        while let Err(wait) = pace.take(INTERVAL, BURST) {
            sleep(wait).await;
        }
        let mut entries = unmet.borrow_and_update().clone();
        entries.sort_by_key(|(_, waiting)| std::cmp::Reverse(*waiting));
        let mut room = MAX_REPORT_BYTES;
        entries
            .retain(|entry| room.checked_sub(json::encode(entry).to_string().len()).map(|left| room = left).is_some());
        has_news = match slips.write(&mut slip, &json::encode(&entries).to_string()).await {
            Ok(true) if entries.is_empty() => unmet.changed().await.is_ok(),
            Ok(true) => !matches!(timeout(RENEWAL, unmet.changed()).await, Ok(Err(_))),
            Ok(false) => (slips.read(&mut slip).await, true).1,
            Err(error) => {
                failures = failures.wrapping_add(1);
                if failures.is_power_of_two() {
                    tracing::warn!("autoscalers cannot be told of requests that found no server: {error}");
                }
                !entries.is_empty() || unmet.changed().await.is_ok()
            }
        };
    }
}

type Report = (Instant, Vec<(Shape, u32)>);

/// The autoscalers' side.
#[derive(Clone, Default)]
pub struct Demand(Arc<Mutex<HashMap<Key, Report>>>);

impl Demand {
    pub fn unmet(&self) -> Vec<(Shape, u32)> {
        let mut reports = self.0.lock();
        reports.retain(|_, (heard, _)| heard.elapsed() < LIFE);
        reports.values().flat_map(|(_, unmet)| unmet.clone()).collect()
    }

    /// Tells `on_change` what was unmet before and after each report. Never returns.
    pub async fn follow(self, slips: Slips, on_change: impl Fn(&Unmet, &Unmet)) {
        let mut changes = pin!(slips.watch(TOPIC));
        while let Some(change) = changes.next().await {
            let lease = match change {
                Seen::Changed(lease) => lease,
                Seen::Listed(lease) if slips::written_at(&lease) + LIFE > clock::now() => lease,
                _ => continue,
            };
            let (before, unmet) = (self.unmet(), serde_json::from_str(slips::text_of(&lease)).unwrap_or_default());
            self.0.lock().insert(lease.key(), (Instant::now(), unmet));
            on_change(&before, &self.unmet());
        }
    }
}
