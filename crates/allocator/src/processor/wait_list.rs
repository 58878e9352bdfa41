//! The requests that found no server and wait for one.
//!
//! The wait list holds their callers and deadlines, and reports them to the autoscalers. The
//! [`Matcher`] indexes their selectors, and knows which of them a changed server can serve. Methods
//! here take the matcher so that both always hold the same requests.
//!
//! Nothing polls. A request is touched when it begins to wait, and next when a server turns up for
//! it, its time is up or its caller leaves.

use std::collections::BTreeSet;

use stadion_api::{
    allocation::{AllocationState, AllocationStatus},
    hash::HashMap,
};
use stadion_planning::{
    allocation::{ArrivalSeq, Matcher},
    autoscale::demand::DemandKey,
};
use tokio::time::Instant;

use super::queued_request::QueuedRequest;
use crate::{
    demand::{DemandReporter, EncodedKey},
    error::{AllocationError, AllocationResult},
    metrics::WaitingGauge,
};

const MAX_WAITERS_PER_NAMESPACE: usize = 10_000;
/// While more requests than this wait in a namespace, further ones are reported by the names of
/// their Fleets alone. Thousands of different selectors would otherwise be written to the API
/// server twice a second.
const MAX_EXACTLY_REPORTED: usize = 1000;

struct Waiter {
    request: QueuedRequest,
    deadline: Instant,
    /// The key under which the autoscalers count the request. `None` if no new server could serve
    /// it.
    reported_as: Option<EncodedKey>,
}

pub(super) struct WaitList {
    waiters: HashMap<ArrivalSeq, Waiter>,
    /// The keys of `waiters`, by the end of their wait.
    deadlines: BTreeSet<(Instant, ArrivalSeq)>,
    demand: DemandReporter,
    gauge: WaitingGauge,
    is_closed: bool,
}

impl WaitList {
    pub fn new(demand: DemandReporter) -> Self {
        Self {
            waiters: HashMap::default(),
            deadlines: BTreeSet::new(),
            demand,
            gauge: WaitingGauge::new(),
            is_closed: false,
        }
    }

    /// Lets a request that has found no server wait for one. If it did not ask to wait, or cannot,
    /// it is answered at once.
    pub fn wait_or_reject(&mut self, request: QueuedRequest, matcher: &mut Matcher) {
        if request.is_first_look {
            request.answer(no_server());
            return;
        }
        let Some(deadline) = request.wait_until.filter(|until| *until > Instant::now()) else {
            self.reject(request, no_server());
            return;
        };

        if self.is_closed {
            self.reject(request, Err(AllocationError::Stopping));
        } else if matcher.waiter_count(&request.namespace) >= MAX_WAITERS_PER_NAMESPACE {
            let reason = format!(
                "{MAX_WAITERS_PER_NAMESPACE} allocations already wait for a server \
                 in the namespace {}",
                request.namespace
            );
            self.reject(request, Err(AllocationError::Overloaded(reason)));
        } else {
            self.insert(request, deadline, matcher);
        }
    }

    /// Answers a request that will not wait. Autoscalers still hear of it, so that a Fleet that has
    /// scaled to zero wakes.
    fn reject(&self, request: QueuedRequest, result: AllocationResult) {
        if let Some(key) = DemandKey::from_request(&request.namespace, &request.spec) {
            self.demand.add_rejected(&key);
        }
        request.answer(result);
    }

    fn insert(&mut self, mut request: QueuedRequest, deadline: Instant, matcher: &mut Matcher) {
        let arrival = request.arrival;
        let cursor = std::mem::take(&mut request.cursor);
        matcher.add_waiter(&request.namespace, arrival, request.spec.clone(), cursor);

        let waiter_count = matcher.waiter_count(&request.namespace);
        self.gauge.set(&request.namespace, waiter_count);
        let reported_as = self.report_waiting(&request, waiter_count);

        self.deadlines.insert((deadline, arrival));
        self.waiters.insert(
            arrival,
            Waiter {
                request,
                deadline,
                reported_as,
            },
        );
    }

    fn report_waiting(&self, request: &QueuedRequest, waiter_count: usize) -> Option<EncodedKey> {
        let mut key = DemandKey::from_request(&request.namespace, &request.spec)?;
        if waiter_count > MAX_EXACTLY_REPORTED
            && let Some(shared_key) = key.by_fleet_name()
        {
            key = shared_key;
        }
        Some(self.demand.add_waiting(&key))
    }

    /// Ends a request's wait without answering it. Returns `None` if it is not waiting.
    pub fn remove(&mut self, arrival: ArrivalSeq, matcher: &mut Matcher) -> Option<QueuedRequest> {
        let waiter = self.waiters.remove(&arrival)?;
        self.deadlines.remove(&(waiter.deadline, arrival));
        let namespace = &waiter.request.namespace;
        matcher.remove_waiter(namespace, arrival);
        self.gauge.set(namespace, matcher.waiter_count(namespace));
        if let Some(key) = &waiter.reported_as {
            self.demand.remove_waiting(key);
        }
        Some(waiter.request)
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.deadlines.first().map(|(deadline, _)| *deadline)
    }

    /// Tells the requests whose time is up that there is no server.
    pub fn expire(&mut self, matcher: &mut Matcher) {
        let now = Instant::now();
        while let Some(&(deadline, arrival)) = self.deadlines.first()
            && deadline <= now
            && let Some(request) = self.remove(arrival, matcher)
        {
            request.answer(no_server());
        }
    }

    /// Answers every waiting request, and every later one that would wait, with
    /// [`AllocationError::Stopping`], so that it goes to another processor.
    pub fn close(&mut self, matcher: &mut Matcher) {
        self.is_closed = true;
        while let Some(&(_, arrival)) = self.deadlines.first()
            && let Some(request) = self.remove(arrival, matcher)
        {
            request.answer(Err(AllocationError::Stopping));
        }
    }
}

fn no_server() -> AllocationResult {
    Ok(AllocationStatus::without_server(
        AllocationState::UnAllocated,
    ))
}
