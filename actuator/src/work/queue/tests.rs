//! The order of work, on virtual time.

use super::{Priority::*, workers::STALL, *};

fn one_tenant(workers: usize) -> Queue<u32, u32> {
    Queue::shared(workers, |_| 0)
}

/// Keys 0 to 99 belong to the first tenant, 100 to 199 to the second, and so on.
fn tenants(workers: usize) -> Queue<u32, u32> {
    Queue::shared(workers, |key| key / 100)
}

fn drain(queue: &mut Queue<u32, u32>, now: Instant) -> Vec<u32> {
    std::iter::from_fn(|| queue.pop(now)).collect()
}

#[test]
fn urgent_work_overtakes_thousands_of_housekeeping_keys() {
    let (mut queue, now) = (one_tenant(4), Instant::now());
    (0..5000).for_each(|key| queue.add(&key, Housekeeping));
    assert_eq!(drain(&mut queue, now), [0, 1], "half of the workers stay free");
    queue.add(&9000, Normal);
    queue.add(&4999, Urgent);
    queue.add(&9001, Normal);
    assert_eq!(drain(&mut queue, now), [4999, 9000]);
}

#[test]
fn a_key_added_while_it_runs_runs_once_more_afterwards() {
    let (mut queue, now) = (one_tenant(4), Instant::now());
    queue.add(&1, Normal);
    assert_eq!(queue.pop(now), Some(1));
    queue.add(&1, Urgent);
    queue.add(&1, Normal);
    assert_eq!((queue.pop(now), queue.asked_again(&1)), (None, Some(Urgent)));
    queue.done(&1);
    assert_eq!(drain(&mut queue, now), [1]);
    queue.done(&1);
    assert!(queue.is_idle());
}

#[test]
fn back_off_doubles_for_the_failing_key_alone_and_success_resets_it() {
    let (mut queue, mut now) = (one_tenant(4), Instant::now());
    queue.add(&1, Normal);
    let mut waits = Vec::new();
    for _ in 0..13 {
        assert_eq!(queue.pop(now), Some(1));
        queue.retry(&1, Duration::ZERO, now);
        assert_eq!(queue.pop(now), None);
        waits.push((queue.next_due().unwrap() - now).as_millis());
        now = queue.next_due().unwrap();
    }
    assert_eq!(waits, [5, 10, 20, 40, 80, 160, 320, 640, 1280, 2560, 5120, 10_000, 10_000]);
    queue.pop(now);
    queue.done(&1);
    queue.add(&1, Normal);
    queue.pop(now);
    queue.retry(&1, Duration::ZERO, now);
    queue.add(&2, Normal);
    assert_eq!((queue.pop(now), queue.next_due()), (Some(2), Some(now + FIRST_RETRY)));
}

#[test]
fn a_change_shortens_the_back_off_but_not_the_servers_retry_after() {
    let (mut queue, mut now) = (one_tenant(1), Instant::now());
    queue.add(&1, Normal);
    for _ in 0..12 {
        now += LONGEST_RETRY;
        queue.pop(now);
        queue.retry(&1, Duration::ZERO, now);
    }
    queue.add(&1, Normal);
    now += RETRY_ON_CHANGE;
    assert_eq!(queue.pop(now), Some(1));
    queue.retry(&1, Duration::from_secs(3), now);
    queue.add(&1, Urgent);
    assert_eq!(queue.next_due(), Some(now + Duration::from_secs(3)));
}

#[test]
fn a_tenant_that_is_alone_gets_every_worker_and_a_newcomer_still_starts_at_once() {
    let (mut queue, now) = (tenants(16), Instant::now());
    (0..40).for_each(|key| queue.add(&key, Urgent));
    assert_eq!(drain(&mut queue, now).len(), 16);
    (100..140).for_each(|key| queue.add(&key, Normal));
    assert_eq!(drain(&mut queue, now), [100]);

    // Workers that come free go to the tenant with fewer, until the two are even.
    (0..16).for_each(|key| queue.done(&key));
    let (first, second): (Vec<_>, Vec<_>) = drain(&mut queue, now).into_iter().partition(|key| *key < 100);
    assert_eq!((first.len(), 1 + second.len()), (8, 8));
}

#[test]
fn a_stalled_run_gives_its_worker_to_others_but_not_to_its_own_tenant() {
    let (mut queue, now) = (tenants(4), Instant::now());
    (0..40).for_each(|key| queue.add(&key, Normal));
    drain(&mut queue, now);
    (100..140).for_each(|key| queue.add(&key, Normal));
    assert_eq!((drain(&mut queue, now), queue.next_due()), (vec![100], Some(now + STALL)));
    queue.done(&100);
    assert_eq!(drain(&mut queue, now + STALL), [101, 102, 103, 104]);
}

#[test]
fn one_stalled_key_does_not_hold_up_the_rest_of_its_tenant() {
    let (mut queue, now) = (tenants(4), Instant::now());
    queue.add(&0, Normal);
    drain(&mut queue, now);
    (1..10).for_each(|key| queue.add(&key, Normal));
    assert_eq!(drain(&mut queue, now + STALL), [1, 2]);
    queue.done(&1);
    assert_eq!(drain(&mut queue, now + STALL), [3, 4]);
}

#[test]
fn more_hung_tenants_than_workers_leave_a_healthy_one_half_of_them() {
    const HEALTHY: u32 = 9900;
    let (mut queue, start) = (tenants(16), Instant::now());
    (0..50).flat_map(|tenant| tenant * 100..tenant * 100 + 40).for_each(|key| queue.add(&key, Urgent));
    let mut hung = std::collections::VecDeque::new();
    for tick in 0..600 {
        let now = start + Duration::from_millis(100) * tick;
        while let Some((_, key)) = hung.front().copied().filter(|(times_out, _)| *times_out <= now) {
            hung.pop_front();
            queue.retry(&key, Duration::ZERO, now);
        }
        hung.extend(drain(&mut queue, now).into_iter().map(|key| (now + Duration::from_secs(10), key)));
        // By then each of the 50 has had a turn, 20 at a time, and is known to be slow.
        if now >= start + 3 * STALL {
            (HEALTHY..HEALTHY + 8).for_each(|key| queue.add(&key, Normal));
            let started = drain(&mut queue, now);
            assert_eq!(started, Vec::from_iter(HEALTHY..HEALTHY + 8), "at tick {tick}");
            started.iter().for_each(|key| queue.done(key));
        }
    }
}
