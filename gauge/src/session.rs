//! The readings of one pod, each compared with the one before.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    io,
    net::{IpAddr, Ipv4Addr},
    path::Path,
    time::{Instant, SystemTime},
};

use netlink_packet_sock_diag::constants::{AF_INET, AF_INET6};
use sluice_proto::{gauge::v1::ReadResponse, planner::v1};

use crate::{
    arrivals::{Arrivals, WINDOW},
    connection::Connection,
    counters::Counters,
    netns::{self, Error},
    sockets::{Socket, Sockets},
};

const MOST_LISTED: usize = 256;

/// An address family and a port.
type Ports = BTreeSet<(u8, u16)>;

/// By the socket's cookie, each with whether it was opened after the first reading.
type Connections = HashMap<[u8; 8], (Connection, bool)>;

pub(crate) struct Session {
    sockets: Sockets,
    counters: Counters,
    /// Those that it listened on at first. A connection on any other is the pod's own call.
    ports: Ports,
    arrivals: Arrivals,
    connections: Connections,
    /// Those that the last reading no longer found open. The kernel may report their closing later.
    closing: Connections,
    cut_requests: u32,
    has_unclear_closings: bool,
}

/// The order in which connections are listed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Use {
    Unanswered,
    Sending,
    Recent,
}

impl Session {
    pub(crate) fn open(folder: &Path, ip: IpAddr, known: SystemTime) -> Result<Self, Error> {
        let (sockets, counters) =
            netns::enter(folder, ip, known, || Ok((Sockets::open()?, Counters::open()?)))?;
        let ports = listening(&sockets, [AF_INET, AF_INET6])?;
        // A sandbox has its own network stack, and the namespace around it looks quiet for ever.
        if ports.is_empty() && counters.read()?.datagrams == 0 {
            return Err(Error::NothingListens);
        }
        let (arrivals, connections, closing) = Default::default();
        Ok(Self {
            sockets,
            counters,
            ports,
            arrivals,
            connections,
            closing,
            cut_requests: 0,
            has_unclear_closings: false,
        })
    }

    pub(crate) fn read(&mut self) -> io::Result<ReadResponse> {
        let (now, is_first) = (Instant::now(), self.arrivals.is_empty());
        let families: BTreeSet<_> = self.ports.iter().map(|&(family, _)| family).collect();
        let is_accepted = |socket: &Socket| self.ports.contains(&(socket.family, socket.port));
        let mut follow = |socket: &Socket| {
            let before = self.connections.get(&socket.cookie).or_else(|| self.closing.get(&socket.cookie));
            if before.is_none() {
                self.arrivals.found(socket);
            }
            (
                Connection::follow(before.map(|it| &it.0), socket.counted, now),
                before.map_or(!is_first, |it| it.1),
            )
        };

        let (mut unanswered, mut is_unclear) = (0, false);
        let is_complete = self.sockets.closed(|socket| {
            match is_accepted(&socket).then(|| follow(&socket).0.is_unanswered) {
                Some(Some(true)) => unanswered += 1,
                Some(None) => is_unclear = true,
                _ => {}
            }
        })?;
        // Looked at after the closings, since an exit closes the listener and the connections together.
        let is_listening = listening(&self.sockets, families.iter().copied())?.is_superset(&self.ports);

        let (mut open, mut listed) = (HashMap::with_capacity(self.connections.len()), BTreeMap::new());
        for &family in &families {
            self.sockets.open_ones(family, |socket| {
                if is_accepted(&socket) {
                    let (connection, is_new) = follow(&socket);
                    list(&mut listed, &socket, connection, is_new, now);
                    open.insert(socket.cookie, (connection, is_new));
                }
            })?;
        }
        self.closing = self.connections.drain().filter(|(cookie, _)| !open.contains_key(cookie)).collect();
        self.connections = open;
        // While it listens, a request without an answer is one that its client gave up on.
        (self.cut_requests, self.has_unclear_closings) = match is_listening {
            true => (0, false),
            false => (
                self.cut_requests.saturating_add(unanswered),
                self.has_unclear_closings || is_unclear || !is_complete,
            ),
        };

        let (window, arrived) = self.arrivals.add(now, self.counters.read()?, is_complete);
        let describe =
            |((_, peer, is_new), (connection, unsent_bytes)): ((_, IpAddr, _), (Connection, _))| {
                v1::Connection {
                    peer: peer.to_string(),
                    from_pod: false,
                    is_new,
                    since_received: Some((now - connection.received).into()),
                    since_sent: Some((now - connection.sent).into()),
                    unanswered: connection.is_unanswered == Some(true),
                    unsent_bytes,
                }
            };
        let traffic = v1::Traffic {
            window: Some(window.into()),
            new_connections: arrived.connections,
            datagrams: arrived.datagrams,
            connections: listed.into_iter().map(describe).collect(),
            ..Default::default()
        };
        let cut_requests = Some(self.cut_requests).filter(|count| *count > 0 || !self.has_unclear_closings);
        Ok(ReadResponse { traffic: Some(traffic), is_listening, cut_requests })
    }
}

fn listening(sockets: &Sockets, families: impl IntoIterator<Item = u8>) -> io::Result<Ports> {
    let mut ports = Ports::new();
    families
        .into_iter()
        .try_for_each(|family| sockets.listening(family, |it| _ = ports.insert((it.family, it.port))))?;
    Ok(ports)
}

/// Keeps, of each peer's connections in each use, the one that has waited longest or was used last.
fn list(
    listed: &mut BTreeMap<(Use, IpAddr, bool), (Connection, u32)>,
    socket: &Socket,
    new: Connection,
    is_new: bool,
    now: Instant,
) {
    let (has_received, has_sent) = (now - new.received < WINDOW, now - new.sent < WINDOW);
    let kind = match () {
        () if new.is_unanswered == Some(true) => Use::Unanswered,
        () if socket.unsent_bytes > 0 || (has_sent && !has_received) => Use::Sending,
        () if has_received => Use::Recent,
        () => return,
    };
    let peer = if socket.is_local { Ipv4Addr::LOCALHOST.into() } else { socket.peer };
    let kept = listed.entry((kind, peer, is_new)).or_insert((new, socket.unsent_bytes));
    if (new.received > kept.0.received) == (kind == Use::Recent) {
        *kept = (new, socket.unsent_bytes);
    }
    if listed.len() > MOST_LISTED {
        listed.pop_last();
    }
}
