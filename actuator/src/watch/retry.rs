//! How soon a watch that failed is started again.

use std::time::Duration;

use crate::work::BackOff;

const FIRST_RETRY: Duration = Duration::from_millis(100);
/// Short, because slices go stale for as long as a watch is down.
const LONGEST_RETRY: Duration = Duration::from_secs(3);

/// Reset it on an event, not on a list: a list that is always followed by a failed watch must slow down.
pub(super) fn back_off() -> BackOff {
    BackOff::jittered(FIRST_RETRY, LONGEST_RETRY)
}
