//! The TCP sockets of one network namespace, through netlink's `sock_diag`.

use std::{io, mem::MaybeUninit, net::IpAddr, os::fd::OwnedFd, time::Duration};

use netlink_packet_core::{NLM_F_DUMP, NLM_F_REQUEST, NetlinkHeader, NetlinkMessage, NetlinkPayload};
use netlink_packet_sock_diag::{
    SockDiagMessage,
    constants::IPPROTO_TCP,
    inet::{ExtensionFlags, InetRequest, InetResponse, SocketId, StateFlags, nlas::Nla},
};
use rustix::{
    io::Errno,
    net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink, sockopt},
};

/// `SKNLGRP_INET_TCP_DESTROY` and `SKNLGRP_INET6_TCP_DESTROY`, as a mask.
const CLOSINGS: u32 = 0b101;
/// The kernel cuts this to what it allows.
const ROOM_FOR_CLOSINGS: usize = 4 << 20;
/// The kernel fills no more than this in one message.
const LONGEST_MESSAGE: usize = 32 << 10;
/// The answers to so many fit in a socket's buffer.
const LOOKUPS_AT_ONCE: usize = 32;
/// The states in which the pod can still answer.
const OPEN: StateFlags = StateFlags::ESTABLISHED.union(StateFlags::CLOSE_WAIT);

/// One socket's counters.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Counted {
    pub bytes_in: u64,
    pub bytes_out: u64,
    pub segments_in: u32,
    pub segments_out: u32,
    pub since_in: Duration,
    pub since_out: Duration,
    pub since_ack: Duration,
    pub round_trip: Duration,
}

#[derive(Clone)]
pub(crate) struct Socket {
    /// No other socket ever has its cookie.
    pub id: SocketId,
    pub family: u8,
    pub peer: IpAddr,
    pub is_local: bool,
    pub unsent_bytes: u32,
    pub counted: Counted,
}

/// They go on showing the namespace in which they were opened, and keep it alive.
pub(crate) struct Sockets {
    dumps: OwnedFd,
    /// Gets each socket's last counters as it is closed.
    closings: OwnedFd,
}

impl Sockets {
    pub(crate) fn open() -> io::Result<Self> {
        let open = || {
            net::socket_with(
                AddressFamily::NETLINK,
                SocketType::DGRAM,
                SocketFlags::CLOEXEC,
                Some(netlink::SOCK_DIAG),
            )
        };
        let closings = open()?;
        sockopt::set_socket_recv_buffer_size(&closings, ROOM_FOR_CLOSINGS)?;
        net::bind(&closings, &netlink::SocketAddrNetlink::new(0, CLOSINGS))?;
        Ok(Self { dumps: open()?, closings })
    }

    pub(crate) fn listening(&self, family: u8, each: impl FnMut(Socket)) -> io::Result<()> {
        self.dump(family, StateFlags::LISTEN, ExtensionFlags::empty(), each)
    }

    /// All namespaces share one table of sockets, and the kernel walks the whole of it for this.
    pub(crate) fn open_ones(&self, family: u8, each: impl FnMut(Socket)) -> io::Result<()> {
        self.dump(family, OPEN, ExtensionFlags::INFO, each)
    }

    /// Those of `known` that are still open, as they are now.
    pub(crate) fn look_up(&self, known: &[&Socket], mut each: impl FnMut(Socket)) -> io::Result<()> {
        for some in known.chunks(LOOKUPS_AT_ONCE) {
            self.send(
                0,
                some.iter().map(|it| request(it.family, OPEN, ExtensionFlags::INFO, it.id.clone())),
            )?;
            let mut if_open = |response: InetResponse| {
                if OPEN.bits() >> response.header.state & 1 == 1 {
                    each(response.into());
                }
            };
            for _ in some {
                match receive(&self.dumps, RecvFlags::empty(), &mut if_open) {
                    // It is gone, or another socket has its addresses.
                    Err(error)
                        if matches!(Errno::from_io_error(&error), Some(Errno::NOENT | Errno::STALE)) => {}
                    other => drop(other?),
                }
            }
        }
        Ok(())
    }

