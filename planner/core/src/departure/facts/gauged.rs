//! What gauges know, indexed.

use foldhash::{HashMap, HashSet};
use sluice_proto::planner::v1;

use crate::{
    InvalidRequest,
    view::lists::{by_key, within_limit},
};

#[derive(Default)]
pub(super) struct Gauged<'a> {
    pub nodes: HashSet<&'a str>,
    /// By the pod's UID.
    pub traffic: HashMap<&'a str, &'a v1::Traffic>,
    /// By the Service's UID.
    pub delays: HashMap<&'a str, &'a v1::MeasuredDelay>,
}

impl<'a> Gauged<'a> {
    pub(super) fn read(message: Option<&'a v1::Gauged>) -> Result<Self, InvalidRequest> {
        let Some(v1::Gauged { nodes, traffic, delays }) = message else { return Ok(Self::default()) };
        Ok(Self {
            nodes: within_limit("gauged.nodes", nodes)?.iter().map(String::as_str).collect(),
            traffic: by_key("gauged.traffic", traffic, |it| it.uid.as_str())?.into_iter().collect(),
            delays: by_key("gauged.delays", delays, |it| it.service_uid.as_str())?.into_iter().collect(),
        })
    }
}
