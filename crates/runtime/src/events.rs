//! Writes Kubernetes Events in the background.
//!
//! Events are only for people, so under pressure they are dropped and never waited for. Three
//! things limit the writes: a rate for the Normal Events of each namespace, a bounded queue, and
//! the counting of repeats.

use std::{collections::HashMap, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, stream};
use k8s_openapi::api::core::v1::{Event, EventSource, ObjectReference};
use kube::Client;
use parking_lot::Mutex;
use serde::de::IgnoredAny;
use serde_json::json;
use stadion_api::{
    clock, json,
    kinds::Kind,
    meta::{Object, ObjectKey, ObjectMeta, Time},
};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep_until},
};

use crate::{api_client::ApiClient, rate_limit::RateLimiter};

const QUEUE_CAPACITY: usize = 1024;
const MAX_CONCURRENT_WRITES: usize = 8;

/// The most namespaces, and the most distinct Events, that are tracked. A full table is cleared.
const MAX_TRACKED: usize = 1024;

/// This many occurrences of one Event are all written. Later ones are counted, and written only
/// when the count has doubled or [`REPEAT_WRITE_INTERVAL`] has passed since the last write.
const ALWAYS_WRITTEN_OCCURRENCES: u32 = 8;
const REPEAT_WRITE_INTERVAL: Duration = Duration::from_secs(60);

/// The Normal Events of one namespace are dropped beyond this burst, and then one in each interval.
const NORMAL_EVENT_BURST: u32 = 100;
const NORMAL_EVENT_INTERVAL: Duration = Duration::from_millis(100);

/// Records Events without waiting for them. Clones share one queue and its limits.
#[derive(Clone)]
pub struct Recorder {
    source: &'static str,
    /// How long after it is recorded an Event is written.
    delay: Duration,
    /// Each Event with the time when it is due.
    queue: mpsc::Sender<(QueuedEvent, Instant)>,
    limiters_by_namespace: Arc<Mutex<HashMap<String, RateLimiter>>>,
}

impl Recorder {
    /// Starts a recorder whose Events name `source` as their component. Its background task ends
    /// when the last clone is dropped.
    pub fn start(client: &Client, source: &'static str) -> Self {
        let (queue_tx, queue_rx) = mpsc::channel(QUEUE_CAPACITY);
        let writer = Writer {
            api: ApiClient::for_kind(client, Kind::Event),
            repeats: Mutex::default(),
        };
        tokio::spawn(writer.run(queue_rx));

        Self {
            source,
            delay: Duration::ZERO,
            queue: queue_tx,
            limiters_by_namespace: Arc::default(),
        }
    }

    /// Returns a clone whose Events name another component.
    pub fn with_source(&self, source: &'static str) -> Self {
        Self {
            source,
            ..self.clone()
        }
    }

