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

/// By the socket's cookie.
type Connections = HashMap<[u8; 8], Followed>;

struct Followed {
    socket: Socket,
    connection: Connection,
    /// Whether it was opened after the first reading.
    is_new: bool,
}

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
        // The counts come first, so that whatever happens during this reading shows in the next.
        let (now, counts, last) = (Instant::now(), self.counters.read()?, self.arrivals.last());
        let (mut closed, mut unanswered, mut is_unclear) = (Vec::new(), 0, false);
        let is_complete = self.sockets.closed(|it| closed.extend(self.accepted(it)))?;
        for socket in closed {
            match self.follow(socket, now).connection.is_unanswered {
                Some(is_so) => unanswered += u32::from(is_so),
                None => is_unclear = true,
            }
        }
        // Looked at after the closings, since an exit closes the listener and the connections together.
        let is_listening = listening(&self.sockets, self.families())?.is_superset(&self.ports);

        // With no segment in or out, every connection is as it was.
        if last.is_none_or(|it| it.segments != counts.segments) {
            let open = self.open_ones(last.is_none_or(|it| it.connections != counts.connections))?;
            let open: Connections = open.into_iter().map(|it| (it.id.cookie, self.follow(it, now))).collect();
            self.closing =
                self.connections.drain().filter(|(cookie, _)| !open.contains_key(cookie)).collect();
            self.connections = open;
        }
        let mut listed = BTreeMap::new();
        self.connections.values().for_each(|it| list(&mut listed, it, now));
        // While it listens, a request without an answer is one that its client gave up on.
        (self.cut_requests, self.has_unclear_closings) = match is_listening {
            true => (0, false),
            false => (
                self.cut_requests.saturating_add(unanswered),
                self.has_unclear_closings || is_unclear || !is_complete,
            ),
        };

        let (window, arrived) = self.arrivals.add(now, counts, is_complete);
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

    /// Only the search for new connections costs time for the sockets of other pods.
    fn open_ones(&self, has_new: bool) -> io::Result<Vec<Socket>> {
        let mut open = Vec::new();
        let mut add = |socket| open.extend(self.accepted(socket));
        if has_new {
            self.families().into_iter().try_for_each(|family| self.sockets.open_ones(family, &mut add))?;
        } else {
            self.sockets.look_up(&Vec::from_iter(self.connections.values().map(|it| &it.socket)), add)?;
        }
        Ok(open)
    }

    fn families(&self) -> BTreeSet<u8> {
        self.ports.iter().map(|&(family, _)| family).collect()
    }

    fn accepted(&self, socket: Socket) -> Option<Socket> {
        self.ports.contains(&(socket.family, socket.id.source_port)).then_some(socket)
    }

    fn follow(&mut self, socket: Socket, now: Instant) -> Followed {
        let before = self.connections.get(&socket.id.cookie).or_else(|| self.closing.get(&socket.id.cookie));
        if before.is_none() {
            self.arrivals.found(&socket);
        }
        let connection = Connection::follow(before.map(|it| &it.connection), socket.counted, now);
        Followed { socket, connection, is_new: before.map_or(self.arrivals.last().is_some(), |it| it.is_new) }
    }
}

fn listening(sockets: &Sockets, families: impl IntoIterator<Item = u8>) -> io::Result<Ports> {
    let mut ports = Ports::new();
    families.into_iter().try_for_each(|family| {
        sockets.listening(family, |it| _ = ports.insert((it.family, it.id.source_port)))
    })?;
    Ok(ports)
}

/// Keeps, of each peer's connections in each use, the one that has waited longest or was used last.
fn list(
    listed: &mut BTreeMap<(Use, IpAddr, bool), (Connection, u32)>,
    &Followed { ref socket, connection: new, is_new }: &Followed,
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
