// Package kube connects k8s.io/api types to the Sluice planner.
//
// A controller converts what it has read with the From functions, asks the planner for a plan, and
// carries it out with [ApplySlicePlan].
package kube
