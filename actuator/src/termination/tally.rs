//! A gauge that many syncs contribute to, each replacing its own part.

use std::collections::BTreeMap;

use prometheus::IntGaugeVec;

pub(crate) struct Tally<K> {
    gauges: IntGaugeVec,
    /// The label values of each thing that a key counts.
    parts: BTreeMap<K, Vec<Vec<String>>>,
}

impl<K: Ord> Tally<K> {
    pub(crate) fn new(gauges: IntGaugeVec) -> Self {
        Self { gauges, parts: BTreeMap::new() }
    }

    pub(crate) fn set(&mut self, key: K, part: Vec<Vec<String>>) {
        part.iter().for_each(|labels| self.gauges.with_label_values(labels).inc());
        let old = if part.is_empty() { self.parts.remove(&key) } else { self.parts.insert(key, part) };
        for labels in old.into_iter().flatten() {
            let gauge = self.gauges.with_label_values(&labels);
            gauge.dec();
            if gauge.get() == 0 {
                let _ = self.gauges.remove_label_values(&labels);
            }
        }
    }
}
