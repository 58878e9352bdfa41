//! The stored GameServer, and the game's changes that have yet to reach it.

use jiff::Timestamp;
use stadion_api::{
    game_server::{Counter, GameServer, List, MAX_LIST_CAPACITY, State},
    meta::Object,
    names, syntax,
};

use super::edits::{Edits, StateRequest, Wish};

/// With the annotations, this keeps a server well within the size of an object.
const MAX_LIST_BYTES: usize = 512 * 1024;

/// SDKs give these no error codes, so games match on the text.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum SdkError {
    #[error("{0}")]
    InvalidMetadata(String),
    #[error("counter not found: {0}")]
    NoCounter(String),
    #[error("list not found: {0}")]
    NoList(String),
    #[error("not found. {0} List not found")]
    NoListToUpdate(String),
    #[error("invalid argument. Malformed CounterUpdateRequest: give a count, a capacity or a countDiff")]
    EmptyCounterUpdate,
    #[error("out of range. Count must be within range [0,Capacity]. Found Count: {count}, Capacity: {capacity}")]
    Count { count: i128, capacity: i64 },
    #[error("out of range. Capacity must be greater than or equal to 0. Found Capacity: {0}")]
    CounterCapacity(i64),
    #[error("out of range. Capacity must be within range [0,{max}]. Found Capacity: {capacity}")]
    ListCapacity { capacity: i64, max: i64 },
    #[error("out of range. No available capacity. Current Capacity: {capacity}, List Size: {size}")]
    ListFull { capacity: i64, size: i64 },
    #[error("out of range. A server's lists may hold {MAX_LIST_BYTES} bytes in all")]
    ListBytes,
    #[error("already exists. Value: {value} already in List: {list}")]
    Duplicate { value: String, list: String },
    #[error("not found: value {value} not in list {list}")]
    Absent { value: String, list: String },
}

#[derive(Clone, Copy, Debug, Default)]
pub struct CounterUpdate {
    pub capacity: Option<i64>,
    pub count: Option<i64>,
    pub difference: i64,
}

pub struct Outbox {
    stored: GameServer,
    /// Being written, and retried until it lands.
    sent: Edits,
    sent_id: String,
    queued: Edits,
    /// The stamp of the game's own last Allocate, which must not pass for a matchmaker's.
    own_allocation: Option<String>,
    last_wish: Option<Wish>,
    pub max_list_capacity: i64,
}

impl Outbox {
    pub fn new(stored: GameServer) -> Self {
        Self {
            stored,
            sent: Edits::default(),
            sent_id: String::new(),
            queued: Edits::default(),
            own_allocation: None,
            last_wish: None,
            max_list_capacity: MAX_LIST_CAPACITY,
        }
    }

    pub fn stored(&self) -> &GameServer {
        &self.stored
    }

    /// Takes in a stored version. Returns whether it is news.
    pub fn observe(&mut self, server: GameServer) -> bool {
        if server.uid() != self.stored.uid() || server.revision() <= self.stored.revision() {
            return false;
        }
        if server.annotation(names::SDK_WRITE_ANNOTATION) == Some(&self.sent_id) {
            self.sent = Edits::default();
        }
        self.stored = server;
        true
    }

    /// When the next write is due, if it is urgent: a change of state does not wait for the rate limit.
    pub fn state_due_at(&self) -> Option<Timestamp> {
        let request = self.queued.state.as_ref().or(self.sent.state.as_ref());
        request.map(|request| request.made_at).or_else(|| reservation_end(&self.stored))
    }

    pub fn is_empty(&self) -> bool {
        self.sent.is_empty() && self.queued.is_empty()
    }

