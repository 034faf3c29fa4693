//! The webhook server on a real API server: how it registers, whom it answers, and its two mutating webhooks.

mod callers;
mod hold;
mod injector;
mod new_pods;
mod registration;
mod routes;
mod shared;
mod stop_delay;
