//! How long a container goes on serving after it is asked to stop, as far as its preStop hook shows.

use serde::Deserialize;

/// The grace of a pod that names none.
const DEFAULT_GRACE_SECONDS: i64 = 30;

/// A container's `lifecycle`, in a Pod or in a pod template.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Hooks {
    pub(super) pre_stop: Option<Handler>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Handler {
    pub(super) sleep: Option<Sleep>,
    pub(super) exec: Option<Exec>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Sleep {
    pub(super) seconds: i64,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Exec {
    pub(super) command: Vec<String>,
}

impl Hooks {
    /// Whether the container has a preStop hook of any kind. It can have only one.
    pub fn has_pre_stop(&self) -> bool {
        self.pre_stop.is_some()
    }

    /// The length of its preStop hook, if that is the `sleep` action.
    pub fn native_sleep(&self) -> Option<i64> {
        Some(self.pre_stop.as_ref()?.sleep.as_ref()?.seconds)
    }

    /// The whole seconds for which the preStop hook sleeps before it does anything else, or 0.
    pub fn sleep_seconds(&self) -> i64 {
        match &self.pre_stop {
            Some(Handler { sleep: Some(sleep), .. }) => sleep.seconds.max(0),
            Some(Handler { exec: Some(exec), .. }) => {
                command_sleep(&Vec::from_iter(exec.command.iter().map(String::as_str))).unwrap_or(0)
            }
            _ => 0,
        }
    }
}

/// A pod's stop delay, from the hooks of its regular containers and its `terminationGracePeriodSeconds`.
///
/// Those containers stop side by side, so the shortest sleep counts. Native sidecars wait for them.
pub fn stop_delay_seconds<'a>(containers: impl IntoIterator<Item = &'a Hooks>, grace: Option<i64>) -> i64 {
    let shortest = containers.into_iter().map(Hooks::sleep_seconds).min().unwrap_or(0);
    shortest.min(grace.unwrap_or(DEFAULT_GRACE_SECONDS)).max(0)
}

fn command_sleep(command: &[&str]) -> Option<i64> {
    match command {
        [shell, "-c" | "-ec", script, ..] if matches!(program(shell), "sh" | "bash" | "ash" | "dash") => {
            let first = script.trim_ascii_start().split([';', '\n']).next()?.split("&&").next()?;
            plain_sleep(&Vec::from_iter(first.split_ascii_whitespace()))
        }
        _ => plain_sleep(command),
    }
}

/// Reads `sleep 5`, `sleep 5.5`, `sleep 5s` and `sleep 1m`. A fraction is dropped.
fn plain_sleep(command: &[&str]) -> Option<i64> {
    let [sleep, time] = command else { return None };
    let (number, unit) = match time.strip_suffix('m') {
        Some(minutes) => (minutes, 60),
        None => (time.strip_suffix('s').unwrap_or(time), 1),
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if program(sleep) != "sleep" || !whole.bytes().chain(fraction.bytes()).all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    Some(i64::from(whole.parse::<u32>().ok()?) * unit)
}

fn program(path: &str) -> &str {
    path.rsplit_once('/').map_or(path, |(_, name)| name)
}
