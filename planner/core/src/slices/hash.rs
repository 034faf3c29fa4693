//! Hash maps and sets with a fixed state, because the core draws no random numbers.
//!
//! No plan depends on their order.

use foldhash::fast::FixedState;

pub(super) type Map<K, V> = std::collections::HashMap<K, V, FixedState>;
pub(super) type Set<K> = std::collections::HashSet<K, FixedState>;
