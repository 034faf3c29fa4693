//! Container images from programs on this machine, with no Docker engine and no registry.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::{Launch, binary, scratch_dir, tool};

/// Every pod's sandbox.
pub(super) const BUSYBOX: &str = "localhost/busybox:1";
pub(super) const APP: &str = "localhost/app:1";

/// One program and the libraries that it links.
pub struct Image {
    name: String,
    program: PathBuf,
    entrypoint: Vec<String>,
    user: &'static str,
}

impl Image {
    /// One of Sluice's servers, with the name, path and user that `deploy/` gives it.
    pub fn sluice(name: &str) -> Self {
        Self {
            name: format!("localhost/{name}:{}", env!("CARGO_PKG_VERSION")),
            program: binary(name),
            entrypoint: vec![format!("/usr/local/bin/{name}")],
            user: "65532:65532",
        }
    }

    /// The same, as an earlier release built it into `folder`.
    pub fn released(name: &str, version: &str, folder: &Path) -> Self {
        Self { name: format!("localhost/{name}:{version}"), program: folder.join(name), ..Self::sluice(name) }
    }

    pub(super) fn app() -> Self {
        Self { name: APP.into(), ..Self::sluice("sluice-test-app") }
    }

    pub(super) fn busybox() -> Self {
        let entrypoint = ["/bin/busybox", "sleep", "1000000"].map(String::from).into();
        Self { name: BUSYBOX.into(), program: tool("busybox"), entrypoint, user: "" }
    }

    /// Writes it in the format of `docker save`.
    pub(super) async fn archive(&self) -> PathBuf {
        let dir = scratch_dir("image");
        let add = |source: &Path, path: &str| {
            let target = dir.join("root").join(path.trim_start_matches('/'));
            fs::create_dir_all(target.parent().expect("it is below the root")).expect("make a folder");
            fs::copy(source, target).unwrap_or_else(|error| panic!("copy {}: {error}", source.display()));
        };
        add(&self.program, &self.entrypoint[0]);
        // This fails for a static program, which needs nothing more.
        let libraries = Launch::new("ldd").arg(&self.program).run().await.stdout;
        for library in libraries.split_whitespace().filter(|word| word.starts_with('/')) {
            add(Path::new(library), library);
        }

        let tar = |archive: &str, from: &Path| {
            Launch::new("tar").arg("-cf").arg(dir.join(archive)).arg("-C").arg(from)
        };
        tar("layer.tar", &dir.join("root")).args(["--mode=a+rX", "."]).stdout().await;
        let digest = Launch::new("sha256sum").arg(dir.join("layer.tar")).stdout().await;
        let config = json!({
            "os": "linux",
            "architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" },
            "config": {"Entrypoint": self.entrypoint, "User": self.user},
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", &digest[..64])]},
        });
        let manifest = json!([{"Config": "config.json", "RepoTags": [self.name], "Layers": ["layer.tar"]}]);
        fs::write(dir.join("config.json"), config.to_string()).expect("write the image's configuration");
        fs::write(dir.join("manifest.json"), manifest.to_string()).expect("write the image's manifest");
        tar("image.tar", &dir).args(["manifest.json", "config.json", "layer.tar"]).stdout().await;
        dir.join("image.tar")
    }
}
