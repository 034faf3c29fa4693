//! Evictions, as other software sends them.

use serde_json::{Value, json};

use super::scope::Scope;

/// The API server's refusal of an eviction.
#[derive(Debug, PartialEq, Eq)]
pub struct Refusal {
    pub code: u16,
    pub message: String,
    /// The reasons in `details.causes`, such as `DisruptionBudget`.
    pub causes: Vec<String>,
}

impl Refusal {
    /// Whether one of Sluice's webhooks gave it, in the one form that every drainer retries.
    pub fn is_sluices(&self) -> bool {
        self.code == 429 && self.message.contains("sluice.dev\" denied the request")
    }
}

impl Scope {
    /// Asks once, by name alone, as the administrator.
    pub async fn evict(&self, pod: &str) -> Result<(), Refusal> {
        self.evict_with(pod, "", json!({})).await
    }

    /// `query` is added to the URL, and the fields of `extra` to the Eviction.
    pub async fn evict_with(&self, pod: &str, query: &str, mut extra: Value) -> Result<(), Refusal> {
        for (key, value) in [
            ("apiVersion", json!("policy/v1")),
            ("kind", json!("Eviction")),
            ("metadata", json!({"name": pod})),
        ] {
            extra.as_object_mut().expect("an object").entry(key).or_insert(value);
        }
        let namespace = self.namespace.as_deref().expect("pods are in a namespace");
        let request =
            http::Request::post(format!("/api/v1/namespaces/{namespace}/pods/{pod}/eviction{query}"))
                .header(http::header::CONTENT_TYPE, "application/json")
                .body(extra.to_string().into_bytes())
                .expect("a request");
        match self.client().request_text(request).await {
            Ok(_) => Ok(()),
            Err(kube::Error::Api(status)) => {
                let causes =
                    status.details.into_iter().flat_map(|it| it.causes).map(|it| it.reason).collect();
                Err(Refusal { code: status.code, message: status.message, causes })
            }
            Err(error) => panic!("cannot send the eviction of {pod}: {error}"),
        }
    }
}
