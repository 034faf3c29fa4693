//! The owners of pods, by UID and by their own controller.

use foldhash::HashMap;
use sluice_proto::planner::v1;

use crate::{
    InvalidRequest,
    view::lists::{by_key, group, grouped},
};

#[derive(Default)]
pub(crate) struct Workloads<'a> {
    by_uid: HashMap<&'a str, &'a v1::Workload>,
    by_controller: HashMap<&'a str, Vec<&'a v1::Workload>>,
}

impl<'a> Workloads<'a> {
    pub(crate) fn read(workloads: &'a [v1::Workload]) -> Result<Self, InvalidRequest> {
        let sorted = by_key("workloads", workloads, |it| it.uid.as_str())?;
        let controlled = sorted.values().filter_map(|&it| Some((it.controller.as_ref()?.uid.as_str(), it)));
        Ok(Self { by_controller: grouped(controlled), by_uid: sorted.into_iter().collect() })
    }

    pub(crate) fn get(&self, uid: &str) -> Option<&'a v1::Workload> {
        self.by_uid.get(uid).copied()
    }

    pub(crate) fn sets_of(&self, controller_uid: &str) -> &[&'a v1::Workload] {
        group(&self.by_controller, controller_uid)
    }
}

pub(crate) fn replicas(workload: &v1::Workload) -> i64 {
    workload.replicas.unwrap_or(1).max(0).into()
}

pub(crate) fn wants_no_pods(workload: &v1::Workload) -> bool {
    workload.deleting || replicas(workload) == 0
}
