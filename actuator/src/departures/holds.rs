//! Bounds how many pods are held unready. The kubelet of each rewrites its status every 10 s, through the webhook.

use std::collections::BTreeSet;

use sluice_names as names;
use sluice_proto::planner::v1::{self, termination_write::Action};

use super::job::Job;
use crate::index::{Key, Name, Pod};

const MOST_IN_ALL: usize = 200;
/// So that one tenant's long withdraw delays leave room for the others.
const MOST_IN_A_NAMESPACE: usize = 100;

#[derive(Debug, Default)]
pub(super) struct Holds {
    /// As the watch shows them.
    held: BTreeSet<Key>,
    /// Those whose patch is on its way, or has yet to show.
    starting: BTreeSet<Key>,
    /// The namespaces whose last snapshot or plan left no hold free.
    waiting: BTreeSet<Name>,
}

impl Holds {
    /// How many holds a snapshot may start. If none, the namespace waits from now on, since one may be freed before
    /// its plan is back.
    pub(super) fn offer(&mut self, namespace: &Name) -> u32 {
        let free = self.free(namespace);
        if free == 0 {
            self.waiting.insert(namespace.clone());
        }
        free
    }

    fn free(&self, namespace: &str) -> u32 {
        let all = || self.held.union(&self.starting);
        let own = all().filter(|key| &*key.namespace == namespace).count();
        MOST_IN_ALL.saturating_sub(all().count()).min(MOST_IN_A_NAMESPACE.saturating_sub(own)) as u32
    }

    /// Drops the jobs whose holds another namespace has taken since the snapshot. Returns whether all could stay.
    pub(super) fn admit(&mut self, namespace: &Name, jobs: &mut Vec<Job>) -> bool {
        let (planned, mut free) = (jobs.len(), self.free(namespace));
        jobs.retain(|job| match held_by(job).filter(|key| !self.held.contains(key)) {
            Some(_) if free == 0 => false,
            Some(key) => {
                free -= u32::from(self.starting.insert(key));
                true
            }
            None => true,
        });
        if free == 0 {
            self.waiting.insert(namespace.clone());
        }
        let has_all = jobs.len() == planned;
        jobs.retain(|job| has_all || !job.is_follow_up);
        has_all
    }

    /// Stops counting the patches that have failed, or that the watch has shown. An answer is not enough, since the
    /// watch comes later. Returns the namespaces that may now go on.
    pub(super) fn catch_up(&mut self, namespace: &str, is_pending: impl Fn(&str) -> bool) -> BTreeSet<Name> {
        let ended = self.starting.extract_if(Key::all_in(namespace), |key| !is_pending(&key.name));
        let freed = ended.filter(|key| !self.held.contains(key)).count();
        self.wake_if(freed > 0)
    }

    /// Returns the namespaces that may now go on.
    pub(super) fn pod_changed(&mut self, key: &Key, pod: Option<&Pod>) -> BTreeSet<Name> {
        let has_label =
            |pod: &&Pod| pod.marked && pod.labels.iter().any(|(key, _)| key == names::HELD_UNREADY);
        let is_held = pod.filter(has_label).is_some_and(|pod| pod.endpoint_facts().deletion_time.is_none());
        if is_held {
            self.held.insert(key.clone());
        }
        let is_free = !is_held && self.held.remove(key);
        self.wake_if(is_free)
    }

    fn wake_if(&mut self, is_free: bool) -> BTreeSet<Name> {
        if is_free { std::mem::take(&mut self.waiting) } else { BTreeSet::new() }
    }
}

fn held_by(job: &Job) -> Option<Key> {
    starts_hold(&job.guarded.write).map(|pod| Key::new(&pod.namespace, &pod.name))
}

/// The pod that the write gives the label of a hold.
pub(super) fn starts_hold(write: &v1::TerminationWrite) -> Option<&v1::ObjectRef> {
    let Some(Action::Patch(patch)) = &write.action else { return None };
    write.target.as_ref().filter(|_| patch.set_labels.contains_key(names::HELD_UNREADY))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_is_woken_by_a_hold_that_ends_while_its_plan_is_being_made() {
        let held = (0..MOST_IN_ALL).map(|number| Key::new("other", &number.to_string())).collect();
        let (mut holds, late) = (Holds { held, ..Holds::default() }, Name::from("late"));
        assert_eq!(holds.offer(&late), 0);
        assert_eq!(holds.pod_changed(&Key::new("other", "0"), None), [late].into());
    }

    #[test]
    fn a_hold_counts_until_the_watch_has_shown_what_became_of_its_patch() {
        let starting = (0..MOST_IN_ALL).map(|number| Key::new("other", &number.to_string())).collect();
        let (mut holds, late) = (Holds { starting, ..Holds::default() }, Name::from("late"));
        assert!(holds.catch_up("other", |_| true).is_empty() && holds.catch_up("late", |_| false).is_empty());
        assert_eq!(holds.offer(&late), 0);
        assert_eq!(holds.catch_up("other", |pod| pod != "0"), [late.clone()].into());
        assert_eq!(holds.offer(&late), 1);
    }
}
