//! Two actuator processes: a leader, and a standby that in some histories leads as well.

use std::{
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use futures::future::OptionFuture;
use sluice_actuator::{
    index::Event,
    slices,
    state::{Shared, State},
};
use sluice_objects as objects;
use sluice_proto::planner::v1;
use tokio::{task::AbortHandle, time::sleep};

use super::{
    admission::{self, Replica},
    drains,
    link::Link,
    outside::Model,
    watch::{watch, watch_slices},
};
use crate::simulation::{
    cluster::{Actor, Kind, Request},
    journal,
    scenario::ENDPOINTS_PER_SLICE,
    world::World,
};

#[derive(Clone)]
pub(crate) struct Replicas {
    world: World,
    /// The leader comes first.
    processes: Arc<Mutex<[Process; 2]>>,
}

struct Process {
    link: Arc<Link>,
    state: Shared,
    watches: AbortHandle,
    work: Option<AbortHandle>,
}

impl Replicas {
    pub(crate) fn start(world: &World) -> Self {
        let processes = [0, 1].map(|number| Process::start(world, number, Duration::ZERO));
        let replicas = Self { world: world.clone(), processes: Arc::new(Mutex::new(processes)) };
        replicas.elect(Duration::ZERO);
        replicas
    }

    /// Kills one process or both. A standby takes over with whatever its watches have shown it.
    pub(crate) fn crash(&self) {
        let (victims, downtime, election) = {
            let faults = &mut self.world.lock().faults;
            let (victims, longest) =
                faults.pick([(&[0][..], 5000), (&[0], 5000), (&[1], 5000), (&[0, 1], 40_000)]);
            let election = faults.pick([1, 15_000]);
            (victims, faults.up_to(longest), faults.up_to(election))
        };
        for &victim in victims {
            self.restart(victim, downtime);
        }
        if victims == [0] {
            self.processes().swap(0, 1);
        }
        self.world.lock().faults.note_trouble(downtime.max(election));
        self.elect(election);
    }

    /// Sends another caller's eviction. Either replica may get either of its reviews.
    pub(crate) fn evict(&self, request: Request) {
        let replicas = [(); 2].map(|()| {
            let place = self.world.lock().faults.pick([0, 1]);
            let Process { link, state, .. } = &self.processes()[place];
            Replica { link: link.clone(), state: state.clone() }
        });
        self.world.spawn(admission::evict(replicas, request));
    }

    pub(crate) fn keep_one_leader(&self) {
        if self.world.two_leaders {
            self.restart(1, Duration::ZERO);
        }
    }

    fn restart(&self, place: usize, downtime: Duration) {
        let mut processes = self.processes();
        let number = processes[0].link.number.max(processes[1].link.number) + 1;
        processes[place].kill();
        processes[place] = Process::start(&self.world, number, downtime);
    }

    fn elect(&self, delay: Duration) {
        let leaders = if self.world.two_leaders { 2 } else { 1 };
        self.processes()[..leaders].iter_mut().for_each(|process| process.lead(delay));
    }

    fn processes(&self) -> MutexGuard<'_, [Process; 2]> {
        self.processes.lock().expect("nothing panics with the processes")
    }
}

impl Process {
    fn start(world: &World, number: usize, delay: Duration) -> Self {
        let policy =
            v1::SlicePolicy { max_endpoints_per_slice: ENDPOINTS_PER_SLICE as u32, ..Default::default() };
        let flags = world.lock().scenario.flags();
        let slices = slices::Settings {
            mode: flags.services,
            managed_by: "sluice.dev".into(),
            policy,
            concurrency: 2,
        };
        let state = Shared::new(drains::enable(State::new(slices), flags.policy));
        state.lock().index.gauged.gauges =
            flags.has_gauge.then(|| sluice_actuator::index::Gauges::One(String::new()));
        let link = Arc::new(Link::new(world.clone(), number));
        let watches = world.spawn(feed(link.clone(), state.clone(), delay));
        Self { link, state, watches, work: None }
    }

    fn lead(&mut self, delay: Duration) {
        let (link, state) = (self.link.clone(), self.state.clone());
        let work = async move {
            sleep(delay).await;
            state.synced().await;
            journal::say(|| format!("actuator {} leads", link.number));
            let (world, flags) = (link.world.clone(), link.world.lock().scenario.flags());
            let actor = Actor::Leader(link.number);
            sluice_actuator::lead(
                state,
                Arc::new(Model(link, actor)),
                flags.audit_interval,
                Default::default(),
            )
            .await;
            world.violate("the leader stopped working".into());
        };
        self.work.get_or_insert_with(|| self.link.world.spawn(work));
    }

    fn kill(&self) {
        journal::say(|| format!("actuator {} dies", self.link.number));
        self.link.notes().is_dead = true;
        self.watches.abort();
        self.work.iter().for_each(AbortHandle::abort);
    }
}

async fn feed(link: Arc<Link>, state: Shared, delay: Duration) {
    sleep(delay).await;
    let admission = link.world.lock().scenario.flags().policy.admission;
    let sink = |event| state.apply(event);
    tokio::join!(
        biased;
        OptionFuture::from(admission.then(|| drains::watch_related(&link, &sink))),
        watch::<objects::Pod, _>(&link, Kind::Pod, |it| state.apply(Event::Pod(it))),
        watch::<objects::Service, _>(&link, Kind::Service, |it| state.apply(Event::Service(it))),
        watch::<objects::Node, _>(&link, Kind::Node, |it| state.apply(Event::Node(it))),
        watch_slices(&link, |it| state.apply(Event::Slice(it))),
    );
}
