//! What is remembered of pods between plans: the API server's answers, and when the slices showed a
//! withdrawal.

use std::collections::BTreeMap;

use jiff::Timestamp;
use sluice_objects::time::to_message;
use sluice_proto::planner::v1;

use super::Reply;
use crate::index::{Index, Key};

#[derive(Debug, Default)]
pub(super) struct Histories {
    pods: BTreeMap<Key, v1::PodHistory>,
    withdrawals: Vec<v1::Withdrawal>,
}

impl Histories {
    /// The history of a pod, and never of an earlier pod of its name.
    pub(super) fn get(&self, key: &Key, uid: &str) -> Option<&v1::PodHistory> {
        self.pods.get(key).filter(|history| history.uid == uid)
    }

    pub(super) fn evicted(&mut self, pod: &v1::ObjectRef, dry_run: bool, reply: &Reply, now: Timestamp) {
        let history = entry(&mut self.pods, pod);
        history.eviction = Some(reply.after(history.eviction.take(), dry_run, now));
    }

    pub(super) fn unanswered(&mut self, pod: &v1::ObjectRef, now: Timestamp) {
        entry(&mut self.pods, pod).unanswered_time = Some(to_message(now));
    }

    pub(super) fn wrote(&mut self, pod: &v1::ObjectRef, reply: &Reply, now: Timestamp) {
        let history = entry(&mut self.pods, pod);
        let last = history.refused_write.take();
        history.refused_write = match reply {
            _ if reply.succeeded() => None,
            _ if reply.is_conflict() => last,
            _ => Some(reply.after(last, false, now)),
        };
    }

    /// Takes the withdrawals of a new plan.
    pub(super) fn expect(&mut self, withdrawals: &[v1::Withdrawal]) {
        let named: BTreeMap<_, _> =
            withdrawals.iter().filter_map(|it| Some((&it.pod.as_ref()?.uid, it))).collect();
        for history in self.pods.values_mut().filter(|history| !named.contains_key(&history.uid)) {
            history.withdrawal_shown_time = None;
        }
        self.withdrawals = withdrawals.to_vec();
    }

    pub(super) fn expects_any(&self) -> bool {
        !self.withdrawals.is_empty()
    }

    /// Looks for the withdrawals in the slices. Returns whether anything is new.
    pub(super) fn look_at_slices(&mut self, index: &Index, now: Timestamp) -> bool {
        let mut changed = false;
        for v1::Withdrawal { pod, services } in &self.withdrawals {
            let Some(pod) = pod else { continue };
            let gets_traffic = services.iter().any(|service| {
                let service = Key::new(&pod.namespace, service);
                let mut endpoints = index.slices.of(&service).flat_map(|slice| slice.endpoints_of(&pod.name));
                endpoints.any(|endpoint| endpoint.ready != Some(false))
            });
            let shown = &mut entry(&mut self.pods, pod).withdrawal_shown_time;
            if gets_traffic == shown.is_some() {
                *shown = (!gets_traffic).then(|| to_message(now));
                changed = true;
            }
        }
        changed
    }

    /// Forgets the pods that no drain concerns. An accepted eviction, or a write that may yet land, is kept for
    /// as long as its pod, since the watch may still show that pod as serving.
    pub(super) fn retain(&mut self, index: &Index, concerns: impl Fn(&Key) -> bool) {
        self.pods.retain(|key, history| {
            if concerns(key) {
                return true;
            }
            history.refused_write = None;
            history.eviction.take_if(|it| it.dry_run || !(200..300).contains(&it.code));
            (history.eviction.is_some() || history.unanswered_time.is_some())
                && index.pods.get(&key.namespace, &key.name).is_some()
        });
    }
}

fn entry<'h>(pods: &'h mut BTreeMap<Key, v1::PodHistory>, pod: &v1::ObjectRef) -> &'h mut v1::PodHistory {
    let history = pods.entry(Key::new(&pod.namespace, &pod.name)).or_default();
    if history.uid != pod.uid {
        *history = v1::PodHistory { uid: pod.uid.clone(), ..Default::default() };
    }
    history
}
