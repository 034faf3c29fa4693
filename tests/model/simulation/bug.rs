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
    /// A pod waits for as long as its gauge says that it is busy.
    QuietUnbounded,
    /// The planner does not see DaemonSet pods.
    DaemonsForgotten,
    /// The planner sees no budget, so it makes pods unready without reserving their room.
    BudgetsIgnored,
    /// A pod is made unready right after its hold, with no write to its budget between them.
    ReservationsSkipped,
    /// The planner never puts a pod back.
    ReturnsForgotten,
    /// The planner is not told of writes that got no answer and may still land.
    LateWritesIgnored,
    /// An eviction names no resourceVersion, so it may land after its pod has been put back.
    EvictionNamesNoVersion,
    /// The planner takes the withdraw delay to be zero, and calls every pod its Service's last endpoint.
    PlanWaivesFreely,
    /// The planner of drains sees no Service, so it takes a `Local` Service's only node out of its balancer.
    LocalPolicyIgnored,
    /// The webhooks allow every eviction.
    WebhookAlwaysAllows,
    /// The webhooks allow every eviction, and say that its time is up.
    WebhookWaivesFreely,
    /// A caller is promised an eviction, and nothing is recorded.
    PromiseForgotten,
    /// A promise is recorded, and its caller is refused.
    EvictsAfterRefusal,
    /// An eviction turns into a delete on the way, which nobody can refuse.
    DeletesPastRefusals,
    /// A pod goes back to its ReplicaSet without a deletion cost.
    NoDeletionCost,
    /// A write loses its resourceVersion on the way.
    NoOptimisticLock,
    /// An eviction asks for no grace.
    GraceZero,
    /// The API server answers a read with what the reader's own watch has shown.
    StaleReads,
    /// It answers a list of slices in that way.
    StaleSliceLists,
    /// It answers a list of pods in that way.
    StalePodLists,
    /// The API server says that it made a slice write which it dropped.
    FailedWritesHidden,
    /// A watch that lost events goes on without a list.
    NoRelistAfterLostEvents,
    /// The provider calls an instance gone while it still runs.
    InstanceGoneEarly,
}
