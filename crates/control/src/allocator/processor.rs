//! The single writer of allocations.
//!
//! A request is applied to the index at once, so the next one sees the server as taken, or with one seat fewer.
//! What arrives for one server is merged into one write, and answered after that write. Every write is guarded by
//! `resourceVersion`, so a second processor would cost retries and never a double allocation.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use stadion_api::{
    allocation::{AllocationSpec, AllocationState, AllocationStatus},
    clock,
    events::Recorder,
    game_server::{GameServer, Scheduling, State},
    hash::{HashMap, HashSet},
    meta::{Key, Marks, Object},
};
use stadion_planning::allocation::{self, FailedAction, Index, requests};
use tokio::{
    sync::{Notify, OwnedMutexGuard, oneshot},
    task::JoinSet,
    time::{Instant, sleep_until},
};

use super::{
    AllocationError,
    claims::{Claims, RequestId},
    line::Line,
    waiting::WaitingRoom,
    write::{Outcome, secure, write},
};
use crate::{cache::Cache, metrics};

/// How often a request may lose its server to another writer before it is answered with Contention.
const MAX_LOST_RACES: u32 = 16;
const LOST_RACES_BEFORE_SCATTERING: u32 = 3;
/// Bounds the work that is done again when a write to a shared server fails.
const MAX_CLAIMS: usize = 1024;
/// A refusal may be the server's fault, as when its annotations are full, so a request tries this many.
const MAX_REFUSALS: usize = 3;
/// With this many writes under way, an Event would only make callers wait longer.
const RUSH_WRITES: usize = 32;

pub struct Request {
    pub namespace: String,
    pub spec: AllocationSpec,
    pub id: Option<RequestId>,
    /// Holds duplicates back until its write has ended, even if its caller has left.
    pub _turn: Option<Arc<OwnedMutexGuard<()>>>,
    /// How long it may wait for a server to turn up.
    pub waits_until: Option<Instant>,
    /// Its place in the order of arrival.
    pub arrival: u64,
    pub lost_races: u32,
    /// It was part of a refused write, and may be the cause.
    pub writes_alone: bool,
    /// The servers on which it was refused, and why.
    pub refusals: Vec<(Key, String)>,
    pub reply: oneshot::Sender<Result<AllocationStatus, AllocationError>>,
}

/// A request that has a server in memory, and not yet in the store.
struct Claim {
    request: Request,
    /// Which of the request's selectors found the server.
    selector: Option<usize>,
    /// The server with this claim and all before it applied.
    result: Arc<GameServer>,
    failed_actions: Vec<FailedAction>,
}

/// The claims on one server.
struct Slot {
    stored: Arc<GameServer>,
    claims: Vec<Claim>,
    /// How many of the first claims are being written.
    writing: usize,
}

pub struct Processor {
    servers: Cache<GameServer>,
    id_claims: Arc<Claims>,
    events: Recorder,
    parallel_writes: usize,
    index: Index,
    changed: Arc<(Mutex<HashSet<Key>>, Notify)>,
    slots: HashMap<Key, Slot>,
    unwritten: Vec<Key>,
    claim_count: usize,
    /// Requests that go before those in the line.
    next_up: VecDeque<Request>,
    writes: JoinSet<(Key, Outcome)>,
}

impl Processor {
    pub fn new(servers: Cache<GameServer>, id_claims: Arc<Claims>, events: Recorder, parallel_writes: usize) -> Self {
        let changed = Arc::new((Mutex::new(HashSet::default()), Notify::new()));
        let inbox = changed.clone();
        servers.subscribe(move |key, old, new| {
            if [old, new].into_iter().flatten().any(|server| allocation::is_candidate(server)) {
                inbox.0.lock().insert(key.clone());
                inbox.1.notify_one();
            }
        });
        Self {
            servers,
            id_claims,
            events,
            parallel_writes,
            index: Index::new(fastrand::u64(..)),
            changed,
            slots: HashMap::default(),
            unwritten: Vec::new(),
            claim_count: 0,
            next_up: VecDeque::new(),
            writes: JoinSet::new(),
        }
    }

    pub async fn run(mut self, line: Arc<Line>, mut waiting: WaitingRoom) {
        loop {
            let (next_tick, writes_before) = (waiting.next_tick(), self.writes.len());
            tokio::select! {
                biased;
                () = sleep_until(next_tick.unwrap_or_else(Instant::now)), if next_tick.is_some() => {
                    waiting.tick(line.is_stopping());
                }
                Some(written) = self.writes.join_next() => self.finish(written.expect("a write does not panic")),
                () = line.arrival.notified() => {}
                () = self.changed.1.notified() => {}
            }
            while let Some(written) = self.writes.try_join_next() {
                self.finish(written.expect("a write does not panic"));
            }
            let changed = std::mem::take(&mut *self.changed.0.lock());
            for key in changed.iter().filter(|key| !self.slots.contains_key(key)) {
                self.index.set(key, self.servers.get(key));
            }
            while self.has_room()
                && let Some(request) = self.next_up.pop_front()
            {
                self.claim(request).into_iter().for_each(|unserved| waiting.admit(unserved));
            }
            if !changed.is_empty() || self.writes.len() < writes_before {
                waiting.offer(|request| if self.has_room() { self.claim(request) } else { Some(request) });
            }
            let mut arrivals = line.present();
            while self.has_room()
                && let Some(request) = arrivals.next()
            {
                self.claim(request).into_iter().for_each(|unserved| waiting.admit(unserved));
            }
            for key in std::mem::take(&mut self.unwritten) {
                self.start_write(key);
            }
        }
    }

