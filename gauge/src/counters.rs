//! A network namespace's own counts of connections, datagrams and segments.

use std::{
    fs::File,
    io::{self, Seek},
};

/// The files go on showing the namespace in which they were opened.
pub(crate) struct Counters {
    snmp: File,
    /// Absent where IPv6 is off.
    snmp6: Option<File>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Counts {
    /// Of IPv4 and IPv6 together.
    pub connections: u64,
    pub datagrams: u64,
    /// TCP's, in and out.
    pub segments: u64,
}

impl Counters {
    pub(crate) fn open() -> io::Result<Self> {
        Ok(Self {
            snmp: File::open("/proc/thread-self/net/snmp")?,
            snmp6: File::open("/proc/thread-self/net/snmp6").ok(),
        })
    }

    pub(crate) fn read(&self) -> io::Result<Counts> {
        let text = |mut file: &File| file.rewind().and_then(|()| io::read_to_string(file));
        let snmp6 = self.snmp6.as_ref().map(text).transpose()?.unwrap_or_default();
        Counts::parse(&text(&self.snmp)?, &snmp6).ok_or_else(|| io::Error::other("net/snmp lacks a counter"))
    }
}

impl Counts {
    /// In `snmp` a protocol has a line of names and a line of values. In `snmp6` each counter has a line.
    pub fn parse(snmp: &str, snmp6: &str) -> Option<Self> {
        let count = |protocol: &str, name: &str| {
            let mut lines =
                snmp.lines().filter_map(|line| line.strip_prefix(protocol)).map(str::split_whitespace);
            lines.next()?.zip(lines.next()?).find(|(it, _)| *it == name)?.1.parse::<u64>().ok()
        };
        let of_ipv6 =
            snmp6.lines().find_map(|line| line.strip_prefix("Udp6InDatagrams")?.trim().parse().ok());
        let datagrams = count("Udp:", "InDatagrams")?.saturating_add(of_ipv6.unwrap_or(0));
        let segments = count("Tcp:", "InSegs")?.wrapping_add(count("Tcp:", "OutSegs")?);
        Some(Self { connections: count("Tcp:", "PassiveOpens")?, datagrams, segments })
    }
}
