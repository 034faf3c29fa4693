//! One connection, as the calls on it see it.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

/// Every request carries its connection's as an extension.
#[derive(Clone, Default)]
pub(crate) struct Caller {
    unread: Arc<AtomicUsize>,
    overdue: CancellationToken,
}

/// An answer that its caller has not taken yet. Drop it with the answer's last byte.
pub(crate) struct Unread {
    caller: Caller,
    size: usize,
    _timer: AbortOnDropHandle<()>,
}

impl Caller {
    /// The bytes of answers that wait for this caller to read them.
    pub(crate) fn unread(&self) -> usize {
        self.unread.load(Relaxed)
    }

    pub(crate) fn must_read(&self, size: usize, within: Duration) -> Unread {
        self.unread.fetch_add(size, Relaxed);
        let overdue = self.overdue.clone();
        let timer = tokio::spawn(async move {
            tokio::time::sleep(within).await;
            overdue.cancel();
        });
        Unread { caller: self.clone(), size, _timer: AbortOnDropHandle::new(timer) }
    }

    /// Returns once an answer has lain unread for too long. HTTP/2 then holds it where only closing the
    /// connection can free it.
    pub(crate) async fn is_overdue(&self) {
        self.overdue.cancelled().await;
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        self.caller.unread.fetch_sub(self.size, Relaxed);
    }
}
