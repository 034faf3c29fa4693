//! Ends every child and removes every file when this process ends, even by `kill -9`.
//!
//! No handler runs on `kill -9`, but the kernel closes our pipes. A shell that leads the children's
//! process group waits for that and kills the group; a second waits for the first and removes the files.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

const KILL_GROUP: &str = "read -r _; kill -s KILL 0";
// A child that is still dying can add a file under the first attempt.
const REMOVE_FILES: &str = r#"read -r _; rm -rf "$0" || { sleep 1; rm -rf "$0"; }"#;

struct Reaper {
    leader: Child,
    _sweeper: Option<Child>,
    root: PathBuf,
}

static REAPER: LazyLock<Reaper> = LazyLock::new(|| {
    let root = tempfile::Builder::new().prefix("sluice-").tempdir().expect("make a temporary folder").keep();
    let mut leader = shell(KILL_GROUP).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("run sh");
    let sweeper = if std::env::var_os("SLUICE_KEEP_LOGS").is_some() {
        eprintln!("logs are kept in {}", root.display());
        None
    } else {
        let leader_alive = leader.stdout.take().expect("stdout is piped");
        Some(shell(REMOVE_FILES).arg(&root).stdin(leader_alive).spawn().expect("run sh"))
    };
    Reaper { leader, _sweeper: sweeper, root }
});

fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    // A group of its own keeps Ctrl-C from reaching it before it has done its work.
    command.args(["-c", script]).process_group(0).stdout(Stdio::null()).stderr(Stdio::null());
    command
}

/// The process group that dies with this process.
pub(super) fn group() -> i32 {
    REAPER.leader.id().cast_signed()
}

pub(super) fn root() -> &'static Path {
    &REAPER.root
}

/// A new private folder, removed when this process ends.
pub fn scratch_dir(name: &str) -> PathBuf {
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    let dir = root().join(format!("{}-{name}", NEXT.fetch_add(1, Ordering::Relaxed)));
    std::fs::create_dir(&dir).expect("make a scratch folder");
    dir
}