    /// The version to write on top of [`Self::stored`]. Until [`Self::landed`], each call repeats the same edits.
    pub fn next_write(&mut self, now: Timestamp) -> GameServer {
        if self.sent.is_empty() {
            self.sent = std::mem::take(&mut self.queued);
            self.sent_id = format!("{:x}", now.as_nanosecond());
        } else if self.queued.state.is_some() {
            // The newer wish wins, and goes in a write of its own: this one may have landed already.
            self.sent.state = None;
        }
        let mut next = self.stored.clone();
        self.sent.apply_data(&mut next);
        if self.sent.touches_rooms() {
            next.annotate(names::SDK_WRITE_ANNOTATION, &self.sent_id);
        }
        if let Some(request) = &self.sent.state {
            request.apply(&mut next, self.own_allocation.as_deref(), now);
            if request.wish == Wish::Allocate {
                self.own_allocation = next.last_allocated().map(String::from);
            }
        } else if self.queued.state.is_none() && reservation_end(&next).is_some_and(|end| end <= now) {
            next.status.state = State::RequestReady;
            next.status.reserved_until = None;
        }
        next
    }

    pub fn landed(&mut self) {
        self.sent = Edits::default();
    }

    /// Gives up the data of a write that the API server will never accept. A wish for a state is tried alone.
    pub fn refused(&mut self) {
        let Edits { state, .. } = std::mem::take(&mut self.sent);
        self.queued.state = self.queued.state.take().or(state);
    }

    pub fn request(&mut self, wish: Wish, now: Timestamp) {
        if !matches!(self.last_wish, Some(Wish::Shutdown | Wish::Unhealthy)) {
            self.last_wish = Some(wish);
            let known_allocation = self.stored.last_allocated().map(String::from);
            self.queued.state = Some(StateRequest { wish, made_at: now, known_allocation });
        }
    }

    /// Whether the game has asked for a state and has not said goodbye, so that it may still need the SDK.
    pub fn game_is_under_way(&self) -> bool {
        self.last_wish.is_some_and(|wish| wish != Wish::Shutdown) && self.stored.status.state != State::Shutdown
    }

    pub fn set_label(&mut self, key: &str, value: String) -> Result<(), SdkError> {
        let key = format!("{}{key}", names::SDK_PREFIX);
        if let Some(fault) = syntax::label_key(&key) {
            return Err(SdkError::InvalidMetadata(format!("invalid label key {key:?}: {fault}")));
        }
        if let Some(fault) = syntax::label_value(&value) {
            return Err(SdkError::InvalidMetadata(format!("invalid label value {value:?}: {fault}")));
        }
        self.queued.marks.labels.insert(key, value);
        Ok(())
    }

    pub fn set_annotation(&mut self, key: &str, value: String) -> Result<(), SdkError> {
        // Room is left for the annotations that an allocation adds.
        const LIMIT: usize = syntax::MAX_ANNOTATION_BYTES - 4096;
        let key = format!("{}{key}", names::SDK_PREFIX);
        if let Some(fault) = syntax::annotation_key(&key) {
            return Err(SdkError::InvalidMetadata(format!("invalid annotation key {key:?}: {fault}")));
        }
        let layers = [self.stored.annotations(), &self.sent.marks.annotations, &self.queued.marks.annotations];
        let merged: std::collections::BTreeMap<_, _> = layers.into_iter().flatten().chain([(&key, &value)]).collect();
        if merged.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() > LIMIT {
            return Err(SdkError::InvalidMetadata(format!("annotations may hold {LIMIT} bytes in all")));
        }
        self.queued.marks.annotations.insert(key, value);
        Ok(())
    }

    /// With the changes that are not stored yet.
    pub fn counter(&self, name: &str) -> Result<Counter, SdkError> {
        let mut counter = *self.stored.status.counters.get(name).ok_or_else(|| SdkError::NoCounter(name.into()))?;
        let edits = [&self.sent, &self.queued].into_iter().filter_map(|edits| edits.counters.get(name));
        edits.for_each(|edit| edit.apply(&mut counter));
        Ok(counter)
    }

