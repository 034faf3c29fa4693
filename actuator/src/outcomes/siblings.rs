//! Counts the ready endpoints that a stopping pod leaves behind, without a pass over its Services for every stop.

use std::{collections::BTreeMap, sync::Arc};

use sluice_plan::shared::floor;

use crate::index::{Index, Key, Pod, Service};

/// For each Service, the pods that served when it was last searched.
#[derive(Debug, Default)]
pub(super) struct Siblings(BTreeMap<Key, Vec<Arc<Pod>>>);

impl Siblings {
    /// How many of the Service's pods serve, up to its floor.
    pub(super) fn serving(&mut self, index: &Index, service: &Service) -> u32 {
        let floor = floor(&service.message) as usize;
        let serves = |pod: &Pod| {
            let current = index.pods.get(&pod.key.namespace, &pod.key.name);
            current.is_some_and(|it| it.in_service && service.selects(it))
        };
        let known = self.0.entry(service.key.clone()).or_default();
        let mut confirmed = Vec::new();
        while confirmed.len() < floor
            && let Some(pod) = known.pop()
        {
            confirmed.extend(serves(&pod).then_some(pod));
        }
        if confirmed.len() < floor {
            let selected = index.pods.selected_by_any(&service.key.namespace, &service.selector);
            confirmed = selected.filter(|pod| pod.in_service).cloned().collect();
        }
        let count = confirmed.len().min(floor);
        known.extend(confirmed);
        count as u32
    }

    pub(super) fn clear(&mut self) {
        self.0.clear();
    }
}
