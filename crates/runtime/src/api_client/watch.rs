//! Lists and then watches one kind, for ever.
//!
//! This is written by hand because kube's `watcher` has no deadline on a listing, ignores
//! `Retry-After`, and resumes from its last revision whatever has happened to the store. The
//! protocol is described on [`ApiClient::watch`](super::ApiClient::watch), and [`Step`] has its
//! states.

use std::{collections::VecDeque, mem, ops::RangeInclusive, time::Duration};

use futures::Stream;
use kube::{
    api::{ListParams, WatchParams},
    client::Body,
    core::Request,
};
use stadion_api::{backoff::Backoff, meta::Object};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout_at},
};

use super::{
    error::ApiClientError,
    transport::{Transport, decode, read_frame, with_deadline},
    watch_event::{DecodedEvent, Event, Header, Page, WatchEvent, decode_page},
    watch_filter::WatchFilter,
    watch_status::WatchStatus,
};

/// How long one watch request lasts. Each request draws from this range, so that watches which
/// began together drift apart.
pub const WATCH_TIMEOUT_SECONDS: RangeInclusive<u32> = 40..=45;

/// How long a watch request may stay open and silent after its timeout.
pub const WATCH_GRACE_PERIOD: Duration = Duration::from_secs(5);

/// The default delays between the attempts of a watch that fails.
pub const WATCH_BACKOFF: Backoff =
    Backoff::new(Duration::from_millis(200), Duration::from_secs(30));

/// How many objects one request of a listing asks for.
const PAGE_SIZE: u32 = 500;

/// A watch request that lasts this long shows that the API server works, even without an event.
const HEALTHY_AFTER: Duration = Duration::from_secs(10);

/// How often the revision of a watch that receives nothing is checked. An API server need not send
/// bookmarks, and without this limit each renewal would then cost a check.
const IDLE_CHECK_PERIOD: Duration = Duration::from_secs(300);

/// Returns a watch as an endless stream. It makes requests only while it is polled.
pub(super) fn stream<K: Object>(
    transport: Transport,
    namespace: &str,
    filter: WatchFilter,
    backoff: Backoff,
    status: watch::Sender<WatchStatus>,
) -> impl Stream<Item = WatchEvent<K>> + Send + use<K> {
    let watcher = Watcher {
        transport,
        collection: Request::new(K::KIND.collection_path(namespace)),
        filter,
        pending: VecDeque::new(),
        revision: 0,
        backoff,
        last_check: None,
        status,
    };

    futures::stream::unfold(
        (watcher, Step::StartListing),
        |(mut watcher, mut step)| async move {
            loop {
                if let Some(event) = watcher.pending.pop_front() {
                    return Some((event, (watcher, step)));
                }
                step = match watcher.run_step(step).await {
                    Ok(next) => next,
                    Err(error) => watcher.back_off(error).await,
                };
            }
        },
    )
}

/// What a watch does next.
///
/// ```text
/// StartListing ──► ListPage ──► Open ──► Read ──► CheckRevision
///                                ▲        │             │
///                                └────────┴─────────────┘
/// ```
///
/// Any step that fails leads to [`Watcher::back_off`], and from there usually to `StartListing`.
enum Step {
    /// Forgets the revision, and announces a listing.
    StartListing,
    /// Fetches one page of the listing.
    ListPage { continue_token: Option<String> },
    /// Makes sure that the store has not gone back behind the watch's revision.
    CheckRevision,
    /// Sends a watch request from the watch's revision.
    Open,
    /// Reads the next frame of the reply to a watch request.
    Read(OpenWatch),
}

/// One watch request whose reply has begun.
struct OpenWatch {
    body: Body,
    /// The start of a line whose end has yet to arrive.
    buffer: Vec<u8>,
    opened_at: Instant,
    /// The time after which the API server was asked to end the request.
    timeout: Duration,
    /// Whether any event has arrived, even a bookmark.
    has_received_event: bool,
}

impl OpenWatch {
    /// Removes the complete lines from the buffer, whose first `old_length` bytes hold no newline.
    fn take_complete_lines(&mut self, old_length: usize) -> Option<Vec<u8>> {
        let new_bytes = &self.buffer[old_length..];
        let last_newline = old_length + new_bytes.iter().rposition(|byte| *byte == b'\n')?;
        let partial_line = self.buffer.split_off(last_newline + 1);
        Some(mem::replace(&mut self.buffer, partial_line))
    }
}

