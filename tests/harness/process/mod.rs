//! Child processes that never outlive this one.

mod locate;
pub(crate) mod logs;
mod reaper;

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, ensure};
pub use locate::{binary, free_address, tool};
pub use reaper::scratch_dir;
use rustix::process::{Pid, Signal, kill_process};

use crate::eventually;

/// All else is dropped, so that no child sees the user's kubeconfig, proxy or telemetry settings.
const INHERITED: [&str; 5] = ["PATH", "TMPDIR", "RUST_LOG", "RUST_BACKTRACE", "LLVM_PROFILE_FILE"];

/// A command line, to [`spawn`](Self::spawn) in the background or [`run`](Self::run) to its end.
#[derive(Clone, Debug)]
pub struct Launch {
    pub(crate) program: PathBuf,
    pub(crate) args: Vec<OsString>,
    pub(crate) env: Vec<(OsString, OsString)>,
    stdin: Vec<u8>,
}

/// What a finished command left.
#[derive(Debug)]
pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

/// A running program. Dropping it kills it.
pub struct Process {
    launch: Launch,
    child: Mutex<Child>,
    stdout: PathBuf,
    stderr: PathBuf,
}

impl Launch {
    pub fn new(program: impl Into<PathBuf>) -> Self {
        Self { program: program.into(), args: Vec::new(), env: Vec::new(), stdin: Vec::new() }
    }

    pub fn arg(self, arg: impl AsRef<OsStr>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().to_owned()));
        self
    }

    /// Adds `--name value`.
    pub fn flag(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.arg(format!("--{name}")).arg(value)
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.env.push((name.into(), value.as_ref().to_owned()));
        self
    }

    pub fn stdin(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.stdin = input.into();
        self
    }

    /// Starts it, with both output streams going to one log.
    pub fn spawn(self) -> Process {
        self.start("log", "log")
    }

    /// Runs it to its end, whatever its exit status.
    pub async fn run(self) -> Output {
        let process = self.start("stdout", "stderr");
        let status = process.exit().await;
        Output { status, stdout: logs::read(&process.stdout), stderr: logs::read(&process.stderr) }
    }

    /// Runs it to its end and returns its standard output. It must succeed.
    pub async fn stdout(self) -> String {
        let line = format!("{} {:?}", self.name(), self.args);
        let Output { status, stdout, stderr } = self.run().await;
        assert!(status.success(), "{line} ended with {status}\n{stdout}{stderr}");
        stdout
    }

    fn name(&self) -> String {
        self.program.file_name().unwrap_or_default().display().to_string()
    }

    fn start(self, stdout: &str, stderr: &str) -> Process {
        let dir = scratch_dir(&self.name());
        let (stdout, stderr) = (dir.join(stdout), dir.join(stderr));
        let child = Mutex::new(self.child(&stdout, &stderr));
        Process { launch: self, child, stdout, stderr }
    }

    fn child(&self, stdout: &Path, stderr: &Path) -> Child {
        let append = |path| File::options().create(true).append(true).open(path).expect("open a log");
        let stdin = stdout.with_file_name("stdin");
        fs::write(&stdin, &self.stdin).expect("write the input");
        Command::new(&self.program)
            .args(&self.args)
            .env_clear()
            .envs(INHERITED.iter().filter_map(|name| Some((name, std::env::var_os(name)?))))
            .env("HOME", reaper::root())
            .envs(self.env.iter().cloned())
            .stdin(File::open(stdin).expect("open the input"))
            .stdout(append(stdout))
            .stderr(append(stderr))
            .process_group(reaper::group())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {}: {error}", self.program.display()))
    }
}

impl Process {
    pub fn id(&self) -> u32 {
        self.child().id()
    }

    /// Everything that it has printed, across restarts.
    pub fn log(&self) -> String {
        logs::read(&self.stderr)
    }

    /// Waits for a log line that contains `text`, and returns it.
    pub async fn logged(&self, text: &str) -> String {
        eventually(&format!("{} logs {text:?}", self.launch.name()), async || {
            self.log().lines().find(|line| line.contains(text)).map(str::to_owned).context("it has not")
        })
        .await
    }

    pub fn is_running(&self) -> bool {
        self.status().is_none()
    }

    /// Waits for it to end by itself.
    pub async fn exit(&self) -> ExitStatus {
        let what = format!("{} exits", self.launch.name());
        eventually(&what, async || self.status().context("it is still running")).await
    }

    /// Sends SIGTERM and waits for it to end.
    pub async fn terminate(&self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.exit().await
    }

    /// `kill -9`.
    pub fn kill(&self) {
        self.signal(Signal::KILL);
        self.child().wait().expect("wait for a child");
    }

    /// Sends any signal: `STOP` and `CONT` freeze and thaw it.
    pub fn signal(&self, signal: Signal) {
        let mut child = self.child();
        // Once it has been waited for, its ID may be someone else's.
        if matches!(child.try_wait(), Ok(None)) {
            kill_process(Pid::from_child(&child), signal).expect("signal a child");
        }
    }

    /// Kills it if it still runs, and starts the same command again.
    pub fn respawn(&self) {
        self.kill();
        *self.child() = self.launch.child(&self.stdout, &self.stderr);
    }

    /// Waits until `probe` succeeds, and fails at once if the process ends first.
    pub async fn wait_until(&self, what: &str, mut probe: impl AsyncFnMut() -> anyhow::Result<()>) {
        let name = self.launch.name();
        eventually(&format!("{name} {what}"), async || {
            if let Some(status) = self.status() {
                self.show_log();
                panic!("{name} ended with {status} before it {what}");
            }
            probe().await?;
            ensure!(self.is_running(), "it has just ended");
            Ok(())
        })
        .await;
    }

    pub(crate) fn log_file(&self) -> &Path {
        &self.stderr
    }

    fn show_log(&self) {
        logs::show_tail(&self.stderr, None);
    }

    fn status(&self) -> Option<ExitStatus> {
        self.child().try_wait().expect("poll a child")
    }

    fn child(&self) -> MutexGuard<'_, Child> {
        self.child.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            self.show_log();
        }
    }
}
