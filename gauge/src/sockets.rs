//! The TCP sockets of one network namespace, through netlink's `sock_diag`.

use std::{io, net::IpAddr, os::fd::OwnedFd, time::Duration};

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

pub(crate) struct Socket {
    /// No other socket ever has it.
    pub cookie: [u8; 8],
    pub family: u8,
    pub port: u16,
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

    /// Those on which the pod can still answer.
    pub(crate) fn open_ones(&self, family: u8, each: impl FnMut(Socket)) -> io::Result<()> {
        self.dump(family, StateFlags::ESTABLISHED | StateFlags::CLOSE_WAIT, ExtensionFlags::INFO, each)
    }

    /// Those that were closed since the last call. False if the kernel has dropped some.
    pub(crate) fn closed(&self, mut each: impl FnMut(Socket)) -> io::Result<bool> {
        let mut is_complete = true;
        loop {
            match receive(&self.closings, RecvFlags::DONTWAIT, &mut each) {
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
        let request =
            InetRequest { family, protocol: IPPROTO_TCP, extensions, states, socket_id: SocketId::new_v4() };
        let mut message =
            NetlinkMessage::new(NetlinkHeader::default(), SockDiagMessage::InetRequest(request).into());
        message.header.flags = NLM_F_REQUEST | NLM_F_DUMP;
        message.finalize();
        let mut bytes = vec![0; message.buffer_len()];
        message.serialize(&mut bytes);
        net::send(&self.dumps, &bytes, SendFlags::empty())?;
        while !receive(&self.dumps, RecvFlags::empty(), &mut each)? {}
        Ok(())
    }
}

/// Reads one datagram. True if it ends a dump.
fn receive(from: &OwnedFd, flags: RecvFlags, each: &mut impl FnMut(Socket)) -> io::Result<bool> {
    let mut buffer = Vec::with_capacity(LONGEST_MESSAGE);
    net::recv(from, rustix::buffer::spare_capacity(&mut buffer), flags)?;
    let mut rest = &buffer[..];
    while !rest.is_empty() {
        let message = NetlinkMessage::<SockDiagMessage>::deserialize(rest).map_err(io::Error::other)?;
        rest = rest.get((message.header.length as usize).next_multiple_of(4)..).unwrap_or_default();
        match message.payload {
            NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(response)) => {
                each(Socket::from(*response))
            }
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
            cookie: id.cookie,
            family: header.family,
            port: id.source_port,
            peer,
            is_local: peer.is_loopback() || peer == id.source_address.to_canonical(),
            unsent_bytes: header.send_queue,
            counted: counted.unwrap_or_default(),
        }
    }
}
