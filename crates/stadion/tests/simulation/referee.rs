//! Judges each stored version of each server, and each answer, against what the games really did.

use std::{
    collections::{BTreeMap, BTreeSet},
    pin::pin,
    sync::Arc,
};

use futures::StreamExt;
use kube::{Client, runtime::watcher};
use parking_lot::Mutex;
use stadion_api::{
    allocation::{AllocationState, AllocationStatus},
    game_server::{GameServer, State},
    meta::{Key, Object},
    remote::{Remote, Seen},
};

/// Begins the tickets that are also request ids, and so may be asked for more than once.
pub const WITH_ID: &str = "id-";

#[derive(Clone, Default)]
pub struct Referee(Arc<Mutex<Facts>>);

#[derive(Default)]
struct Facts {
    history: Vec<String>,
    servers: BTreeMap<Key, GameServer>,
    /// Games that have died or said goodbye.
    over: BTreeSet<Key>,
    /// The allocation after which each game last said Ready.
    given_back: BTreeMap<Key, Option<String>>,
    /// The server on which each request was stored.
    taken: BTreeMap<String, String>,
    turned_away: BTreeSet<String>,
    /// For each id: every server that it has had, and the one whose match is still on.
    ever_held: BTreeSet<(String, String)>,
    holders: BTreeMap<String, Key>,
}

impl Referee {
    pub fn follow(&self, client: &Client) {
        let (referee, versions) =
            (self.clone(), Remote::<GameServer>::new(client).watch("", watcher::Config::default()));
        tokio::spawn(async move {
            let mut versions = pin!(versions);
            while let Some(seen) = versions.next().await {
                match seen {
                    Seen::Listed(server) | Seen::Changed(server) => referee.0.lock().judge(server),
                    Seen::Deleted { key, .. } => referee.0.lock().forget(&key),
                    _ => {}
                }
            }
        });
    }

    pub fn note(&self, what: impl Into<String>) {
        self.0.lock().note(what.into());
    }

    pub fn history(&self) -> Vec<String> {
        self.0.lock().history.clone()
    }

    pub fn is_over(&self, key: &Key) -> bool {
        self.0.lock().over.contains(key)
    }

    pub fn game_started(&self, key: &Key) {
        self.0.lock().over.remove(key);
    }

    pub fn game_died(&self, key: &Key) {
        self.note(format!("the game of {key} is over"));
        self.0.lock().over.insert(key.clone());
    }

    pub fn game_gave_back(&self, key: &Key, allocation: Option<String>) {
        self.note(format!("the game of {key} says Ready again"));
        self.0.lock().given_back.insert(key.clone(), allocation);
    }

    pub fn pod_deleted(&self, key: &Key) {
        let mut facts = self.0.lock();
        let has_match = facts.servers.get(key).is_some_and(|server| server.status.state == State::Allocated);
        assert!(!facts.over.insert(key.clone()) || !has_match, "the Pod of the running match on {key} was deleted");
    }

    pub fn holder(&self, ticket: &str) -> Option<Key> {
        self.0.lock().holders.get(ticket).cloned()
    }

    /// `held_before` is the [`Self::holder`] at the time of asking.
    pub fn answered(&self, ticket: &str, answer: &AllocationStatus, held_before: Option<Key>) {
        let mut facts = self.0.lock();
        facts.note(format!("{ticket} is answered {:?} {}", answer.state, answer.game_server_name));
        let promised = (answer.state == AllocationState::Allocated).then_some(&answer.game_server_name);
        if ticket.starts_with(WITH_ID) {
            let is_stored = |name: &String| facts.ever_held.contains(&(ticket.into(), name.clone()));
            assert!(promised.is_none_or(is_stored), "{ticket} was told of a server that it never had");
            let held = held_before.filter(|key| facts.holders.get(ticket) == Some(key));
            return assert!(held.is_none_or(|key| key.name() == answer.game_server_name), "{ticket} lost its server");
        }
        assert_eq!(facts.taken.get(ticket), promised, "what is stored for {ticket} is not what it was told");
        facts.turned_away.extend(promised.is_none().then(|| ticket.into()));
    }
}

/// The requests that a version holds: a list of them on a shared server, or else the last.
fn tickets(server: &GameServer) -> BTreeSet<&str> {
    let seated = server.status.lists.values().flat_map(|list| &list.values).map(String::as_str);
    seated.chain(server.annotation("ticket")).collect()
}

impl Facts {
    fn note(&mut self, what: String) {
        self.history.push(format!("{:>9.3} {what}", crate::elapsed().as_secs_f64()));
    }

    /// A set may use the name again, if it never heard that its creation landed.
    fn forget(&mut self, key: &Key) {
        self.note(format!("{key} is gone"));
        self.servers.remove(key);
        self.holders.retain(|_, holder| holder != key);
    }

    fn judge(&mut self, new: GameServer) {
        let (key, is, leaving) = (new.key(), new.status.state, if new.is_deleting() { ", deleting" } else { "" });
        self.note(format!("{key} is {is}{leaving} {:?}", tickets(&new)));
        let Some(old) = self.servers.insert(key.clone(), new.clone()) else { return };
        let (was, is_over) = (old.status.state, self.over.contains(&key));

        if is != State::Allocated || new.is_deleting() {
            self.holders.retain(|_, holder| *holder != key);
        }
        let is_new_match = was != State::Allocated && is == State::Allocated;
        let earlier = if is_new_match { BTreeSet::new() } else { tickets(&old) };
        for ticket in tickets(&new).difference(&earlier) {
            let is_open = was == State::Ready || (was == State::Allocated && !new.status.counters.is_empty());
            assert!(is_open && !old.is_deleting(), "{key} was handed out while {was}");
            if ticket.starts_with(WITH_ID) {
                self.ever_held.insert((ticket.to_string(), key.name().into()));
                assert_eq!(self.holders.insert(ticket.to_string(), key.clone()), None, "{ticket} has two matches");
                continue;
            }
            assert_eq!(self.taken.insert(ticket.to_string(), key.name().into()), None, "{ticket} took two servers");
            assert!(!self.turned_away.contains(*ticket), "{ticket} was turned away and then took {key}");
        }
        for seats in new.status.counters.values() {
            assert_eq!(seats.count, tickets(&new).len() as i64, "{key} counts other seats than it gave");
        }
        if was == State::Allocated && (is != State::Allocated || new.is_deleting()) {
            let gave_back = self.given_back.get(&key).is_some_and(|stamp| stamp.as_deref() == old.last_allocated());
            assert!(is_over || (gave_back && is == State::RequestReady), "the match on {key} was ended: {is}{leaving}");
        }
        assert!(is != State::Unhealthy || is_over, "{key} was taken for dead while its game lives");
        assert!(is.is_final() || !was.is_final(), "{key} came back from {was}");
    }
}
