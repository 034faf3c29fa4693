//! Watches a Kubernetes cluster and applies the Sluice planner's plans.
