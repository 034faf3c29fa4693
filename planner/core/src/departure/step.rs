//! Every way into and out of each phase.

use super::{act::Move, phase::Phase, verdict::Verdict};

/// Takes one departure one step from its phase towards the verdict.
pub(super) fn step<'a>(pod: &mut Move<'_, 'a>, phase: Phase, verdict: Verdict<'a>) {
    use Phase::*;
    use Verdict::*;
    match (phase, verdict) {
        (_, Overdue(grace)) => pod.delete_for_deadline(grace),
        (Stopping, _) => pod.await_exit(),
        (_, Pause) => pod.pause(),

        (Waiting | Replacing, Stay) => pod.clear_marks(),
        (Waiting | Replacing, Wait(attempt) | Linger(attempt)) => pod.attempt(attempt),
        (Waiting | Replacing, Replace(release)) => pod.release(release),
        (Waiting | Replacing, GiveBack) => pod.give_back(),
        (Waiting | Replacing, Leave(way, exit)) if way.services.is_empty() => pod.exit(exit),
        (Waiting | Replacing, Leave(way, exit)) => pod.withdraw(&way, exit, pod.now()),

        (Withdrawing { .. } | Withdrawn { .. }, Leave(way, _)) if pod.is_held_in_vain(&way) => {
            _ = pod.put_back()
        }
        (Withdrawing { .. } | Withdrawn { .. }, Leave(way, exit)) if way.services.is_empty() => {
            pod.exit(exit)
        }
        (Withdrawing { since }, Leave(way, exit)) => pod.withdraw(&way, exit, since),
        (Withdrawn { since }, Leave(way, exit)) => pod.await_delay(&way, exit, since),
        (Evicting { since }, Leave(way, exit)) => pod.await_caller(&way, exit, since),

        (Withdrawing { .. } | Withdrawn { .. } | Evicting { .. }, Linger(attempt)) => pod.linger(attempt),
        // An attempt would hold up the patch that returns the pod to service.
        (Withdrawing { .. } | Withdrawn { .. } | Evicting { .. }, Wait(_)) => _ = pod.put_back(),
        (
            Withdrawing { .. } | Withdrawn { .. } | Evicting { .. },
            verdict @ (Stay | Replace(_) | GiveBack),
        ) => {
            if let Some(phase) = pod.put_back() {
                step(pod, phase, verdict);
            }
        }

        (Returning { since }, verdict) => {
            if let Some(phase) = pod.await_readiness(since) {
                step(pod, phase, verdict);
            }
        }
    }
}
