use sluice_proto::planner::v1;

/// Which Services get slices.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Mode {
    /// Those with the sluice.dev/selector annotation
    Annotated,
    /// Those, and every Service with a selector
    All,
    /// As all, but write nothing and report where the existing slices differ
    Shadow,
    /// No Service
    None,
}

#[derive(Debug, Clone)]
pub struct Settings {
    pub mode: Mode,
    pub managed_by: String,
    /// The planner's policy, less the managed-by values, which depend on the Service.
    pub policy: v1::SlicePolicy,
    /// How many Services are synced at once.
    pub concurrency: usize,
}
