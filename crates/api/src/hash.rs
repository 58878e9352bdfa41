//! Hash maps whose order follows from `fastrand`'s seed, so that a simulation can be replayed.

use std::hash::BuildHasher;

use foldhash::quality::FixedState;

pub type HashMap<K, V> = std::collections::HashMap<K, V, Seeded>;
pub type HashSet<K> = std::collections::HashSet<K, Seeded>;

#[derive(Clone)]
pub struct Seeded(FixedState);

impl Default for Seeded {
    fn default() -> Self {
        Self(FixedState::with_seed(fastrand::u64(..)))
    }
}

impl BuildHasher for Seeded {
    type Hasher = <FixedState as BuildHasher>::Hasher;

    fn build_hasher(&self) -> Self::Hasher {
        self.0.build_hasher()
    }
}
