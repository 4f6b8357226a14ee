//! Holds `rsamsh bench` to its released rows, groups and JSON fields.

use std::fs;

use serde_json::{Value, json};

use super::assert_in_order;
use crate::built::{prefix, stdout_of};
use crate::command::rsamsh;
use crate::job::alone;

fn report(arguments: &str) -> Value {
    let (folder, _alone) = (tempfile::tempdir().unwrap(), alone());
    let mut bench = rsamsh(&format!("bench --rounds 1 --json out.json {arguments}"));
    println!("{}", stdout_of(bench.current_dir(&folder)));
    serde_json::from_str(&fs::read_to_string(folder.path().join("out.json")).unwrap()).unwrap()
}

/// Runs `group`, and asserts that it has the rows in `released` in that order, each written as `ROW:UNIT`.
fn assert_group(group: &str, released: &str) {
    let report = report(group);
    let text = |row: &Value, field| row[field].as_str().unwrap().to_owned();
    let rows = report["rows"].as_array().unwrap().iter();
    let rows: Vec<_> = rows.map(|row| text(row, "row") + ":" + &text(row, "unit")).collect();
    assert_in_order(rows.iter().map(String::as_str), released);
}

#[test(slow)]
fn standard_has_its_rows() {
    assert_group(
        "standard",
        "latency-8:us latency-256:us latency-4k:us latency-64k:us latency-1m:us touched-16k:us \
         touched-1m:us rate-8:M/s stream-4k:GB/s stream-64k:GB/s stream-16m:GB/s exchange-1m:GB/s \
         late-reply:us work-and-test:us put-8:us get-8:us put-rate-8:M/s put-1m:GB/s get-1m:GB/s \
         fetch-add:us compare-swap:us accumulate-32k:us busy-target:us allreduce-8:us idle-cpu:% \
         crowded-allreduce:us footprint-16:KiB",
    );
}

#[test(slow)]
fn sizes_has_its_rows() {
    let sizes = "16 64 256 1024 4096 16384 65536 262144 1048576 4194304 16777216";
    let rows = [("pingpong", "us"), ("bandwidth", "GB/s")].map(|(row, unit)| {
        sizes.split(' ').map(|size| format!("{row}-{size}:{unit} ")).collect::<String>()
    });
    assert_group("sizes", &rows.concat());
}

#[test(slow)]
fn self_has_its_rows() {
    assert_group(
        "self",
        "self-16:us self-256:us self-4096:us self-65536:us self-1048576:us self-16777216:us",
    );
}

#[test(slow)]
fn scale_has_its_rows() {
    let rows = ["ring", "all"].map(|pattern| {
        [("shm", "KiB"), ("files", "files"), ("poll", "ns")].map(|(row, unit)| {
            [2, 8, 16, 64].map(|ranks| format!("{pattern}-{row}-{ranks}:{unit} "))
        })
    });
    assert_group("scale", &rows.as_flattened().as_flattened().concat());
}

#[test(slow)]
fn the_json_has_its_fields() {
    let report = report(&format!("ring-files-2 --mpi other={}", prefix().display()));
    assert!(report["version"].as_str().unwrap().starts_with(env!("CARGO_PKG_VERSION")));
    assert_eq!(report["rounds"], 1);
    assert_eq!(report["contestants"], json!(["rsamsh", "stock", "other"]));
    let row = &report["rows"][0];
    assert!(
        row["row"] == "ring-files-2" && row["cache_line_us"].is_f64() && row["decided"] == true
    );
    // Fewer descriptors are better, so this row's ratio is the stock value divided by rsamsh's.
    let number = |field: &str, name: &str| row[field][name].as_f64().unwrap();
    let ratio = number("values", "stock") / number("values", "rsamsh");
    assert!((number("ratios", "stock") - ratio).abs() < 1e-9);
}