/// What a watch keeps from one request to the next.
struct Watcher<K> {
    transport: Transport,
    collection: Request,
    filter: WatchFilter,
    /// Events that the stream has yet to yield. The next step is taken only when this is empty, so
    /// a slow consumer slows the reading down and does not make this grow.
    pending: VecDeque<WatchEvent<K>>,
    /// Where the next watch request starts, or 0 while a listing is under way.
    ///
    /// Invariant: every change up to this revision has been yielded or is in `pending`. It holds
    /// because this advances only together with `pending`, and only a new listing lowers it.
    revision: u64,
    /// Reset once a watch request has proved healthy. A successful listing is not enough, or a
    /// server that refuses only watches would be listed in a tight loop.
    backoff: Backoff,
    /// When [`Step::CheckRevision`] last ran.
    last_check: Option<Instant>,
    status: watch::Sender<WatchStatus>,
}

impl<K: Object> Watcher<K> {
    /// Runs one step, and returns the next.
    async fn run_step(&mut self, step: Step) -> Result<Step, ApiClientError> {
        match step {
            Step::StartListing => {
                self.revision = 0;
                self.pending.push_back(WatchEvent::ListStarted);
                Ok(Step::ListPage {
                    continue_token: None,
                })
            }
            Step::ListPage { continue_token } => self.list_page(continue_token).await,
            Step::CheckRevision => self.check_revision().await,
            Step::Open => self.open().await,
            Step::Read(watch) => self.read(watch).await,
        }
    }

    /// Waits after a failed step, and returns the step that recovers from it.
    async fn back_off(&mut self, error: ApiClientError) -> Step {
        self.status.send_replace(WatchStatus::from(&error));
        if self.backoff.failures() == 0 {
            tracing::info!(
                "the watch on {} was interrupted and will resume: {error}",
                K::KIND.plural()
            );
        }
        sleep(error.retry_delay(&mut self.backoff)).await;

        // A listing would add to the load of a server that has just asked for less.
        let has_listed = self.revision > 0;
        if error.is_throttled() && has_listed {
            Step::CheckRevision
        } else {
            Step::StartListing
        }
    }

    /// Sends one list request. The deadline applies to each frame of the reply and not to all of
    /// it, because the embedded API server sends a list of any size without pages.
    async fn list(&self, params: &ListParams) -> Result<Vec<u8>, ApiClientError> {
        let request = self.collection.list(params)?;
        let mut body = with_deadline(self.transport.send(request)).await?;

        let mut json = Vec::new();
        while with_deadline(read_frame(&mut body, &mut json)).await? {}
        Ok(json)
    }

    async fn list_page(&mut self, continue_token: Option<String>) -> Result<Step, ApiClientError> {
        let params = ListParams {
            label_selector: self.filter.label_selector.clone(),
            field_selector: self.filter.field_selector.clone(),
            limit: Some(PAGE_SIZE),
            continue_token,
            ..ListParams::default()
        };
        let Page {
            mut metadata,
            items,
        } = match self.list(&params).await {
            Ok(json) => decode_page(&json)?,
            // If it started over at each throttled page, a listing of many pages might never end.
            Err(error) if error.is_throttled() => {
                self.status.send_replace(WatchStatus::from(&error));
                sleep(error.retry_delay(&mut self.backoff)).await;
                return Ok(Step::ListPage {
                    continue_token: params.continue_token,
                });
            }
            Err(error) => return Err(error),
        };

        self.pending.extend(items);

        let continue_token = metadata.take_continue_token();
        if continue_token.is_some() {
            return Ok(Step::ListPage { continue_token });
        }

        self.revision = metadata.revision()?;
        self.pending.push_back(WatchEvent::ListEnded {
            revision: self.revision,
        });
        Ok(Step::Open)
    }

