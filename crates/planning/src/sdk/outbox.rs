//! The stored GameServer, and the game's changes that have yet to reach it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use stadion_api::{
    game_server::{GameServer, MAX_LIST_CAPACITY, State},
    meta::{Object, Time},
    names, syntax,
};

use super::{
    SdkError,
    edits::{Edits, StateRequest, Wish},
};

/// Every component keeps and indexes a server's labels.
const MAX_LABELS: usize = 1000;

pub struct Outbox {
    pub(super) stored: GameServer,
    /// Being written, and retried until it lands.
    pub(super) sent: Edits,
    sent_id: String,
    pub(super) queued: Edits,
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

    /// For a server that is stored nowhere: the changes hold at once, and no state is final.
    /// Returns whether watchers should hear of it, which they do not for counters and lists.
    pub fn settle(&mut self, now: Timestamp) -> bool {
        let edits = std::mem::take(&mut self.queued);
        self.last_wish = None;
        edits.apply_data(&mut self.stored);
        let has_lapsed = reservation_end(&self.stored).is_some_and(|end| end <= now);
        let wish = edits.state.as_ref().map(|request| request.wish).or(has_lapsed.then_some(Wish::Ready));
        if let Some(wish) = wish {
            let after = |seconds| now.checked_add(SignedDuration::from_secs(seconds)).ok().filter(|_| seconds > 0);
            let status = &mut self.stored.status;
            (status.state, status.reserved_until) = match wish {
                Wish::Ready => (State::Ready, None),
                Wish::Reserve { seconds } => (State::Reserved, after(seconds).map(Time)),
                Wish::Allocate => (State::Allocated, None),
                Wish::Shutdown => (State::Shutdown, None),
                Wish::Unhealthy => (State::Unhealthy, None),
            };
        }
        wish.is_some() || !edits.marks.is_empty() || edits.touches_players()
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
        let (given, key) = (key, format!("{}{key}", names::SDK_PREFIX));
        if let Some(fault) = syntax::label_key(&key) {
            return Err(SdkError::InvalidMetadata(format!("invalid label key {given:?}: {fault}")));
        }
        if let Some(fault) = syntax::label_value(&value) {
            return Err(SdkError::InvalidMetadata(format!("invalid label value {value:?} for key {given:?}: {fault}")));
        }
        let layers = [self.stored.labels(), &self.sent.marks.labels, &self.queued.marks.labels];
        let is_new = !layers.iter().any(|labels| labels.contains_key(&key));
        if is_new && layers.into_iter().flat_map(|labels| labels.keys()).collect::<BTreeSet<_>>().len() >= MAX_LABELS {
            return Err(SdkError::InvalidMetadata(format!("a server may have {MAX_LABELS} labels")));
        }
        self.queued.marks.labels.insert(key, value);
        Ok(())
    }

    pub fn set_annotation(&mut self, key: &str, value: String) -> Result<(), SdkError> {
        // Room is left for the annotations that an allocation adds.
        const LIMIT: usize = syntax::MAX_ANNOTATION_BYTES - 4096;
        let (given, key) = (key, format!("{}{key}", names::SDK_PREFIX));
        if let Some(fault) = syntax::annotation_key(&key) {
            return Err(SdkError::InvalidMetadata(format!("invalid annotation key {given:?}: {fault}")));
        }
        let layers = [self.stored.annotations(), &self.sent.marks.annotations, &self.queued.marks.annotations];
        let merged: BTreeMap<_, _> = layers.into_iter().flatten().chain([(&key, &value)]).collect();
        if merged.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() > LIMIT {
            return Err(SdkError::InvalidMetadata(format!("annotations may hold {LIMIT} bytes in all")));
        }
        self.queued.marks.annotations.insert(key, value);
        Ok(())
    }
}

fn reservation_end(server: &GameServer) -> Option<Timestamp> {
    let is_reserved = server.status.state == State::Reserved && !server.is_deleting();
    server.status.reserved_until.as_ref().filter(|_| is_reserved).map(|until| until.0)
}
