//! Locks by name, which take memory only while they are in use.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use stadion_api::hash::HashMap;
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};

/// Holds back the duplicates of a request in this process.
pub(crate) type DuplicateGuard = OwnedMutexGuard<()>;

#[derive(Default)]
pub(super) struct Locks {
    by_name: Mutex<HashMap<String, Weak<AsyncMutex<()>>>>,
}

impl Locks {
    pub async fn lock(&self, name: &str) -> DuplicateGuard {
        self.mutex_for(name).lock_owned().await
    }

    fn mutex_for(&self, name: &str) -> Arc<AsyncMutex<()>> {
        let mut locks = self.by_name.lock();

        // Unused entries are swept only when the map is full. Leaving room for as many again as
        // remain keeps the amortized cost of that constant.
        if locks.len() == locks.capacity() {
            locks.retain(|_, mutex| mutex.strong_count() > 0);
            let in_use = locks.len();
            locks.reserve(in_use);
        }

        let mutex = locks.get(name).and_then(Weak::upgrade).unwrap_or_default();
        locks.insert(name.to_owned(), Arc::downgrade(&mutex));
        mutex
    }
}
