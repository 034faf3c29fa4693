//! Keeps long work off the actuator's one thread, where reviews and urgent writes would wait behind it.

/// Work on this many pods takes about half a millisecond, which is not worth waking another thread for.
const MOST_PODS_IN_PLACE: usize = 200;

/// Runs work whose cost grows with `pods`. It must not take the state's lock.
pub(crate) async fn if_large<T: Send + 'static>(pods: usize, work: impl FnOnce() -> T + Send + 'static) -> T {
    if pods <= MOST_PODS_IN_PLACE {
        return work();
    }
    tokio::task::spawn_blocking(work).await.expect("a panic ends the actuator")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_large_work_leaves_the_thread() {
        let thread = || std::thread::current().id();
        assert_eq!(if_large(MOST_PODS_IN_PLACE, thread).await, thread());
        assert_ne!(if_large(MOST_PODS_IN_PLACE + 1, thread).await, thread());
    }
}