    async fn check_revision(&mut self) -> Result<Step, ApiClientError> {
        self.last_check = Some(Instant::now());

        // Listing one object costs no more than the check, and also finds a restored store that has
        // since caught up with the watch's revision.
        if self.selects_one_object() {
            return Ok(Step::StartListing);
        }

        let params = ListParams {
            field_selector: self.filter.field_selector.clone(),
            limit: Some(1),
            ..ListParams::default()
        };
        let list: Header = decode(&self.list(&params).await?)?;
        self.ensure_not_older(list.metadata.revision()?)?;
        Ok(Step::Open)
    }

    fn selects_one_object(&self) -> bool {
        let selector = self.filter.field_selector.as_deref().unwrap_or_default();
        selector.starts_with("metadata.name=")
    }

    /// Fails, which leads to a new listing, if `revision` shows that the store has gone back.
    fn ensure_not_older(&self, revision: u64) -> Result<(), ApiClientError> {
        if revision < self.revision {
            return Err(ApiClientError::Uncertain(format!(
                "the store went back from revision {} to {revision}",
                self.revision
            )));
        }
        Ok(())
    }

    async fn open(&mut self) -> Result<Step, ApiClientError> {
        let timeout_seconds = fastrand::u32(WATCH_TIMEOUT_SECONDS);
        let params = WatchParams {
            label_selector: self.filter.label_selector.clone(),
            field_selector: self.filter.field_selector.clone(),
            timeout: Some(timeout_seconds),
            ..WatchParams::default()
        };
        let request = self.collection.watch(&params, &self.revision.to_string())?;
        let body = with_deadline(self.transport.send(request)).await?;
        self.status.send_replace(WatchStatus::Open);

        Ok(Step::Read(OpenWatch {
            body,
            buffer: Vec::new(),
            opened_at: Instant::now(),
            timeout: Duration::from_secs(timeout_seconds.into()),
            has_received_event: false,
        }))
    }

    async fn read(&mut self, mut watch: OpenWatch) -> Result<Step, ApiClientError> {
        // A slow consumer may still be working through events after the request's time is up, so
        // each read gets at least the grace period.
        let expected_end = (watch.opened_at + watch.timeout).max(Instant::now());
        let deadline = expected_end + WATCH_GRACE_PERIOD;
        let old_length = watch.buffer.len();
        let outcome = timeout_at(deadline, read_frame(&mut watch.body, &mut watch.buffer)).await;

        if watch.has_received_event || watch.opened_at.elapsed() >= HEALTHY_AFTER {
            self.backoff.reset();
        }

        let Ok(frame) = outcome else {
            return Err(ApiClientError::Uncertain(
                "the connection to the API server went silent".into(),
            ));
        };
        let is_open = frame?;
        if !is_open {
            return Ok(self.step_after_clean_end(watch).await);
        }

        if let Some(lines) = watch.take_complete_lines(old_length) {
            for event in serde_json::Deserializer::from_slice(&lines).into_iter() {
                let event = event.map_err(|error| {
                    ApiClientError::Uncertain(format!("cannot read an event: {error}"))
                })?;
                self.accept(&event)?;
                watch.has_received_event = true;
            }
        }
        Ok(Step::Read(watch))
    }

    /// Chooses what follows a watch request that the API server ended without an error.
    async fn step_after_clean_end(&mut self, watch: OpenWatch) -> Step {
        let lasted = watch.opened_at.elapsed();
        let ended_early = lasted + WATCH_GRACE_PERIOD < watch.timeout;
        if ended_early {
            self.status.send_replace(WatchStatus::Connecting);
            if lasted < HEALTHY_AFTER {
                sleep(self.backoff.next_delay()).await;
            }
            return Step::CheckRevision;
        }

        let was_checked_recently = self
            .last_check
            .is_some_and(|at| at.elapsed() < IDLE_CHECK_PERIOD);
        if watch.has_received_event || was_checked_recently {
            Step::Open
        } else {
            Step::CheckRevision
        }
    }

    /// Advances the revision to that of one event, and queues the event for the consumer.
    fn accept(&mut self, event: &Event) -> Result<(), ApiClientError> {
        let DecodedEvent { revision, event } = event.decode()?;
        self.ensure_not_older(revision)?;

        self.revision = revision;
        if let Some(event) = event {
            self.pending.push_back(event);
        }
        Ok(())
    }
}
