//! A gauge of when the longest stay in each stage or phase began. Other drains' progress cannot hide it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use prometheus::IntGaugeVec;

pub(crate) struct Oldest {
    gauges: IntGaugeVec,
    /// For each label, how many stays began in each second.
    starts: BTreeMap<String, BTreeMap<i64, usize>>,
}

/// One stay, to be given back to [`Oldest::leave`].
pub(crate) struct Stay(String, i64);

impl Oldest {
    pub(crate) fn new(gauges: IntGaugeVec) -> Self {
        Self { gauges, starts: BTreeMap::new() }
    }

    pub(crate) fn enter(&mut self, label: String) -> Stay {
        let now = Timestamp::now().as_second();
        *self.starts.entry(label.clone()).or_default().entry(now).or_default() += 1;
        self.show(&label);
        Stay(label, now)
    }

    pub(crate) fn leave(&mut self, Stay(label, start): &Stay) {
        let starts = self.starts.entry(label.clone()).or_default();
        if let Some(others) = starts.remove(start).map(|count| count - 1).filter(|others| *others > 0) {
            starts.insert(*start, others);
        }
        self.show(label);
    }

    fn show(&self, label: &str) {
        match self.starts.get(label).and_then(BTreeMap::first_key_value) {
            Some((start, _)) => self.gauges.with_label_values(&[label]).set(*start),
            None => drop(self.gauges.remove_label_values(&[label])),
        }
    }
}
