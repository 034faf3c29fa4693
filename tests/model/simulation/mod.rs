//! The actuator's real work and the real core, against a model of a cluster, on virtual time.
//!
//! A seed decides a whole history: what users do, late and lost watch events, relists, requests that fail or
//! land late, outages, crashes, and for one seed in three, two leaders at once. `SLUICE_SIM_SEEDS=5000..6000`
//! picks the seeds, and a range of one also prints the history.
//!
//! 1. One of the `scenarios` fills the `cluster`, and `run` starts its `controllers` and the `actuator`.
//! 2. In the storm, the scenario's users make changes while `faults` disturb the actuator's every call.
//! 3. The `judges` see each write as it lands, and the whole cluster once the faults have stopped.

mod actuator;
mod bug;
mod cluster;
mod controllers;
mod decision;
mod faults;
mod journal;
mod judges;
mod run;
mod scenario;
mod scenarios;
mod seeds;
mod world;

use bug::Bug;
use scenarios::{churn, drains};
use seeds::catch;

#[test]
fn every_history_keeps_every_promise() {
    seeds::all_pass();
}

#[test]
fn planted_slice_bugs_are_caught() {
    catch(churn::flapping, Bug::WritesInReverse, "unpublished pod", 0);
    catch(churn::flapping, Bug::NoOptimisticLock, "unpublished pod", 7);
    catch(churn::start, Bug::NoRelistAfterLostEvents, "ended with", 3);
    catch(churn::start, Bug::FailedWritesHidden, "ended with", 39);
    catch(churn::start, Bug::SurplusSlicesKept, "outlived its Service", 1);
    catch(churn::start, Bug::PlanOverreaches, "a guard stopped a plan", 0);
    catch(churn::start, Bug::StaleReads, "unpublished pod", 2);
    catch(churn::flapping, Bug::NoRenewal, "unpublished pod", 48);
}

#[test]
fn planted_drain_bugs_are_caught() {
    catch(drains::start, Bug::FloorsIgnored, "the floor", 6);
    catch(drains::start, Bug::DelayIgnored, "withdraw delay", 2);
    catch(drains::start, Bug::GraceZero, "grace 0", 0);
    catch(drains::start, Bug::DaemonsForgotten, "went early", 3);
    catch(drains::start, Bug::InstanceGoneEarly, "before its instance", 16);
    catch(drains::start, Bug::ReturnsForgotten, "never ended", 19);
    catch(drains::start, Bug::EvictionNamesNoVersion, "stopped in service", 7026);
    catch(drains::start, Bug::LateWritesIgnored, "the floor", 1720);
    catch(drains::start, Bug::PlanWaivesFreely, "without cause", 2);
    catch(drains::start, Bug::LocalPolicyIgnored, "left the balancer", 6);
    catch(drains::with_failing_pods, Bug::StaleReads, "the floor", 1321);
    catch(drains::with_gauge, Bug::QuietUnbounded, "never", 12);
    catch(drains::with_gauge, Bug::DelayIgnored, "withdraw delay", 0);
    catch(drains::with_admission, Bug::BudgetsIgnored, "overdrawn", 32);
    catch(drains::with_admission, Bug::ReservationsSkipped, "overdrawn", 12);
    catch(drains::with_admission, Bug::DelayIgnored, "withdraw delay", 3);
    catch(drains::with_admission, Bug::ReturnsForgotten, "never ended", 18);
}

#[test]
fn planted_admission_bugs_are_caught() {
    catch(drains::with_callers, Bug::WebhookAlwaysAllows, "stopped in service", 0);
    catch(drains::with_callers, Bug::WebhookAlwaysAllows, "the floor", 6);
    catch(drains::with_callers, Bug::WebhookWaivesFreely, "without cause", 0);
    catch(drains::with_callers, Bug::PromiseForgotten, "never happened", 3);
    catch(drains::with_callers, Bug::EvictsAfterRefusal, "were refused", 0);
    catch(drains::with_callers, Bug::DeletesPastRefusals, "no deadline", 0);
    catch(drains::with_callers, Bug::StalePodLists, "stopped in service, by Leader", 1402);
    catch(drains::with_callers, Bug::StaleSliceLists, "withdraw delay was over, by Leader", 1646);
    catch(drains::with_callers, Bug::NoDeletionCost, "given back", 222);
}

#[test]
fn a_seed_repeats_its_history() {
    for start in
        [drains::start, drains::with_admission, drains::with_callers, drains::with_gauge, churn::start]
    {
        let journal = || run::simulate(start, 7, None, true).journal;
        let first = journal();
        assert!(first.len() > 100);
        assert_eq!(first, journal());
    }
}
