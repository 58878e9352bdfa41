//! Small values that processes share, kept in Leases in the installation's namespace.
//!
//! Each value is a *record* with a *topic*, which says what it is for: the route of a request to
//! another cluster, or a page of unmet demand. None of these Leases is a lock. A Lease is just a
//! small built-in object that can be watched, and written with compare-and-swap.
//!
//! | In the Lease | What it holds |
//! |---|---|
//! | `metadata.name` | `stadion-<topic>-<id>` |
//! | the label `stadion.dev/slip` | the topic |
//! | the label `stadion.dev/minute` | the minute of the last write, since the Unix epoch |
//! | `spec.holderIdentity` | the value |
//! | `spec.renewTime` | the time of the last write |

use std::time::Duration;

use futures::Stream;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{
    Client,
    api::{DeleteParams, ListParams},
    core::Request,
};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use stadion_api::{
    clock,
    meta::{ObjectKey, ObjectMeta, StringMap},
};

use crate::api_client::{ApiClient, ApiClientError, WatchEvent, WatchFilter};

/// The label that holds a record's topic. Its name is stored on Leases that other releases read
/// too, so it cannot change.
const TOPIC_LABEL: &str = "stadion.dev/slip";
/// The time of the last write is also in a label, so that one call can delete all old records.
const MINUTE_LABEL: &str = "stadion.dev/minute";
/// How far the clocks of two processes may differ.
const MAX_CLOCK_SKEW_MINUTES: i64 = 2;
const GARBAGE_COLLECTION_PERIOD: Duration = Duration::from_secs(60);

/// One record, as this process last read or wrote it.
pub struct LeaseRecord {
    topic: &'static str,
    /// The name of the record's Lease.
    pub name: String,
    /// The stored value. It is empty if the Lease is not known to exist.
    pub value: String,
    /// The version on which the next write must land. `None` if the Lease is not known to exist.
    resource_version: Option<String>,
}

impl LeaseRecord {
    /// Creates a record that is assumed not to exist yet. Nothing is read or written.
    pub fn new(topic: &'static str, id: &str) -> Self {
        Self {
            topic,
            name: format!("stadion-{topic}-{id}"),
            value: String::new(),
            resource_version: None,
        }
    }

    /// Keeps the record's name, and labels it with another topic when it is written.
    pub fn labelled_as(self, topic: &'static str) -> Self {
        Self { topic, ..self }
    }

    fn update_from(&mut self, lease: Option<Lease>) {
        self.value = lease.as_ref().map(record_value).unwrap_or_default().into();
        self.resource_version = lease.and_then(|lease| lease.metadata.resource_version);
    }

    /// Returns the body of the creation or the merge patch that stores `value`.
    fn write_body(&self, value: &str) -> Value {
        let labels = StringMap::from([
            (TOPIC_LABEL.into(), self.topic.into()),
            (MINUTE_LABEL.into(), current_minute().to_string()),
        ]);
        let metadata = ObjectMeta {
            name: Some(self.name.clone()),
            labels: Some(labels),
            resource_version: self.resource_version.clone(),
            ..ObjectMeta::default()
        };
        let spec = LeaseSpec {
            holder_identity: Some(value.into()),
            renew_time: Some(MicroTime(clock::now())),
            ..LeaseSpec::default()
        };
        json!({"metadata": metadata, "spec": spec})
    }
}

/// Returns the value in a record's Lease.
pub fn record_value(lease: &Lease) -> &str {
    lease
        .spec
        .as_ref()
        .and_then(|spec| spec.holder_identity.as_deref())
        .unwrap_or_default()
}

/// Returns when a record's Lease was last written, by the writer's clock.
pub fn written_at(lease: &Lease) -> Timestamp {
    let renew_time = lease
        .spec
        .as_ref()
        .and_then(|spec| spec.renew_time.as_ref());
    renew_time.map(|time| time.0).unwrap_or_default()
}

/// Reads, writes and watches the records of one installation.
#[derive(Clone)]
pub struct LeaseStore {
    leases: ApiClient<Lease>,
    namespace: String,
}

impl LeaseStore {
    /// Creates a store in the client's default namespace.
    pub fn new(client: &Client) -> Self {
        Self {
            leases: ApiClient::new(client),
            namespace: client.default_namespace().into(),
        }
    }

    /// Updates `record` to what is stored.
    pub async fn read(&self, record: &mut LeaseRecord) -> Result<(), ApiClientError> {
        let lease = self.leases.get(&self.key(record)).await?;
        record.update_from(lease);
        Ok(())
    }

    /// Stores `value` with compare-and-swap, and updates `record` to match.
    ///
    /// Returns `false`, and changes nothing, if the Lease has been created, changed or deleted
    /// since `record` was last read or written.
    pub async fn write(
        &self,
        record: &mut LeaseRecord,
        value: &str,
    ) -> Result<bool, ApiClientError> {
        let body = record.write_body(value);
        let is_update = record.resource_version.is_some();
        let result = if is_update {
            self.leases.patch(&self.key(record), &body).await
        } else {
            self.leases.create(&self.namespace, body).await
        };

        match result {
            Ok(lease) => {
                record.update_from(Some(lease));
                Ok(true)
            }
            Err(error) if error.is_conflict() => Ok(false),
            Err(error) if error.is_not_found() && is_update => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// Whether there is a record of this topic.
    pub async fn has_any(&self, topic: &str) -> Result<bool, ApiClientError> {
        let first = ListParams::default()
            .labels(&format!("{TOPIC_LABEL}={topic}"))
            .limit(1);
        Ok(!self.leases.list(&self.namespace, &first).await?.is_empty())
    }

    /// Watches the Leases of one topic. Read them with [`record_value`] and [`written_at`].
    pub fn watch(&self, topic: &str) -> impl Stream<Item = WatchEvent<Lease>> + Send + use<> {
        let filter = WatchFilter::default().labels(&format!("{TOPIC_LABEL}={topic}"));
        self.leases.watch(&self.namespace, filter)
    }

    /// Keeps deleting the records that have not been written for `max_age`. Never returns.
    pub async fn collect_garbage(self, max_age: SignedDuration) {
        loop {
            tokio::time::sleep(GARBAGE_COLLECTION_PERIOD).await;

            let expired = ListParams::default().labels(&expired_selector(max_age));
            let build = |collection: Request| {
                collection.delete_collection(&DeleteParams::default(), &expired)
            };
            if let Err(error) = self.leases.call::<IgnoredAny>(&self.namespace, build).await {
                tracing::debug!("old Leases were not deleted: {error}");
            }
        }
    }

    fn key(&self, record: &LeaseRecord) -> ObjectKey {
        ObjectKey::new(&self.namespace, &record.name)
    }
}

/// Returns a label selector for the records of any topic that were written in no recent minute.
fn expired_selector(max_age: SignedDuration) -> String {
    let first = current_minute() - max_age.as_mins() - MAX_CLOCK_SKEW_MINUTES;
    let last = current_minute() + MAX_CLOCK_SKEW_MINUTES;
    let recent: Vec<_> = (first..=last).map(|minute| minute.to_string()).collect();
    format!("{TOPIC_LABEL},{MINUTE_LABEL} notin ({})", recent.join(","))
}

fn current_minute() -> i64 {
    clock::now().as_second() / 60
}
