//! The `cargo fuzz` target for the code that parses what a peer wrote. The input's first byte picks the parser, and the
//! rest is its input. docs/contributing.md says how to run it.
#![no_main]

#[path = "../am-rdma/tests/fuzz/meddle.rs"]
mod meddle;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    match bytes.split_first() {
        Some((0, rest)) => _ = shm::fuzz::rings(rest),
        Some((1, rest)) => _ = shm::fuzz::greetings(rest),
        Some((2, rest)) => _ = meddle::meddle(rest),
        _ => {}
    }
});
