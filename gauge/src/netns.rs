//! Finds a pod's network namespace among those that the container runtime has named.

use std::{
    fs::{self, File},
    io,
    net::{IpAddr, UdpSocket},
    os::fd::AsFd,
    path::Path,
    thread,
    time::SystemTime,
};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

/// Why a pod is unobserved.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("no network namespace has its address: it uses the host's network or a sandbox, or it is gone")]
    NotFound,
    #[error("several network namespaces have its address")]
    Ambiguous,
    #[error("the network namespace that has its address is younger than the pod")]
    TakenOver,
    #[error("nothing listens in its network namespace: it has stopped, or it runs in a sandbox")]
    NothingListens,
    #[error("{0}")]
    Io(#[from] io::Error),
}

/// Runs `open` inside the namespace that has the address, if that was made by `known`.
pub(crate) fn enter<T: Send>(
    folder: &Path,
    ip: IpAddr,
    known: SystemTime,
    open: impl FnOnce() -> io::Result<T> + Send,
) -> Result<T, Error> {
    let search = || {
        let mut found = None;
        for entry in fs::read_dir(folder)? {
            // The runtime may be making or removing it just now.
            let Ok(file) = File::open(entry?.path()) else { continue };
            let has_address = match join(&file) {
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Err(error.into()),
                // Only an address of the namespace's own can be bound. Nothing is sent.
                joined => joined.is_ok() && UdpSocket::bind((ip, 0)).is_ok(),
            };
            if has_address && found.replace(file).is_some() {
                return Err(Error::Ambiguous);
            }
        }
        let file = found.ok_or(Error::NotFound)?;
        if file.metadata()?.modified()? > known {
            return Err(Error::TakenOver);
        }
        Ok(join(&file).and_then(|()| open())?)
    };
    // The thread ends with the search, so that no other work ever runs in a pod's namespace.
    thread::scope(|scope| scope.spawn(search).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn join(namespace: &File) -> io::Result<()> {
    Ok(move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Network))?)
}
