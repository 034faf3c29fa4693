//! Tasks that outlive the test that started them.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;

// Each `#[tokio::test]` has a runtime that ends with it, which would stop what other tests share.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    Builder::new_multi_thread().worker_threads(1).enable_all().build().expect("start a runtime")
});

/// Runs until it is dropped.
pub(crate) struct Task(JoinHandle<()>);

pub(crate) fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Task {
    Task(RUNTIME.spawn(work))
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}