    /// While the store stalls, requests wait without a server, so those that expire take none.
    fn has_room(&self) -> bool {
        self.slots.len() < self.parallel_writes && self.claim_count < MAX_CLAIMS
    }

    /// Gives back a request for which there is no server.
    fn claim(&mut self, mut request: Request) -> Option<Request> {
        if request.reply.is_closed() {
            return None;
        }
        let refused = request.refusals.iter().map(|(key, _)| key);
        let Some(server) = self.index.pick_but(refused, &request.namespace, &request.spec) else {
            let Some((_, reason)) = request.refusals.pop() else { return Some(request) };
            drop(request.reply.send(Err(AllocationError::NotStored(reason))));
            return None;
        };
        self.claim_on(server, request);
        None
    }

    fn claim_on(&mut self, server: Arc<GameServer>, request: Request) {
        let (key, selector) = (server.key(), allocation::first_match(&request.spec, &server));
        let (mut result, mut failed_actions, now) = (GameServer::clone(&server), Vec::new(), clock::now());
        if request.id.as_ref().is_none_or(|id| !requests::has_served(&server, &id.0, now)) {
            failed_actions = allocation::allocate(&mut result, &request.spec, now);
            request.id.as_ref().inspect(|id| requests::remember(&mut result, &id.0, now));
        }
        let result = Arc::new(result);
        self.index.set(&key, Some(result.clone()));
        let slot = self.slots.entry(key).or_insert_with_key(|key| {
            self.unwritten.push(key.clone());
            Slot { stored: server, claims: Vec::new(), writing: 0 }
        });
        slot.claims.push(Claim { request, selector, result, failed_actions });
        self.claim_count += 1;
    }

    fn start_write(&mut self, key: Key) {
        let Some(slot) = self.slots.get_mut(&key) else { return };
        // Two values for one label or annotation need two writes, or the game would never see the first.
        let mut merged = Marks::default();
        let fits = |claim: &&Claim| {
            let marks = &claim.request.spec.metadata;
            let clashes = marks.clash_with(&merged) || claim.request.writes_alone;
            merged.labels.extend(marks.labels.clone());
            merged.annotations.extend(marks.annotations.clone());
            !clashes
        };
        slot.writing = slot.claims.iter().take_while(fits).count().max(1);
        let (servers, stored, result) =
            (self.servers.clone(), slot.stored.clone(), slot.claims[slot.writing - 1].result.clone());
        let ids = slot.claims[..slot.writing].iter().filter_map(|claim| claim.request.id.clone()).collect();
        let id_claims = self.id_claims.clone();
        self.writes.spawn(async move {
            match secure(&id_claims, ids, &stored).await {
                Some(outcome) => (key, outcome),
                None => (key, write(&servers, &stored, &result).await),
            }
        });
    }

    fn finish(&mut self, (key, outcome): (Key, Outcome)) {
        let Some(Slot { stored, claims, writing }) = self.slots.remove(&key) else { return };
        self.claim_count -= claims.len();
        // A version that is known to be history stays out, or every request would try it first.
        let is_history =
            |server: &Arc<GameServer>| outcome == Outcome::Outdated && server.revision() == stored.revision();
        self.index.set(&key, self.servers.get(&key).filter(|server| !is_history(server)));
        if outcome == Outcome::Landed && self.slots.len() < RUSH_WRITES {
            self.events.normal(&*claims[0].result, State::Allocated, "Allocated");
        }
        let mut again = Vec::new();
        for (position, Claim { mut request, selector, result, failed_actions }) in claims.into_iter().enumerate() {
            // Sent to choose again, most would wait behind another server's write, and then another's.
            if position >= writing
                && outcome == Outcome::Landed
                && !request.reply.is_closed()
                && let Some(server) = self.index.get(&key)
                && allocation::first_match(&request.spec, server) == selector
            {
                self.claim_on(server.clone(), request);
                continue;
            }
            let answer = match &outcome {
                // It was worked out on a version that is now history.
                _ if position >= writing => None,
                Outcome::Landed => {
                    failed_actions
                        .into_iter()
                        .for_each(|failed| self.events.warning(&*result, failed.reason, failed.message));
                    metrics::allocations::note_attempts(request.lost_races + 1);
                    Some(Ok(AllocationStatus::allocated(&result)))
                }
                Outcome::Repeated(served) => {
                    let own = served.iter().find(|(id, _)| request.id.as_ref() == Some(id));
                    own.map(|(_, server)| Ok(AllocationStatus::allocated(server)))
                }
                Outcome::LostRace | Outcome::Outdated => {
                    request.lost_races += 1;
                    // Processors that rank alike would keep meeting at the same server.
                    if request.lost_races >= LOST_RACES_BEFORE_SCATTERING {
                        request.spec.scheduling = Scheduling::Distributed;
                    }
                    (request.lost_races >= MAX_LOST_RACES)
                        .then(|| Ok(AllocationStatus::without_server(AllocationState::Contention)))
                }
                Outcome::Refused(_) if writing > 1 => {
                    request.writes_alone = true;
                    None
                }
                Outcome::Refused(reason) if request.refusals.len() + 1 < MAX_REFUSALS => {
                    request.refusals.push((key.clone(), reason.clone()));
                    None
                }
                Outcome::Refused(reason) | Outcome::Failed(reason) => {
                    Some(Err(AllocationError::NotStored(reason.clone())))
                }
            };
            match answer {
                Some(answer) => drop(request.reply.send(answer)),
                None => again.push(request),
            }
        }
        again.into_iter().rev().for_each(|request| self.next_up.push_front(request));
    }
}
