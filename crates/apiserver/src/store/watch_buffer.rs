//! The events that one watcher has yet to read.
//!
//! The store pushes events while it holds its lock, so it can never wait for a slow watcher. A
//! buffer that grows too large overflows instead: it frees its events and ends the watch. The
//! client then resumes from the last revision that it saw, or lists again.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::record::Record;

/// A buffer overflows when its objects have more JSON than this.
const MAX_BUFFERED_BYTES: usize = 64 << 20;
/// How much JSON is copied for a reader at a time, unless one object is larger.
const MAX_BATCH_BYTES: usize = 64 << 10;

/// What happened to an object, as one watcher sees it.
#[derive(Clone, Copy)]
pub(crate) enum EventType {
    Added,
    Modified,
    Deleted,
}

impl EventType {
    /// The `type` of the event on the wire.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Added => "ADDED",
            Self::Modified => "MODIFIED",
            Self::Deleted => "DELETED",
        }
    }
}

/// One event of a watch. It has nothing to do with the kind `Event`.
pub(crate) struct WatchEvent {
    pub event_type: EventType,
    pub record: Arc<Record>,
}

impl WatchEvent {
    fn json_bytes(&self) -> usize {
        self.record.json_len()
    }
}

/// A queue from the store to one watcher, bounded by the bytes of its events.
#[derive(Default)]
pub(crate) struct WatchBuffer {
    queue: Mutex<Queue>,
    pushed: Notify,
}

#[derive(Default)]
struct Queue {
    events: VecDeque<WatchEvent>,
    /// The sum of [`WatchEvent::json_bytes`] over `events`.
    bytes: usize,
    has_overflowed: bool,
}

impl WatchBuffer {
    /// Adds an event. Returns false if the buffer has overflowed, and should get no more.
    pub(super) fn push(&self, event: WatchEvent) -> bool {
        let mut queue = self.queue.lock();
        queue.bytes += event.json_bytes();
        queue.events.push_back(event);
        if queue.bytes > MAX_BUFFERED_BYTES {
            *queue = Queue {
                has_overflowed: true,
                ..Queue::default()
            };
        }
        self.pushed.notify_one();
        !queue.has_overflowed
    }

    /// Whether the watcher has taken every event that was ever pushed.
    pub fn is_caught_up(&self) -> bool {
        let queue = self.queue.lock();
        queue.events.is_empty() && !queue.has_overflowed
    }

    /// Waits for events, and takes one batch of them. Returns `None` once the buffer has
    /// overflowed. No event is lost if the future is dropped.
    pub async fn next_batch(&self) -> Option<Vec<WatchEvent>> {
        while self.is_caught_up() {
            self.pushed.notified().await;
        }

        let mut queue = self.queue.lock();
        if queue.has_overflowed {
            return None;
        }
        let batch = take_batch(&mut queue.events);
        queue.bytes -= batch.iter().map(WatchEvent::json_bytes).sum::<usize>();
        Some(batch)
    }
}

/// Takes as many of the first events as fit in one batch, and at least one if there is any.
pub(crate) fn take_batch(events: &mut VecDeque<WatchEvent>) -> Vec<WatchEvent> {
    let mut count = 0;
    let mut bytes = 0;
    for event in events.iter() {
        bytes += event.json_bytes();
        if count > 0 && bytes > MAX_BATCH_BYTES {
            break;
        }
        count += 1;
    }
    events.drain(..count).collect()
}
