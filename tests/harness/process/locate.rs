//! Finds programs, and ports for them.

use std::env;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// A third-party program: from `PATH`, `KUBEBUILDER_ASSETS`, or where `make tools` puts it.
pub fn tool(name: &str) -> PathBuf {
    let assets = env::var_os("KUBEBUILDER_ASSETS").map(PathBuf::from);
    let path = env::var_os("PATH").unwrap_or_default();
    let fetched = Path::new(env!("CARGO_MANIFEST_DIR")).join("../.cache/bin");
    let folders = env::split_paths(&path).chain(assets).chain([fetched]);
    let found = folders.map(|folder| folder.join(name)).find(|file| file.is_file());
    found.unwrap_or_else(|| panic!("{name} is not on PATH or in KUBEBUILDER_ASSETS: run `make tools`"))
}

/// One of Sluice's binaries: from `SLUICE_BIN_DIR`, else from the build that made this program.
pub fn binary(name: &str) -> PathBuf {
    let folders = match env::var_os("SLUICE_BIN_DIR") {
        Some(folder) => vec![PathBuf::from(folder)],
        // Tests are one level down, in `deps`.
        None => {
            let own = env::current_exe().expect("find this program");
            own.ancestors().skip(1).take(2).map(Path::to_path_buf).collect()
        }
    };
    let found = folders.iter().map(|folder| folder.join(name)).find(|file| file.is_file());
    found.unwrap_or_else(|| panic!("{name} is not in {folders:?}: run `cargo build --workspace --bins`"))
}

/// A loopback address that stays free for this process, also while its server restarts.
pub fn free_address() -> SocketAddr {
    // Holding the UDP port of the same number tells other test processes to keep off.
    static CLAIMS: Mutex<Vec<UdpSocket>> = Mutex::new(Vec::new());
    for _ in 0..1000 {
        // Below the range from which the kernel gives ports to outgoing connections.
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, fastrand::u16(15_000..30_000)));
        if let Ok(claim) = UdpSocket::bind(address)
            && TcpListener::bind(address).is_ok()
        {
            CLAIMS.lock().expect("claims").push(claim);
            return address;
        }
    }
    panic!("found no free port on 127.0.0.1");
}
