//! The status that the actuator publishes: what is read, and can be written, reads the same again.
#![no_main]

use sluice_objects::status::Status;

libfuzzer_sys::fuzz_target!(|text: &str| {
    if let Ok(status) = Status::parse(text)
        && let Ok(written) = serde_json::to_string(&status)
    {
        assert_eq!(Status::parse(&written).ok(), Some(status), "{written}");
    }
});
