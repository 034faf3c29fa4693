//! One history: a storm of changes and faults, then calm.

use std::time::Duration;

use crate::simulation::{
    actuator::Actuator,
    world::{Scenario, Violation, World},
};

const STORM_STEPS: usize = 400;
/// Longer than any back-off or delay.
const LONG_ENOUGH: Duration = Duration::from_secs(15);

pub(crate) fn run(world: &mut World, scenario: &mut dyn Scenario) -> Result<(), Violation> {
    let mut actuators = [Actuator::start(true, world), Actuator::start(world.two_leaders, world)];
    for _ in 0..STORM_STEPS {
        let one = world.rng.usize(..2);
        match world.rng.u8(..100) {
            0..12 => scenario.disturb(&mut world.store, &mut world.rng),
            12..20 => scenario.reconcile(&mut world.store, &mut world.rng, false),
            20..45 => drop(actuators[one].watch(world)),
            45..88 => {
                for _ in 0..world.rng.usize(1..6) {
                    actuators[if world.two_leaders { one } else { 0 }].work(world, scenario)?;
                }
            }
            88..96 => {
                let time = Duration::from_millis(world.rng.u64(..2000));
                world.pass(time);
            }
            96..99 => world.deliver_stray(scenario)?,
            _ if world.fault(2) => crash(&mut actuators, one, world),
            _ => actuators[one].audit(),
        }
    }

    world.faulty = false;
    let [mut leader, _] = actuators;
    settle(&mut leader, world, scenario)?;
    scenario.judge_end(&world.store)?;

    let writes = world.writes;
    leader.audit();
    settle(&mut leader, world, scenario)?;
    if world.writes == writes { Ok(()) } else { Err("an audit of a settled cluster made a write".into()) }
}

/// If it was the leader, the standby takes over with whatever its watches have shown it.
fn crash(actuators: &mut [Actuator; 2], one: usize, world: &mut World) {
    if one == 0 {
        world.leader_died();
    }
    actuators[one] = Actuator::start(world.two_leaders, world);
    actuators.swap(one, 1);
    actuators[0].leads = true;
}

fn settle(leader: &mut Actuator, world: &mut World, scenario: &mut dyn Scenario) -> Result<(), Violation> {
    let mut quiet_rounds = 0;
    for _ in 0..5000 {
        let changes = world.store.log.len();
        world.deliver_stray(scenario)?;
        if leader.watch(world) | leader.work(world, scenario)? || world.has_strays() {
            continue;
        }
        scenario.reconcile(&mut world.store, &mut world.rng, true);
        quiet_rounds =
            if world.store.log.len() == changes && leader.is_idle() { quiet_rounds + 1 } else { 0 };
        if quiet_rounds == 2 {
            return Ok(());
        }
        world.pass(LONG_ENOUGH);
    }
    Err("the cluster never came to rest".into())
}
