//! The requests that wait for the processor, in order of arrival.

use std::{collections::VecDeque, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use super::{AllocationError, processor::Request};

const MAX_WAITING: usize = 10_000;
/// How long a request may outstay its caller. Behind a stalled store, retries would otherwise pile up.
const SWEEP_PERIOD: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Line {
    waiting: Mutex<Waiting>,
    pub arrival: Notify,
}

#[derive(Default)]
struct Waiting {
    requests: VecDeque<Request>,
    swept: Option<Instant>,
    arrivals: u64,
    is_stopping: bool,
}

impl Line {
    pub fn join(&self, mut request: Request) -> Result<(), AllocationError> {
        let mut waiting = self.waiting.lock();
        if waiting.swept.is_none_or(|swept| swept.elapsed() >= SWEEP_PERIOD) {
            waiting.requests.retain(|request| !request.reply.is_closed());
            waiting.swept = Some(Instant::now());
        }
        if waiting.requests.len() >= MAX_WAITING {
            return Err(AllocationError::Overloaded(format!("{MAX_WAITING} allocations are already waiting")));
        }
        waiting.arrivals += 1;
        request.arrival = waiting.arrivals;
        waiting.requests.push_back(request);
        self.arrival.notify_one();
        Ok(())
    }

    /// From now on, a request that would wait for a server is sent away, to ask another processor.
    pub fn stop(&self) {
        self.waiting.lock().is_stopping = true;
    }

    pub fn is_stopping(&self) -> bool {
        self.waiting.lock().is_stopping
    }

    /// Those that are waiting now, so that a flood cannot keep the reader from its other work.
    pub fn present(&self) -> impl Iterator<Item = Request> {
        let count = self.waiting.lock().requests.len();
        std::iter::from_fn(|| self.waiting.lock().requests.pop_front()).take(count)
    }
}
