//! The first byte picks the decoder. docs/contributing.md says how to run this.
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
