use serde::Deserialize;

/// An amount of a resource, such as `500m` or `2Gi`.
#[derive(Debug, Clone, Deserialize)]
#[serde(untagged, expecting = "a quantity")]
pub enum Quantity {
    Number(f64),
    Text(String),
}

impl Quantity {
    /// Zero where the quantity is unreadable.
    pub fn value(&self) -> f64 {
        let text = match self {
            Self::Number(number) => return *number,
            Self::Text(text) => text,
        };
        let decimal = (-3..).zip(["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]);
        let binary = (1..).zip(["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]);
        let mut scales =
            decimal.map(|(n, it)| (it, 1000_f64.powi(n))).chain(binary.map(|(n, it)| (it, 1024_f64.powi(n))));
        scales
            .find_map(|(it, scale)| Some(text.strip_suffix(it)?.parse::<f64>().ok()? * scale))
            .unwrap_or(0.0)
    }
}