    pub fn update_counter(&mut self, name: &str, update: CounterUpdate) -> Result<Counter, SdkError> {
        if update.capacity.is_none() && update.count.is_none() && update.difference == 0 {
            return Err(SdkError::EmptyCounterUpdate);
        }
        let before = self.counter(name)?;
        let capacity = update.capacity.unwrap_or(before.capacity);
        if capacity < 0 {
            return Err(SdkError::CounterCapacity(capacity));
        }
        let reset = update.count.or((before.count > capacity).then_some(capacity));
        let base = i128::from(reset.unwrap_or(before.count));
        if let Some(count) = [base, base + i128::from(update.difference)]
            .into_iter()
            .find(|count| !(0..=capacity.into()).contains(count))
        {
            return Err(SdkError::Count { count, capacity });
        }

        let edit = self.queued.counters.entry(name.into()).or_default();
        edit.capacity = update.capacity.or(edit.capacity);
        if reset.is_some() {
            (edit.count, edit.difference) = (reset, 0);
        }
        edit.difference = edit.difference.saturating_add(update.difference);
        self.counter(name)
    }

    /// With the changes that are not stored yet.
    pub fn list(&self, name: &str) -> Result<List, SdkError> {
        let mut list = self.stored.status.lists.get(name).ok_or_else(|| SdkError::NoList(name.into()))?.clone();
        let edits = [&self.sent, &self.queued].into_iter().filter_map(|edits| edits.lists.get(name));
        edits.for_each(|edit| edit.apply(&mut list));
        Ok(list)
    }

    /// Values that stay keep their order, and new ones follow while there is room.
    pub fn update_list(
        &mut self,
        name: &str,
        capacity: Option<i64>,
        values: Option<&[String]>,
    ) -> Result<List, SdkError> {
        if let Some(capacity) = capacity.filter(|capacity| !(0..=self.max_list_capacity).contains(capacity)) {
            return Err(SdkError::ListCapacity { capacity, max: self.max_list_capacity });
        }
        let before = self.list(name).map_err(|_| SdkError::NoListToUpdate(name.into()))?;
        let mut after = before.clone();
        after.values.retain(|value| values.is_none_or(|values| values.contains(value)));
        after.set_capacity(capacity.unwrap_or(before.capacity));
        after.add(values.unwrap_or_default());
        self.check_growth(byte_size(&after.values).saturating_sub(byte_size(&before.values)))?;

        let edit = self.queued.lists.entry(name.into()).or_default();
        edit.capacity = capacity.or(edit.capacity);
        before.values.iter().filter(|value| !after.values.contains(value)).for_each(|value| edit.remove(value));
        edit.added.extend(after.values.into_iter().filter(|value| !before.values.contains(value)));
        self.list(name)
    }

    pub fn add_value(&mut self, name: &str, value: String) -> Result<List, SdkError> {
        let list = self.list(name)?;
        if list.available() <= 0 {
            return Err(SdkError::ListFull { capacity: list.capacity, size: list.count() });
        }
        if list.values.contains(&value) {
            return Err(SdkError::Duplicate { value, list: name.into() });
        }
        self.check_growth(value.len())?;
        self.queued.lists.entry(name.into()).or_default().added.push(value);
        self.list(name)
    }

    /// A write that is too large would be refused, and take the game's other changes with it.
    fn check_growth(&self, bytes: usize) -> Result<(), SdkError> {
        let stored = self.stored.status.lists.values().map(|list| byte_size(&list.values));
        let added = self.sent.lists.values().chain(self.queued.lists.values()).map(|edit| byte_size(&edit.added));
        if bytes > 0 && stored.chain(added).sum::<usize>() + bytes > MAX_LIST_BYTES {
            Err(SdkError::ListBytes)
        } else {
            Ok(())
        }
    }

    pub fn remove_value(&mut self, name: &str, value: String) -> Result<List, SdkError> {
        if !self.list(name)?.values.contains(&value) {
            return Err(SdkError::Absent { value, list: name.into() });
        }
        let edit = self.queued.lists.entry(name.into()).or_default();
        edit.remove(&value);
        // Both the game and a matchmaker may have added it.
        if self.stored.status.lists[name].values.contains(&value) {
            edit.removed.insert(value);
        }
        self.list(name)
    }
}

fn byte_size(values: &[String]) -> usize {
    values.iter().map(String::len).sum()
}

fn reservation_end(server: &GameServer) -> Option<Timestamp> {
    let is_reserved = server.status.state == State::Reserved && !server.is_deleting();
    server.status.reserved_until.as_ref().filter(|_| is_reserved).map(|until| until.0)
}
