//! A flag's duration: whatever is accepted can be added to an instant.
#![no_main]

use std::time::Instant;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(duration) = sluice_runtime::duration::parse(text) {
        assert!(Instant::now().checked_add(duration).is_some());
    }
});
