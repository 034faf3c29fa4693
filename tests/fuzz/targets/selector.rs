//! A selector's text: its error is safe to print, and its index keys find what it selects.
#![no_main]

use sluice_names::{Selector, syntax};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let selector = match text.parse::<Selector>() {
        Ok(selector) => selector,
        Err(error) => return assert!(!error.to_string().contains(char::is_control)),
    };
    assert_eq!(format!(" {text}\n").parse().as_ref(), Ok(&selector));
    for (key, values) in selector.required() {
        assert!(syntax::is_label_key(key) && values.iter().all(|value| syntax::is_label_value(value)));
        let all_but_it = |wanted: &str| {
            let mut others = selector.required().filter(|(other, _)| *other != key);
            others.find(|(other, _)| *other == wanted)?.1.first().map(String::as_str)
        };
        assert!(selector.reads(key) && !selector.matches_with(all_but_it));
    }
});
