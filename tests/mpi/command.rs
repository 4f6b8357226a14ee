//! Tests the version that rsamsh shows, and `rsamsh bench`, with the command in the build folder.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::built::{plugin, prefix, search_path, series, stdout_of, tool};
use crate::job::alone;

pub fn rsamsh(arguments: &str) -> Command {
    let mut command = Command::new(plugin().with_file_name("rsamsh"));
    command.args(arguments.split(' '));
    command
}

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[test]
fn the_version_names_its_open_mpi() {
    let line = stdout_of(&mut rsamsh("--version"));
    assert!(line.starts_with(&format!("rsamsh {VERSION} (for Open MPI ")), "{line}");
    assert!(line.ends_with(&format!(" in {})\n", prefix().display())), "{line}");
}

#[test]
fn ompi_info_shows_the_version_of_every_component() {
    let path = search_path(plugin().parent().unwrap());
    let listing =
        stdout_of(Command::new(tool("ompi_info")).env("OMPI_MCA_mca_base_component_path", path));
    let since_5_0 = (series() >= 5).then_some("part");
    for framework in ["btl", "pml", "osc", "mpool", "coll"].into_iter().chain(since_5_0) {
        let line = listing.lines().find(|line| line.contains(&format!("MCA {framework}: rsamsh ")));
        assert!(line.unwrap().ends_with(&format!("Component v{VERSION})")), "{line:?}");
    }
}

/// These two files cannot read the version from `Cargo.toml`, so a release must edit them too.
#[test]
fn the_conda_recipe_and_the_changelog_have_the_version() {
    assert!(
        include_str!("../../packaging/conda/recipe.yaml")
            .contains(&format!("\n  version: {VERSION}\n"))
    );
    assert!(include_str!("../../CHANGELOG.md").contains(&format!("\n## {VERSION}\n")));
}

#[test(slow)]
fn bench_runs_rows_of_breadth_on_shared_cores_and_under_load() {
    let _alone = alone();
    let rows = "persistent-allreduce-8 crowded-iallreduce loaded/halo-8k uneven/halo-8k";
    let table = stdout_of(&mut rsamsh(&format!("bench --rounds 1 {rows}")));
    let lines: Vec<Vec<_>> = table.lines().map(|line| line.split_whitespace().collect()).collect();
    assert!(lines[1..5].iter().map(|words| words[0]).eq(rows.split(' ')), "{table}");
    // The last three rows measure no distance between the cores, so even one round gives both values and a ratio.
    for words in &lines[2..5] {
        let is_positive = |word: &&str| word.parse::<f64>().is_ok_and(|value| value > 0.0);
        assert!(
            words.len() == 6 && words[2] == "-" && words[3..5].iter().all(is_positive),
            "{table}"
        );
    }
}

#[test(slow)]
fn bench_prints_a_table_and_writes_json_and_a_plot() {
    let (folder, _alone) = (TempDir::new().unwrap(), alone());
    let mut bench =
        rsamsh("bench put-8 self-16 ring-files-8 --rounds 1 --json out.json --svg out.svg");
    let table = stdout_of(bench.current_dir(&folder));
    let [json, svg] =
        ["out.json", "out.svg"].map(|name| fs::read_to_string(folder.path().join(name)).unwrap());
    let report: Value = serde_json::from_str(&json).unwrap();
    let rows = report["rows"].as_array().unwrap();
    assert_eq!(
        (rows.len(), &rows[0]["row"], &rows[0]["unit"]),
        (25, &"put-8".into(), &"us".into())
    );
    assert!(rows.iter().all(|row| table.contains(&format!("\n{} ", row["row"].as_str().unwrap()))));
    // This row counts descriptors. rsamsh opens a few more than the stock BTL, so swapped columns would show here.
    assert_eq!(rows[24]["row"], "ring-files-8");
    let [ours, stock] = ["rsamsh", "stock"].map(|name| rows[24]["values"][name].as_f64().unwrap());
    assert!(ours > stock);
    assert!(
        ["<svg", "rsamsh", "stock", "16 MiB", "Bandwidth"].iter().all(|text| svg.contains(text))
    );
}

#[test(slow)]
fn bench_tries_each_row_alone_four_times_after_another_mpi_has_crashed() {
    let _alone = alone();
    for crashes in [1, 4, 5] {
        let other = TempDir::new().unwrap();
        // This MPI prints only its job's last row, so it never gets through a job of two.
        let launcher = format!(
            "echo >>runs; [ $(wc -l <runs) -gt {crashes} ] || exit 139
             for row; do :; done; echo $row 7 us 0 0"
        );
        fs::create_dir(other.path().join("bin")).unwrap();
        for (name, script) in [("bin/mpicc", ""), ("bin/mpiexec", &launcher)] {
            let path = other.path().join(name);
            fs::write(&path, format!("#!/bin/sh\n{script}\n")).unwrap();
            fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
        }
        let mut bench = rsamsh("bench put-8 get-8 --rounds 1 --mpi other=.");
        let output = bench.current_dir(&other).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(stderr.contains("trying row by row, since other failed"), "{stderr}");
        assert_eq!(output.status.success(), crashes < 5, "{stderr}");
    }
}

#[test(slow)]
fn bench_names_the_cause_of_bad_input() {
    let _alone = alone();
    for (arguments, message) in [
        ("latency-9", "there is no row 'latency-9'; name a group"),
        ("--mpi /opt", "write it as NAME=PREFIX"),
        ("--mpi other=/nowhere", "there is no MPI in '/nowhere'"),
        ("--openmpi /nowhere", "there is no working Open MPI in '/nowhere'"),
        ("--emulation /nowhere", "there is no working Open MPI in '/nowhere'"),
        ("--plugin /", "holds no mca_btl_rsamsh.so"),
        ("--json /nowhere/out.json", "cannot write /nowhere/out.json"),
        ("put-8 --mca btl_rsamsh_ring_slots 3", "must be a power of two"),
    ] {
        let output = rsamsh(&format!("bench {arguments}")).output().unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && stderr.contains(message), "{arguments}: {stderr}");
        assert!(!stderr.contains("row by row"), "{arguments}: {stderr}");
    }
}
