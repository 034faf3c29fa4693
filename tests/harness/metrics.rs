//! Reads Prometheus's text format.

/// One scrape.
#[derive(Debug)]
pub struct Metrics {
    pub text: String,
}

impl Metrics {
    /// The sum of the samples called `name` that have all of `labels`, or `None` if there is no such sample.
    pub fn get(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let samples = self.text.lines().filter_map(|line| {
            let (series, value) = line.strip_prefix(name)?.rsplit_once(' ')?;
            let has = |(key, value): &(&str, &str)| {
                ['{', ','].iter().any(|before| series.contains(&format!("{before}{key}={value:?}")))
            };
            let matches = (series.is_empty() || series.starts_with('{')) && labels.iter().all(has);
            matches.then(|| value.parse::<f64>().unwrap_or_else(|_| panic!("bad sample: {line}")))
        });
        samples.reduce(|sum, sample| sum + sample)
    }

    /// As [`get`](Self::get), but 0 for a counter that has not been touched yet.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        self.get(name, labels).unwrap_or(0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_labels_match_whole() {
        let text = "# TYPE a counter\na{code=\"1\"} 1\na{code=\"2\",subcode=\"1\"} 2\na_total 4\n".into();
        let metrics = Metrics { text };
        assert_eq!(metrics.get("a", &[]), Some(3.0));
        assert_eq!(metrics.get("a", &[("code", "1")]), Some(1.0));
        assert_eq!(metrics.get("a_total", &[]), Some(4.0));
        assert_eq!(metrics.get("a_", &[]), None);
    }
}
