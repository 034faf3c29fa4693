//! Every state that a scope's pods have been in, so that a test can judge moments too short to poll for.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::{Arc, Mutex};

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::runtime::{WatchStreamExt, watcher};
use tokio::sync::oneshot;

use crate::background::{self, Task};
use crate::field::serves;
use crate::{Scope, check, eventually};

/// Records until dropped.
pub struct History {
    scope: Scope,
    changes: Arc<Mutex<Vec<Change>>>,
    /// How many of the changes are only the pods that were there at the start.
    listed: usize,
    _task: Task,
}

/// One version of a pod.
#[derive(Clone)]
pub struct Change {
    pub pod: Arc<Pod>,
    pub is_gone: bool,
    /// When the watch showed it, which on a busy machine is well after it happened.
    pub seen: Timestamp,
}

impl Scope {
    /// Starts to record the pods in this scope.
    pub async fn history(&self) -> History {
        let (changes, (tell, listed)) = (Arc::<Mutex<Vec<Change>>>::default(), oneshot::channel());
        let task = background::spawn(record(self.clone(), changes.clone(), tell));
        History { scope: self.clone(), changes, listed: listed.await.expect("list the pods"), _task: task }
    }
}

async fn record(scope: Scope, changes: Arc<Mutex<Vec<Change>>>, listed: oneshot::Sender<usize>) {
    let mut events = pin!(watcher(scope.api::<Pod>(), Default::default()).default_backoff());
    let mut listed = Some(listed);
    while let Some(event) = events.next().await {
        let mut changes = changes.lock().expect("changes");
        let (pod, is_gone) = match event {
            Ok(watcher::Event::Apply(pod) | watcher::Event::InitApply(pod)) => (pod, false),
            Ok(watcher::Event::Delete(pod)) => (pod, true),
            Ok(watcher::Event::InitDone) => {
                // A second list would leave a gap. Ending the record fails whoever reads it.
                let Some(listed) = listed.take() else { return };
                let _ = listed.send(changes.len());
                continue;
            }
            Ok(watcher::Event::Init) | Err(_) => continue,
        };
        changes.push(Change { pod: Arc::new(pod), is_gone, seen: Timestamp::now() });
    }
}

impl History {
    /// Every change up to now, in order.
    pub async fn changes(&self) -> Vec<Change> {
        let pods = self.scope.list::<Pod>("").await;
        eventually("the watch has caught up", async || {
            let changes = self.changes.lock().expect("changes").clone();
            let latest: BTreeMap<_, _> = changes.iter().map(|it| (it.pod.uid(), it)).collect();
            let version = |pod: &Pod| pod.resource_version().and_then(|it| it.parse::<u64>().ok());
            let is_shown =
                |pod| latest.get(&Pod::uid(pod)).is_some_and(|it| version(&it.pod) >= version(pod));
            check!(pods.iter().all(is_shown), "it has not shown a pod's last version");
            let present = self.scope.list::<Pod>("").await;
            let is_present = |it: &Change| present.iter().any(|pod| pod.uid() == it.pod.uid());
            check!(latest.values().all(|it| it.is_gone || is_present(it)), "it has not shown a deletion");
            Ok(changes)
        })
        .await
    }

    /// How many pods were so at the start, and after each change.
    pub async fn counts(&self, is_so: impl Fn(&Pod) -> bool) -> Vec<usize> {
        let (mut pods, mut counts) = (BTreeMap::new(), vec![0]);
        for Change { pod, is_gone, .. } in self.changes().await {
            pods.insert(pod.uid(), !is_gone && is_so(&pod));
            counts.push(pods.values().filter(|is_so| **is_so).count());
        }
        counts.split_off(self.listed)
    }

    /// The most pods that were ever so at once.
    pub async fn most(&self, is_so: impl Fn(&Pod) -> bool) -> usize {
        self.counts(is_so).await.into_iter().max().unwrap_or(0)
    }

    /// The fewest pods labelled `app=APP` that ever served at once.
    pub async fn fewest_serving(&self, app: &str) -> usize {
        let is_apps = |pod: &Pod| pod.labels().get("app").is_some_and(|it| it == app);
        self.counts(|pod| is_apps(pod) && serves(pod)).await.into_iter().min().unwrap_or(0)
    }

    /// The pods that have been told to stop, in order: each as it last was before that, and when the stop was seen.
    pub async fn stops(&self) -> Vec<(Arc<Pod>, Timestamp)> {
        let (mut running, mut stops) = (BTreeMap::new(), Vec::new());
        for Change { pod, is_gone, seen } in self.changes().await {
            if !is_gone && pod.metadata.deletion_timestamp.is_none() {
                running.insert(pod.uid(), pod);
            } else if let Some(last) = running.remove(&pod.uid()) {
                stops.push((last, seen));
            }
        }
        stops
    }
}
