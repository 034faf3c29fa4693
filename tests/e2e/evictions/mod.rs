//! Other software's evictions, under upstream's slices and the real workload and disruption controllers.

mod autoscaler;
mod budgets;
mod clusters;
mod contract;
mod crowd;
mod drainers;
mod outages;
mod promises;
mod protection;
mod refusals;
mod replicas;
mod routes;
mod site;
mod time;
