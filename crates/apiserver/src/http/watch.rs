//! The verb `watch`: a response that streams one line of JSON for each event.
//!
//! The stream has the watch's backlog, then a bookmark if the client asked for the end of the
//! initial events to be marked, and then live events until the timeout. The store's `watch_cache`
//! module explains why no event is lost or repeated.
//!
//! A bookmark tells the client that it has seen everything up to a revision. Revisions are shared
//! by all objects, so without bookmarks the watcher of a quiet object would ask to resume from one
//! that has left the history, and would have to list again. A client that allows them gets one
//! after each quiet period, and one at the end.

use std::{collections::VecDeque, iter, sync::Arc, time::Duration};

use axum::{body::Bytes, response::Response};
use futures::{Stream, StreamExt, stream};
use serde_json::{Value, json};
use stadion_api::kinds::Kind;
use tokio::{
    sync::OwnedSemaphorePermit,
    time::{Instant, timeout},
};

use super::{
    request::{Query, ResourceRequest},
    response::{json_response, streaming_body},
    state::ServerState,
    table::TableFormat,
};
use crate::{
    api_error::ApiError,
    registry::Registry,
    store::{Store, WatchBuffer, WatchEvent, WatchStart, take_batch},
};

/// How long a watch is quiet before it gets a bookmark.
const BOOKMARK_PERIOD: Duration = Duration::from_secs(60);
/// How long a watch lasts if the client sets no `timeoutSeconds`.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(1800);

pub(super) fn serve(state: &ServerState, request: &ResourceRequest) -> Result<Response, ApiError> {
    let kind = request.kind;
    let query = &request.query;
    let store = state.registry.store(kind);

    let filter = request.filter()?;
    let permit = match filter.single_key() {
        Some(_) => state.object_watches.try_acquire()?,
        None => state.collection_watches.try_acquire()?,
    };
    let start = watch_start(query, store)?;
    let Some(watch) = store.watch(kind, filter, start) else {
        // Clients expect this error as an event of a successful response.
        let status = ApiError::expired(&query.resource_version).to_json();
        return Ok(json_response(encode_line("ERROR", &status)));
    };

    let encoder = Encoder {
        kind,
        table: TableFormat::requested_by(request),
    };
    let backlog = backlog_stream(watch.backlog, encoder);
    let end_of_backlog = match query.send_initial_events {
        Some(true) => Some(encoder.initial_events_end(watch.revision)),
        _ => None,
    };
    let live = LiveWatch {
        buffer: watch.buffer,
        registry: state.registry.clone(),
        encoder,
        allows_bookmarks: query.allow_watch_bookmarks,
        deadline: Instant::now() + watch_timeout(query),
        _permit: permit,
    };

    let chunks = backlog
        .chain(stream::iter(end_of_backlog))
        .chain(live.into_stream());
    Ok(json_response(streaming_body(chunks)))
}

/// Reads `sendInitialEvents` and `resourceVersion`. A version of "" or "0" names no revision.
fn watch_start(query: &Query, store: &Store) -> Result<WatchStart, ApiError> {
    match (query.send_initial_events, query.resource_version.as_str()) {
        (Some(true), _) | (None, "" | "0") => Ok(WatchStart::CurrentObjects),
        (Some(false), "" | "0") => Ok(WatchStart::AfterRevision(store.revision())),
        (_, version) => version
            .parse()
            .map(WatchStart::AfterRevision)
            .map_err(|_| ApiError::bad_request(format!("invalid resource version {version:?}"))),
    }
}

fn watch_timeout(query: &Query) -> Duration {
    match query.timeout_seconds {
        None | Some(0) => DEFAULT_TIMEOUT,
        Some(seconds) => Duration::from_secs(seconds.into()),
    }
}

/// Encodes a backlog one batch at a time, as the client reads it.
fn backlog_stream(
    mut backlog: VecDeque<WatchEvent>,
    encoder: Encoder,
) -> impl Stream<Item = Bytes> {
    stream::iter(iter::from_fn(move || {
        if backlog.is_empty() {
            return None;
        }
        Some(encoder.events(take_batch(&mut backlog)))
    }))
}

