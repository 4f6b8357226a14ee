//! Checks the names, defaults and allowed values of the released MCA parameters. Other tests check what each does.

use crate::job::Job;
use crate::parameters::listing;

const ON: &[&str] = &["1", "on", "yes", "true", "enabled"];
const OFF: &[&str] = &["0", "off", "no", "false", "disabled"];
const SWITCH: &[&str] =
    &["1", "on", "yes", "true", "enabled", "0", "off", "no", "false", "disabled"];
const MODE: &[&str] = &["auto", "get", "put", "off", "1", "0", "on", "no", "true", "false"];
const TIME: &[&str] = &["1us", "24h", "1000ns", "86400000ms", "86400s", "1440min"];

/// Each parameter's name, its default, and values that it must allow: every word, or both ends of a range. `transport
/// scif` needs a device, so the SCIF tests cover that value.
const PARAMETERS: &[(&str, &str, &[&str])] = &[
    ("stats", "0", ON),
    ("single_copy", "auto", MODE),
    ("single_copy_min", "32k", &["1k", "1024g", "1024", "1048576m"]),
    ("overlap_max", "1024g", &["0", "1024g"]),
    ("single_copy_chunk", "1m", &["4k", "1g"]),
    ("eager_limit", "64k", &["256", "64k", "65536", "64KiB", "64kb", "0x10000"]),
    ("chunk_size", "64k", &["256", "64k"]),
    ("uncached_min", "0", &["0", "1024g"]),
    ("far_latency", "80ns", &["0ns", "24h"]),
    ("ring_slots", "128", &["2", "16384"]),
    ("bulk_size", "8m", &["0", "1g"]),
    ("bulk_quota", "1m", &["1k", "1g"]),
    ("max_operations", "256", &["1", "1048576"]),
    ("watched_peers", "16", &["0", "1024"]),
    ("serve_from_thread", "1", SWITCH),
    ("patience", "20us", TIME),
    ("sleep", "1", SWITCH),
    ("sleep_after", "8ms", TIME),
    ("yield_after", "30us", TIME),
    ("connect_timeout", "600s", &["1ms", "24h"]),
    ("transport", "auto", &["shm", "auto"]),
    ("scif_library", "libscif.so.0", &["/any/path.so", "libscif.so.0"]),
    ("scif_dma", "auto", MODE),
    ("scif_dma_min", "64k", &["1k", "1024g"]),
    ("scif_bulk_size", "272k", &["0", "1g"]),
];

#[test]
fn each_has_its_name_and_default() {
    let listing = listing();
    for (name, default, _) in PARAMETERS {
        let line = format!("mca:btl:rsamsh:param:btl_rsamsh_{name}:value:{default}");
        assert!(listing.lines().any(|listed| listed == line), "{line}");
    }
}

#[test]
fn each_allows_its_values() {
    // A lone rank waits for no peer, so no timeout can fail it. A refused value would turn rsamsh off, which `pass`
    // detects.
    let mut job = Job::new("cases/core/no_leftovers").ranks(1);
    for turn in 0..PARAMETERS.iter().map(|(.., values)| values.len()).max().unwrap() {
        for (name, _, values) in PARAMETERS {
            job = job.set(name, values[turn % values.len()]);
        }
        job.pass();
    }
}

#[test]
fn each_word_for_off_turns_a_switch_off() {
    let mut job = Job::new("cases/core/no_leftovers").ranks(2);
    for word in OFF {
        job = job.set("stats", word);
        let outcome = job.run();
        assert!(outcome.succeeded && outcome.counters().is_empty(), "{word}");
    }
}