    /// Makes this recorder write each Event only after `delay`, so that the write does not compete
    /// for the CPU with an answer that is on its way to a caller.
    pub fn with_delay(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Records a Normal Event about `object`, unless its namespace has had too many lately.
    pub fn normal(&self, object: &impl Object, reason: impl ToString, message: impl Into<String>) {
        let mut limiters = self.limiters_by_namespace.lock();
        if limiters.len() >= MAX_TRACKED {
            limiters.clear();
        }

        let limiter = limiters.entry(object.namespace().into()).or_default();
        if limiter
            .try_acquire(NORMAL_EVENT_INTERVAL, NORMAL_EVENT_BURST)
            .is_ok()
        {
            self.enqueue(object, "Normal", reason.to_string(), message.into());
        }
    }

    /// Records a Warning about `object`. Warnings have no rate limit.
    pub fn warning(&self, object: &impl Object, reason: impl ToString, message: impl Into<String>) {
        self.enqueue(object, "Warning", reason.to_string(), message.into());
    }

    /// Drops the Event if the queue is full.
    fn enqueue<K: Object>(
        &self,
        object: &K,
        event_type: &'static str,
        reason: String,
        message: String,
    ) {
        if let Ok(permit) = self.queue.try_reserve() {
            let event = QueuedEvent {
                source: self.source,
                kind: K::KIND,
                key: object.key(),
                uid: object.uid().into(),
                event_type,
                reason,
                message,
            };
            permit.send((event, Instant::now() + self.delay));
        }
    }
}

/// One occurrence of an Event. Two that are equal are repeats, and share one Event object.
#[derive(Clone, PartialEq, Eq, Hash)]
struct QueuedEvent {
    source: &'static str,
    kind: Kind,
    key: ObjectKey,
    uid: String,
    event_type: &'static str,
    reason: String,
    message: String,
}

impl QueuedEvent {
    fn to_object(&self, series: &Series, now: Time) -> Event {
        Event {
            metadata: ObjectMeta {
                name: Some(series.name.clone()),
                ..ObjectMeta::default()
            },
            involved_object: ObjectReference {
                api_version: Some(self.kind.api_version().into()),
                kind: Some(self.kind.name().into()),
                namespace: Some(self.key.namespace().into()),
                name: Some(self.key.name().into()),
                uid: Some(self.uid.clone()),
                ..ObjectReference::default()
            },
            type_: Some(self.event_type.into()),
            reason: Some(self.reason.clone()),
            message: Some(self.message.clone()),
            source: Some(EventSource {
                component: Some(self.source.into()),
                host: None,
            }),
            reporting_component: Some(self.source.into()),
            first_timestamp: Some(now.clone()),
            last_timestamp: Some(now),
            count: Some(series.count.try_into().unwrap_or(i32::MAX)),
            ..Event::default()
        }
    }
}

/// The occurrences so far of one Event.
#[derive(Clone)]
struct Series {
    /// The name of the Event object.
    name: String,
    count: u32,
    written_at: Instant,
}

/// Recent Events, so that a repeat raises a count and makes no new object.
#[derive(Default)]
struct RepeatCounter {
    series: HashMap<QueuedEvent, Series>,
}

impl RepeatCounter {
    /// Counts one occurrence of `event`, and returns its series if a write is due.
    fn count(&mut self, event: &QueuedEvent) -> Option<Series> {
        if self.series.len() >= MAX_TRACKED && !self.series.contains_key(event) {
            self.series.clear();
        }

        let series = self.series.entry(event.clone()).or_insert_with(|| Series {
            name: format!("{}.{:x}", event.key.name(), clock::now().as_nanosecond()),
            count: 0,
            written_at: Instant::now(),
        });
        series.count = series.count.saturating_add(1);

        let is_due = series.count <= ALWAYS_WRITTEN_OCCURRENCES
            || series.count.is_power_of_two()
            || series.written_at.elapsed() >= REPEAT_WRITE_INTERVAL;
        if !is_due {
            return None;
        }
        series.written_at = Instant::now();
        Some(series.clone())
    }
}

/// The background task of a [`Recorder`].
struct Writer {
    api: ApiClient<IgnoredAny>,
    repeats: Mutex<RepeatCounter>,
}

impl Writer {
    async fn run(self, mut queue: mpsc::Receiver<(QueuedEvent, Instant)>) {
        stream::poll_fn(|context| queue.poll_recv(context))
            .for_each_concurrent(MAX_CONCURRENT_WRITES, async |(event, due)| {
                if due > Instant::now() {
                    sleep_until(due).await;
                }
                // No Event is worth a restart, so a panic loses only the Event that caused it.
                let _ = AssertUnwindSafe(self.write_if_due(event))
                    .catch_unwind()
                    .await;
            })
            .await;
    }

    async fn write_if_due(&self, event: QueuedEvent) {
        let Some(series) = self.repeats.lock().count(&event) else {
            return;
        };
        let namespace = event.key.namespace();
        let now = Time(clock::now());

        // A repeat updates the object. If that fails, the object has probably expired or was never
        // written, so it is created.
        if series.count > 1 {
            let key = ObjectKey::new(namespace, &series.name);
            let patch = json!({"count": series.count, "lastTimestamp": now});
            if self.api.patch(&key, &patch).await.is_ok() {
                return;
            }
        }

        let object = json::encode(&event.to_object(&series, now));
        if let Err(error) = self.api.create(namespace, object).await {
            let QueuedEvent { key, reason, .. } = &event;
            tracing::debug!(%key, reason, "an Event was dropped: {error}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn event() -> QueuedEvent {
        QueuedEvent {
            source: "kubelet",
            kind: Kind::Pod,
            key: ObjectKey::new("ns", "a"),
            uid: "1".into(),
            event_type: "Normal",
            reason: "Started".into(),
            message: "It runs".into(),
        }
    }

    #[test]
    fn a_flood_of_one_event_makes_one_object_and_few_writes() {
        let mut repeats = RepeatCounter::default();
        let writes: Vec<_> = (0..1024).filter_map(|_| repeats.count(&event())).collect();

        let last = writes.last().unwrap();
        assert_eq!(writes.len(), 15);
        assert_eq!(last.name, writes[0].name);
        assert_eq!(last.count, 1024);
    }

    #[test]
    fn an_event_is_sent_with_only_the_fields_that_it_sets() {
        let series = Series {
            name: "a.1".into(),
            count: 2,
            written_at: Instant::now(),
        };
        let object = event().to_object(&series, Time(jiff::Timestamp::UNIX_EPOCH));

        let expected = json!({
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": "a.1"},
            "involvedObject": {
                "apiVersion": "v1",
                "kind": "Pod",
                "namespace": "ns",
                "name": "a",
                "uid": "1",
            },
            "type": "Normal",
            "reason": "Started",
            "message": "It runs",
            "source": {"component": "kubelet"},
            "reportingComponent": "kubelet",
            "firstTimestamp": "1970-01-01T00:00:00Z",
            "lastTimestamp": "1970-01-01T00:00:00Z",
            "count": 2,
        });
        assert_eq!(json::encode(&object), expected);
    }
}
