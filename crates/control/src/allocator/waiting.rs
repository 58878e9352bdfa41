//! The requests that wait for a server to turn up, and the shapes of those that were turned away.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use stadion_api::{
    allocation::{AllocationState, AllocationStatus, Selector},
    hash::HashMap,
};
use stadion_planning::autoscale::demand::Shape;
use tokio::{sync::watch, time::Instant};

use super::{AllocationError, processor::Request};

const MAX_WAITING: usize = 10_000;
const MAX_TURNED_AWAY: usize = 64;
/// Long enough for an autoscaler to hear of it.
const TURNED_AWAY_MEMORY: Duration = Duration::from_secs(5);
const TICK: Duration = Duration::from_millis(50);

/// If the first request of a group finds no server, neither would the others.
#[derive(PartialEq, Eq, Hash)]
struct Group {
    namespace: String,
    selectors: Vec<Selector>,
    shape: Option<Shape>,
}

#[derive(Default)]
pub struct WaitingRoom {
    /// Each in order of arrival.
    groups: HashMap<Arc<Group>, BTreeMap<u64, Request>>,
    count: usize,
    turned_away: HashMap<Shape, Instant>,
    last_tick: Option<Instant>,
    /// For the autoscalers.
    pub unmet: watch::Sender<Vec<(Shape, u32)>>,
}

fn no_server(request: Request) {
    drop(request.reply.send(Ok(AllocationStatus::without_server(AllocationState::UnAllocated))));
}

impl WaitingRoom {
    /// Takes a request that has found no server. One that will not wait is answered.
    pub fn admit(&mut self, request: Request) {
        let shape = Shape::of(&request.namespace, &request.spec);
        if request.waits_until.is_none_or(|until| until <= Instant::now()) {
            let has_room =
                |shape: &Shape| self.turned_away.len() < MAX_TURNED_AWAY || self.turned_away.contains_key(shape);
            shape.filter(has_room).map(|shape| self.turned_away.insert(shape, Instant::now()));
            return no_server(request);
        }
        if self.count >= MAX_WAITING {
            let full = AllocationError::Overloaded(format!("{MAX_WAITING} allocations already wait for a server"));
            return drop(request.reply.send(Err(full)));
        }
        let selectors = request.spec.selectors_in_order().cloned().collect();
        let group = Arc::new(Group { namespace: request.namespace.clone(), selectors, shape });
        self.groups.entry(group).or_default().insert(request.arrival, request);
        self.count += 1;
    }

    /// Offers the requests in order of arrival. `serve` gives back one that must go on waiting.
    pub fn offer(&mut self, mut serve: impl FnMut(Request) -> Option<Request>) {
        let head =
            |group: &Arc<Group>, requests: &BTreeMap<u64, Request>| Some((*requests.keys().next()?, group.clone()));
        let mut heads: BTreeMap<_, _> =
            self.groups.iter().filter_map(|(group, requests)| head(group, requests)).collect();
        while let Some((arrival, group)) = heads.pop_first()
            && let Some(requests) = self.groups.get_mut(&group)
        {
            match requests.remove(&arrival).and_then(&mut serve) {
                Some(request) => drop(requests.insert(arrival, request)),
                None => {
                    self.count -= 1;
                    heads.extend(head(&group, requests));
                }
            }
        }
    }

    /// `None` while there is nothing to time.
    pub fn next_tick(&self) -> Option<Instant> {
        let is_idle = self.groups.is_empty() && self.turned_away.is_empty();
        (!is_idle).then(|| self.last_tick.map_or_else(Instant::now, |last| last + TICK))
    }

    /// Lets go of those whose time is up, or of all if the processor `is_stopping`, and reports the rest.
    pub fn tick(&mut self, is_stopping: bool) {
        let now = *self.last_tick.insert(Instant::now());
        let must_go = |_: &u64, request: &mut Request| {
            is_stopping || request.reply.is_closed() || request.waits_until <= Some(now)
        };
        for (_, request) in self.groups.values_mut().flat_map(|requests| requests.extract_if(.., must_go)) {
            self.count -= 1;
            if is_stopping { drop(request.reply.send(Err(AllocationError::Stopping))) } else { no_server(request) }
        }
        self.groups.retain(|_, requests| !requests.is_empty());
        self.turned_away.retain(|_, at| now < *at + TURNED_AWAY_MEMORY);

        let waiting =
            self.groups.iter().filter_map(|(group, requests)| Some((group.shape.clone()?, requests.len() as u32)));
        let unmet: Vec<_> = waiting.chain(self.turned_away.keys().map(|shape| (shape.clone(), 0))).collect();
        self.unmet.send_if_modified(|reported| std::mem::replace(reported, unmet) != *reported);
    }
}
