//! One test's corner of a shared cluster.

use std::ops::Deref;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use k8s_openapi::api::core::v1 as core;

use crate::process::logs;
use crate::{Process, Scope, object};

/// A new namespace. It derefs to its [`Scope`].
pub struct Namespace {
    scope: Scope,
    logs: LogList,
}

/// The logs of the controllers on one cluster. Shared processes are never dropped, so a failing test's
/// namespace shows their logs for them.
#[derive(Clone, Default)]
pub(crate) struct LogList(Arc<Mutex<Vec<PathBuf>>>);

impl LogList {
    pub(crate) fn add(&self, process: &Process) {
        self.0.lock().expect("logs").push(process.log_file().to_owned());
    }
}

impl Namespace {
    pub(super) async fn new(cluster: &Scope, prefix: &str, logs: LogList) -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(1);
        let name = format!("{prefix}-{:03}", NEXT.fetch_add(1, Ordering::Relaxed));
        cluster.create(object::<core::Namespace>(&name)).await;
        Self { scope: cluster.within(&name), logs }
    }

    pub fn name(&self) -> &str {
        self.scope.namespace.as_deref().unwrap_or_default()
    }
}

impl Deref for Namespace {
    type Target = Scope;

    fn deref(&self) -> &Scope {
        &self.scope
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for log in self.logs.0.lock().unwrap_or_else(PoisonError::into_inner).iter() {
                logs::show_tail(log, Some(self.name()));
            }
        }
    }
}
