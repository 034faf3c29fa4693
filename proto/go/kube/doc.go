// Package kube connects k8s.io/api types to the Sluice planner.
//
// A controller converts what it has read with the From functions, and asks the planner for a plan. It carries
// out a plan for slices with [ApplySlicePlan], and one for drains and departures with an [Applier].
package kube
