//! A file of objects: it is read or refused without a panic, and UTF-16 gives what UTF-8 does.
#![no_main]

use sluice_files::Objects;
use sluice_proto::planner::v1;

fn snapshots(file: &[u8]) -> Option<(Vec<v1::PlanSlicesRequest>, v1::PlanTerminationRequest)> {
    let mut objects = Objects::default();
    objects.read("file", file, "default").ok()?;
    let slices = objects.slice_requests(&v1::SlicePolicy::default()).collect();
    Some((slices, objects.termination_request(Default::default(), Default::default(), &["sluice.dev"])))
}

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let read = snapshots(file);
    if let Some((slices, termination)) = &read {
        slices.iter().for_each(|request| drop(sluice_plan::plan_slices(request)));
        drop(sluice_plan::plan_termination(termination));
    }
    // A zero byte near the start is what marks UTF-16.
    if let Some(text) = str::from_utf8(file).ok().filter(|text| !text.contains('\0')) {
        let wide: Vec<_> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(snapshots(&wide), read);
    }
});
