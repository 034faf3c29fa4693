//! `scripts/tools.sh` against a release server on loopback.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{fs, thread};

use sha2::{Digest, Sha256};
use sluice_tests::{Launch, Output, scratch_dir, tool};

const PROGRAM: &str = "#!/bin/sh\necho Kubernetes v1.34.3\n";

/// A machine with the shell's usual programs, but without conda or any tool.
struct Machine {
    dir: PathBuf,
}

impl Machine {
    fn new() -> Self {
        let dir = scratch_dir("machine");
        fs::create_dir(dir.join("path")).expect("make a folder");
        let usual = "awk bash cat curl dirname find gzip head install ln mkdir mktemp rm tar touch tr uname";
        for name in usual.split(' ').chain([if cfg!(target_os = "macos") { "shasum" } else { "sha256sum" }]) {
            symlink(tool(name), dir.join("path").join(name)).expect("link a program");
        }
        Self { dir }
    }

    /// Runs the script against a server that answers each file name with what `files` returns.
    fn tools(&self, files: impl Fn(&str) -> Option<Vec<u8>> + Send + 'static) -> Launch {
        let listener = TcpListener::bind("127.0.0.1:0").expect("listen");
        let mirror = format!("http://{}", listener.local_addr().expect("it is bound"));
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let body = head[0].split(' ').nth(1).and_then(|path| files(path.rsplit('/').next()?));
                let status = if body.is_some() { "200 OK" } else { "404 Not Found" };
                let _ = write!(stream, "HTTP/1.0 {status}\r\n\r\n");
                let _ = stream.write_all(&body.unwrap_or_default());
            }
        });
        Launch::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("../scripts/tools.sh"))
            .env("PATH", self.dir.join("path"))
            .env("SLUICE_TOOLS_CACHE", self.dir.join("cache"))
            .env("SLUICE_TOOLS_BIN", self.dir.join("bin"))
            .env("SLUICE_TOOLS_MIRROR", mirror)
    }

    fn installed(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.dir.join("bin").join(name)).ok()
    }
}

fn sha256(bytes: impl AsRef<[u8]>) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

fn release(content: &'static str) -> impl Fn(&str) -> Option<Vec<u8>> {
    move |file| Some(if file.ends_with(".sha256") { sha256(PROGRAM).into() } else { content.into() })
}

#[tokio::test]
async fn a_release_is_downloaded_once() {
    let machine = Machine::new();
    machine.tools(release(PROGRAM)).arg("kube-apiserver").stdout().await;
    machine.tools(|_| None).arg("kube-apiserver").stdout().await;
    assert_eq!(machine.installed("kube-apiserver").unwrap(), PROGRAM);
}

#[tokio::test]
async fn a_release_with_another_checksum_is_refused() {
    let machine = Machine::new();
    let Output { status, stderr, .. } = machine.tools(release("damaged")).arg("kube-apiserver").run().await;
    assert!(!status.success() && stderr.contains("but its maker lists"), "{stderr}");
    assert_eq!(machine.installed("kube-apiserver"), None);
}

#[tokio::test]
async fn an_archive_is_checked_against_its_own_line_and_unpacked() {
    let (machine, dir) = (Machine::new(), scratch_dir("archive"));
    fs::create_dir(dir.join("release")).unwrap();
    fs::write(dir.join("release/etcd"), PROGRAM).unwrap();
    fs::set_permissions(dir.join("release/etcd"), fs::Permissions::from_mode(0o755)).unwrap();
    Launch::new("tar").arg("-czf").arg(dir.join("tgz")).arg("-C").arg(&dir).arg("release").stdout().await;
    let archive = fs::read(dir.join("tgz")).unwrap();
    let mut sums = format!("{}  etcd-v3.6.5-windows-amd64.zip\n", sha256("another file"));
    for platform in ["linux-amd64.tar.gz", "linux-arm64.tar.gz", "darwin-amd64.zip", "darwin-arm64.zip"] {
        sums += &format!("{}  etcd-v3.6.5-{platform}\n", sha256(&archive));
    }

    let files =
        move |file: &str| Some(if file == "SHA256SUMS" { sums.clone().into() } else { archive.clone() });
    machine.tools(files).arg("etcd").stdout().await;
    assert_eq!(machine.installed("etcd").unwrap(), PROGRAM);
}

#[tokio::test]
async fn a_tool_on_the_machine_is_used_unless_another_version_is_asked_for() {
    let (machine, assets) = (Machine::new(), scratch_dir("assets"));
    fs::write(assets.join("kube-apiserver"), PROGRAM).unwrap();
    fs::set_permissions(assets.join("kube-apiserver"), fs::Permissions::from_mode(0o755)).unwrap();
    let offline = machine.tools(|_| None).env("KUBEBUILDER_ASSETS", &assets).arg("kube-apiserver");

    offline.clone().stdout().await;
    assert_eq!(machine.installed("kube-apiserver").unwrap(), PROGRAM);

    let Output { status, stderr, .. } = offline.env("KUBERNETES_VERSION", "1.33.4").run().await;
    assert!(!status.success());
    for reason in [
        "kube-apiserver 1.33.4 is missing",
        "conda are not installed",
        "cannot download",
        "Go is not installed",
    ] {
        assert!(stderr.contains(reason), "{stderr}");
    }
    assert_eq!(machine.installed("kube-apiserver"), None);
}