/// The part of a watch that follows its backlog.
struct LiveWatch {
    buffer: Arc<WatchBuffer>,
    registry: Arc<Registry>,
    encoder: Encoder,
    allows_bookmarks: bool,
    deadline: Instant,
    /// Counts this watch against its quota.
    _permit: OwnedSemaphorePermit,
}

/// What a live watch does next.
enum Step {
    Send(Bytes),
    SendAndEnd(Bytes),
    End,
}

impl LiveWatch {
    fn into_stream(self) -> impl Stream<Item = Bytes> {
        stream::unfold(Some(self), async |watch| {
            let watch = watch?;
            match watch.next_step().await {
                Step::Send(chunk) => Some((chunk, Some(watch))),
                Step::SendAndEnd(chunk) => Some((chunk, None)),
                Step::End => None,
            }
        })
    }

    async fn next_step(&self) -> Step {
        loop {
            let time_left = self.deadline.saturating_duration_since(Instant::now());
            if time_left.is_zero() {
                return self.bookmark().map_or(Step::End, Step::SendAndEnd);
            }

            match timeout(time_left.min(BOOKMARK_PERIOD), self.buffer.next_batch()).await {
                Ok(Some(events)) => return Step::Send(self.encoder.events(events)),
                // The buffer has overflowed, so the client must resume or list again.
                Ok(None) => return Step::End,
                Err(_elapsed) => {}
            }

            // At the deadline, the next round sends the last bookmark instead.
            if Instant::now() < self.deadline
                && let Some(bookmark) = self.bookmark()
            {
                return Step::Send(bookmark);
            }
        }
    }

    /// A bookmark at the present revision, if the client allows one and has been sent every event.
    fn bookmark(&self) -> Option<Bytes> {
        // The revision is read first. Every event up to it has been pushed by then, so a buffer
        // that is empty afterwards proves that none of them is unsent.
        let revision = self.registry.store(self.encoder.kind).revision();
        if !self.allows_bookmarks || !self.buffer.is_caught_up() {
            return None;
        }
        Some(self.encoder.bookmark(revision))
    }
}

/// Turns events into the lines of one response.
#[derive(Clone, Copy)]
struct Encoder {
    kind: Kind,
    /// Set if the client asked for each object as a table of one row.
    table: Option<TableFormat>,
}

impl Encoder {
    fn events(self, events: Vec<WatchEvent>) -> Bytes {
        let mut chunk = Vec::new();
        for WatchEvent { event_type, record } in events {
            match self.table {
                Some(table) => {
                    let row = table.render_one(&record).to_string();
                    append_line(&mut chunk, event_type.as_str(), row.as_bytes());
                }
                None => append_line(&mut chunk, event_type.as_str(), &record.json()),
            }
        }
        chunk.into()
    }

    fn bookmark(self, revision: u64) -> Bytes {
        let object = match self.table {
            Some(table) => table.render(&[], revision),
            None => self.empty_object(revision),
        };
        encode_line("BOOKMARK", &object)
    }

    /// The bookmark that tells a client with `sendInitialEvents` that it has every object.
    fn initial_events_end(self, revision: u64) -> Bytes {
        let mut object = self.empty_object(revision);
        object["metadata"]["annotations"] = json!({"k8s.io/initial-events-end": "true"});
        encode_line("BOOKMARK", &object)
    }

    fn empty_object(self, revision: u64) -> Value {
        json!({
            "apiVersion": self.kind.api_version(),
            "kind": self.kind.name(),
            "metadata": {"resourceVersion": revision.to_string()},
        })
    }
}

fn encode_line(event_type: &str, object: &Value) -> Bytes {
    let mut line = Vec::new();
    append_line(&mut line, event_type, object.to_string().as_bytes());
    line.into()
}

/// Appends `{"type":...,"object":...}` and a newline. The line is put together from bytes, so that
/// a stored object is not parsed and serialised again for each watcher.
fn append_line(chunk: &mut Vec<u8>, event_type: &str, object_json: &[u8]) {
    chunk.extend_from_slice(br#"{"type":""#);
    chunk.extend_from_slice(event_type.as_bytes());
    chunk.extend_from_slice(br#"","object":"#);
    chunk.extend_from_slice(object_json);
    chunk.extend_from_slice(b"}\n");
}
