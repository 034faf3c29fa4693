//! The kernel's `net/snmp` and `net/snmp6`, as the gauge reads them: the second only ever adds datagrams.
#![no_main]

use sluice_gauge::counters::Counts;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (alone, both) = (Counts::parse(text, ""), Counts::parse(text, text));
    assert_eq!(alone.map(|it| it.connections), both.map(|it| it.connections));
    assert!(alone.map(|it| it.datagrams) <= both.map(|it| it.datagrams));
});
