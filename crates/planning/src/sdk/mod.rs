//! What a game's SDK calls do to its GameServer.

mod edits;
mod error;
mod outbox;
mod rooms;

pub use edits::Wish;
pub use error::SdkError;
pub use outbox::Outbox;
pub use rooms::CounterUpdate;

/// Counts the periods in a row without a health ping.
#[derive(Debug, Default)]
pub struct Watchdog {
    was_pinged: bool,
    missed: i32,
    has_failed: bool,
}

impl Watchdog {
    pub fn ping(&mut self) {
        self.was_pinged = true;
    }

    /// Ends a period. Failure is for good.
    pub fn end_period(&mut self, failure_threshold: i32) {
        self.missed = if std::mem::take(&mut self.was_pinged) { 0 } else { self.missed + 1 };
        self.has_failed |= self.missed >= failure_threshold.max(1);
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed
    }
}
