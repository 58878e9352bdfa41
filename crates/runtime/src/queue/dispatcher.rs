//! The task behind a work queue: it starts reconciles, and schedules the retries of failed ones.

use std::{future::pending, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::FutureExt;
use stadion_api::{
    backoff::Backoff,
    hash::{HashMap, HashSet},
    meta::ObjectKey,
};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep, sleep_until},
};
use tracing::Instrument;

use super::{
    reconciler::{ReconcileError, Reconciler},
    state::Shared,
};
use crate::{
    api_client::ApiClientError,
    metrics::{self, queues::QueueMetrics},
    tasks::TaskHealth,
};

const RETRY_BACKOFF: Backoff = Backoff::new(Duration::from_millis(25), Duration::from_secs(3));

/// Reconciles the keys of `queue`, up to `workers` at once. Never returns.
pub(super) async fn run<R: Reconciler>(
    queue: Arc<Shared>,
    reconciler: R,
    workers: usize,
    health: TaskHealth,
) {
    let backoffs = HashMap::default();
    let untried = queue.state.lock().waiting_keys();
    let mut dispatcher = Dispatcher {
        running: JoinSet::new(),
        reconciler: Arc::new(reconciler),
        workers,
        health,
        backoffs,
        untried,
        metrics: QueueMetrics::new(R::NAME),
        queue: queue.clone(),
    };
    let _scrape_hook = metrics::on_scrape(move || queue.state.lock().set_gauges(R::NAME));
    dispatcher.run().await;
}

struct Dispatcher<R> {
    /// One task for each active key.
    running: JoinSet<Finished>,
    reconciler: Arc<R>,
    workers: usize,
    health: TaskHealth,
    /// The back-off of each key whose last reconcile failed.
    backoffs: HashMap<ObjectKey, Backoff>,
    /// The keys that were waiting at the start, and whose first reconcile has not ended.
    untried: HashSet<ObjectKey>,
    metrics: QueueMetrics,
    queue: Arc<Shared>,
}

/// A reconcile that has ended.
struct Finished {
    key: ObjectKey,
    result: Result<(), ReconcileError>,
}

impl<R: Reconciler> Dispatcher<R> {
    async fn run(&mut self) {
        loop {
            if self.untried.is_empty() && !*self.queue.initial_keys_tried.borrow() {
                self.queue.initial_keys_tried.send_replace(true);
            }

            let next_timer = self.start_due_reconciles();

            tokio::select! {
                biased;
                Some(joined) = self.running.join_next() => match joined {
                    Ok(finished) => self.finish(finished),
                    // Going on would leave the task's key active, and so never reconciled again.
                    Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
                    // The task was cancelled, because tokio is shutting down.
                    Err(_) => {}
                },
                () = self.queue.wake.notified() => {}
                () = sleep_until_due(next_timer) => {}
            }
        }
    }

    /// Fires the timers that are due, and gives a key to each free worker. Returns when the next
    /// timer will be due.
    fn start_due_reconciles(&mut self) -> Option<Instant> {
        let mut state = self.queue.state.lock();
        let next_timer = state.fire_timers();

        while self.running.len() < self.workers
            && let Some(key) = state.start_next(&self.metrics)
        {
            let earlier_failures = self.backoffs.get(&key).map_or(0, Backoff::failures);
            let span = tracing::debug_span!("reconcile", queue = R::NAME, %key);
            // A reconcile's future is large, and each wrapper around it would hold another copy.
            let work = Box::pin(reconcile(self.reconciler.clone(), key, earlier_failures));
            let work = work.instrument(span);

            let health = self.health.clone();
            self.running
                .spawn(async move { health.track(R::NAME, work).await });
        }
        next_timer
    }

    fn finish(&mut self, Finished { key, result }: Finished) {
        self.queue.state.lock().finish(&key, &self.metrics);
        self.untried.remove(&key);

        let Err(error) = result else {
            self.backoffs.remove(&key);
            return;
        };

        let backoff = self.backoffs.entry(key.clone()).or_insert(RETRY_BACKOFF);
        let delay = match error {
            ReconcileError::Api(error) => error.retry_delay(backoff),
            ReconcileError::Requeue => backoff.next_delay(),
        };
        self.queue.add_after(&key, delay);
        self.metrics.retries.inc();
    }
}

/// Sleeps for ever if there is no timer.
async fn sleep_until_due(timer: Option<Instant>) {
    match timer {
        Some(due) => sleep_until(due).await,
        None => pending().await,
    }
}

/// Reconciles one key, and keeps it active until [`Reconciler::MIN_INTERVAL`] has passed.
async fn reconcile<R: Reconciler>(
    reconciler: Arc<R>,
    key: ObjectKey,
    earlier_failures: u32,
) -> Finished {
    let started_at = Instant::now();

    // A panic over one object must not stop the work on the others.
    let result = AssertUnwindSafe(reconciler.reconcile(&key))
        .catch_unwind()
        .await
        .unwrap_or(Err(ReconcileError::Requeue));
    if let Err(ReconcileError::Api(error)) = &result {
        log_failure(&key, error, earlier_failures + 1);
    }

    let remaining = R::MIN_INTERVAL.saturating_sub(started_at.elapsed());
    if !remaining.is_zero() {
        sleep(remaining).await;
    }
    Finished { key, result }
}

/// Warns of a lasting failure ever more rarely: at the 1st, 2nd, 4th, 8th in a row, and so on.
fn log_failure(key: &ObjectKey, error: &ApiClientError, failures_in_a_row: u32) {
    let is_routine = error.is_conflict() || error.is_not_found();
    if !is_routine && failures_in_a_row.is_power_of_two() {
        tracing::warn!(%key, "cannot reconcile an object, and will retry: {error}");
    } else {
        tracing::debug!(%key, "cannot reconcile an object, and will retry: {error}");
    }
}
