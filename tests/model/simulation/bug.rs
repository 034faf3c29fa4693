//! Mistakes that are planted at the actuator's boundary, to show that the judges would notice them.

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Bug {
    /// The planner lists a plan's slice writes backwards.
    WritesInReverse,
    /// The planner cannot tell which of two slices is older.
    NoRenewal,
    /// The planner never deletes a slice.
    SurplusSlicesKept,
    /// The planner writes a slice in another namespace.
    PlanOverreaches,
    /// The planner takes every Service's floor to be zero.
    FloorsIgnored,
    /// The planner takes the withdraw delay to be zero.
    DelayIgnored,
    /// The planner does not see DaemonSet pods.
    DaemonsForgotten,
    /// The planner sees no budget, so it makes pods unready without reserving their room.
    BudgetsIgnored,
    /// The planner never puts a pod back.
    ReturnsForgotten,
    /// The planner is not told of writes that got no answer and may still land.
    LateWritesIgnored,
    /// A write loses its resourceVersion on the way.
    NoOptimisticLock,
    /// An eviction asks for no grace.
    GraceZero,
    /// The API server answers a read with what the reader's own watch has shown.
    StaleReads,
    /// The API server says that it made a slice write which it dropped.
    FailedWritesHidden,
    /// A watch that lost events goes on without a list.
    NoRelistAfterLostEvents,
    /// The provider calls an instance gone while it still runs.
    InstanceGoneEarly,
}
