//! Other software's evictions, under upstream's slices and the real workload and disruption controllers.

mod budgets;
mod callers;
mod contract;
mod outages;
mod site;