    /// Those that were closed since the last call. False if the kernel has dropped some.
    pub(crate) fn closed(&self, mut each: impl FnMut(Socket)) -> io::Result<bool> {
        let mut is_complete = true;
        loop {
            match receive(&self.closings, RecvFlags::DONTWAIT, &mut |it| each(it.into())) {
                Err(error) if Errno::from_io_error(&error) == Some(Errno::NOBUFS) => is_complete = false,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return Ok(is_complete),
                other => drop(other?),
            }
        }
    }

    fn dump(
        &self,
        family: u8,
        states: StateFlags,
        extensions: ExtensionFlags,
        mut each: impl FnMut(Socket),
    ) -> io::Result<()> {
        self.send(NLM_F_DUMP, [request(family, states, extensions, SocketId::new_v4())])?;
        while !receive(&self.dumps, RecvFlags::empty(), &mut |it| each(it.into()))? {}
        Ok(())
    }

    fn send(&self, flags: u16, requests: impl IntoIterator<Item = InetRequest>) -> io::Result<()> {
        let mut bytes = Vec::new();
        for request in requests {
            let mut message =
                NetlinkMessage::new(NetlinkHeader::default(), SockDiagMessage::InetRequest(request).into());
            message.header.flags = NLM_F_REQUEST | flags;
            message.finalize();
            let start = bytes.len();
            bytes.resize(start + message.buffer_len(), 0);
            message.serialize(&mut bytes[start..]);
        }
        Ok(net::send(&self.dumps, &bytes, SendFlags::empty()).map(drop)?)
    }
}

fn request(family: u8, states: StateFlags, extensions: ExtensionFlags, socket_id: SocketId) -> InetRequest {
    InetRequest { family, protocol: IPPROTO_TCP, extensions, states, socket_id }
}

/// Reads one datagram. True if it ends a dump.
fn receive(from: &OwnedFd, flags: RecvFlags, each: &mut impl FnMut(InetResponse)) -> io::Result<bool> {
    let mut buffer = [MaybeUninit::uninit(); LONGEST_MESSAGE];
    let ((received, _), _) = net::recv(from, &mut buffer, flags)?;
    let mut rest = &received[..];
    while !rest.is_empty() {
        let message = NetlinkMessage::<SockDiagMessage>::deserialize(rest).map_err(io::Error::other)?;
        rest = rest.get((message.header.length as usize).next_multiple_of(4)..).unwrap_or_default();
        match message.payload {
            NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(response)) => each(*response),
            NetlinkPayload::Done(_) => return Ok(true),
            NetlinkPayload::Error(error) => return Err(error.to_io()),
            _ => {}
        }
    }
    Ok(false)
}

impl From<InetResponse> for Socket {
    fn from(InetResponse { header, nlas }: InetResponse) -> Self {
        let millis = |count: u32| Duration::from_millis(count.into());
        let counted = nlas.iter().find_map(|nla| {
            let Nla::TcpInfo(info) = nla else { return None };
            Some(Counted {
                bytes_in: info.bytes_received,
                bytes_out: info.bytes_sent.saturating_sub(info.bytes_retrans),
                segments_in: info.data_segs_in,
                segments_out: info.data_segs_out,
                since_in: millis(info.last_data_recv),
                since_out: millis(info.last_data_sent),
                since_ack: millis(info.last_ack_recv),
                round_trip: Duration::from_micros(info.rtt.into()),
            })
        });
        let id = header.socket_id;
        let peer = id.destination_address.to_canonical();
        Self {
            family: header.family,
            peer,
            is_local: peer.is_loopback() || peer == id.source_address.to_canonical(),
            unsent_bytes: header.send_queue,
            counted: counted.unwrap_or_default(),
            id,
        }
    }
}
