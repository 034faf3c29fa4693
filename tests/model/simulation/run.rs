//! One history: a storm of changes and faults, then calm, then the verdict.

use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::simulation::{
    actuator::Replicas,
    bug::Bug,
    cluster::Actor,
    journal,
    scenario::{Round, Start, Violation, require},
    world::{Parts, World},
};

const STORM_STEPS: usize = 45;
/// A cluster is at rest when nothing has been written for longer than a late write can take.
const REST: Duration = Duration::from_secs(65);
/// How long after the faults have stopped everything must have ended.
const PATIENCE: Duration = Duration::from_secs(25 * 60);

pub(crate) struct History {
    pub(crate) verdict: Result<(), Violation>,
    /// Empty unless it was asked for.
    pub(crate) journal: Vec<String>,
    pub(crate) counts: journal::Counts,
}

pub(crate) fn simulate(start: Start, seed: u64, bug: Option<Bug>, keeps_journal: bool) -> History {
    // The actuator's back-offs take their jitter from this thread's generator.
    fastrand::seed(seed);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.expect("a runtime").block_on(async {
        journal::open(keeps_journal);
        let world = World::new(start, seed, bug);
        world.spawn(run_controllers(world.clone()));
        let replicas = Replicas::start(&world);
        if world.lock().scenario.flags().policy.admission {
            world.spawn(run_callers(world.clone(), replicas.clone()));
        }
        storm(&world, &replicas).await;
        let verdict = calm(&world, &replicas).await;
        let (journal, counts) = journal::close();
        History { verdict, journal, counts }
    })
}

async fn storm(world: &World, replicas: &Replicas) {
    let mut end = Instant::now();
    let outage_step = world.lock().faults.rng.usize(..5 * STORM_STEPS);
    for step in 0..STORM_STEPS {
        let pause = {
            let Parts { store, faults, scenario, .. } = &mut *world.lock();
            store.actor = Actor::User;
            scenario.disturb(store, &mut faults.rng);
            if step == outage_step {
                let outage = faults.begin_outage();
                journal::say(|| format!("an outage of {:?}", outage.end - Instant::now()));
                end = outage.end;
            }
            let longest = if faults.one_in(20) { 20_000 } else { faults.pick([50, 1000, 3000]) };
            faults.up_to(longest)
        };
        sleep(pause).await;
        if world.lock().faults.one_in(25) {
            replicas.crash();
        }
    }
    sleep_until(end).await;
}

async fn calm(world: &World, replicas: &Replicas) -> Result<(), Violation> {
    journal::say(|| "the faults stop".into());
    world.lock().faults.is_calm = true;
    world.lock().store.changed.notify_one();
    replicas.keep_one_leader();
    let start = Instant::now();
    loop {
        sleep(REST / 4).await;
        judge_so_far(world)?;
        let Parts { store, scenario, last_write, .. } = &*world.lock();
        let is_at_rest = start.max(*last_write).elapsed() > REST
            && store.log.last().is_none_or(|entry| entry.time + REST < store.now());
        if start.elapsed() > PATIENCE {
            scenario.judge_end(store)?;
            return Err("the cluster never came to rest".into());
        } else if is_at_rest && scenario.judge_end(store).is_ok() {
            break;
        }
    }

    let (rested, audit_interval) = (Instant::now(), world.lock().scenario.flags().audit_interval);
    sleep(audit_interval).await;
    judge_so_far(world)?;
    require(world.lock().last_write < rested, || "an audit of a settled cluster made a write".into())
}

fn judge_so_far(world: &World) -> Result<(), Violation> {
    let stopped_plan = || journal::stopped_plan().map(|warning| format!("a guard stopped a plan: {warning}"));
    world.lock().violation.take().or_else(stopped_plan).map_or(Ok(()), Err)
}

async fn run_controllers(world: World) {
    let changed = world.lock().store.changed.clone();
    loop {
        let (wait, lag, verdict) = {
            let Parts { store, faults, scenario, .. } = &mut *world.lock();
            store.actor = Actor::Kubernetes;
            let mut round = Round { store, rng: &mut faults.rng, is_calm: faults.is_calm, next: None };
            let verdict = scenario.reconcile(&mut round);
            let wait = round.next.map(|next| next.duration_since(store.now()).try_into().unwrap_or_default());
            (wait.unwrap_or(Duration::MAX), faults.up_to(1500), verdict)
        };
        verdict.unwrap_or_else(|violation| world.violate(violation));
        let _ = timeout(wait, changed.notified()).await;
        sleep(lag).await;
    }
}

async fn run_callers(world: World, replicas: Replicas) {
    loop {
        let (evictions, pause) = {
            let Parts { store, faults, scenario, .. } = &mut *world.lock();
            (scenario.evictions(store), faults.up_to(8000))
        };
        evictions.into_iter().for_each(|eviction| replicas.evict(eviction));
        sleep(pause).await;
    }
}
