//! Holds the `rsamsh` command to its released subcommands, options and exit statuses, and to the fields of the
//! doctor's JSON. `tests/mpi/doctor.rs` tests the doctor's findings and fixes.

use serde_json::Value;

use super::{assert_ends, assert_in_order};
use crate::built::{plugin, prefix, search_path, stdout_of};
use crate::command::rsamsh;
use crate::job::alone;

#[test]
fn help_shows_every_command_and_option() {
    let bench = [
        "[ROWS]...",
        "[default: standard]",
        "--rounds <ROUNDS>",
        "[default: 5]",
        "--mpi <NAME=PREFIX>",
        "--mca <KEY> <VALUE>",
        "--openmpi <PREFIX>",
        "--plugin <FOLDER>",
        "--emulation <PREFIX>",
        "--json <FILE>",
        "--svg <FILE>",
    ];
    for (command, words) in [
        ("", &["  doctor ", "  bench "][..]),
        ("doctor ", &["--openmpi <PREFIX>", "--mca <KEY> <VALUE>", "--json"]),
        ("bench ", &bench),
    ] {
        for help in [format!("{command}-h"), format!("{command}--help"), format!("help {command}")]
        {
            assert_ends(&mut rsamsh(help.trim()), 0, words);
        }
        for version in ["-V", "--version"] {
            assert_ends(&mut rsamsh(&format!("{command}{version}")), 0, &["(for Open MPI "]);
        }
    }
}

#[test]
fn misuse_ends_with_2_and_a_failure_with_1() {
    for (arguments, status) in [
        ("nonesuch", 2),
        ("doctor --mca btl", 2),
        ("bench --nonesuch", 2),
        ("bench --rounds 0", 2),
        ("doctor --openmpi /nowhere", 1),
        ("doctor --openmpi /nowhere --mca a -1 --mca b 2", 1),
        ("bench nonesuch", 1),
        ("bench --openmpi /nowhere --rounds 1000 --mca a -1 --mca b 2 --mpi a=/ --mpi b=/", 1),
    ] {
        assert_ends(&mut rsamsh(arguments), status, &[]);
    }
}

#[test]
fn the_doctors_json_has_its_fields() {
    let (home, _alone) = (tempfile::tempdir().unwrap(), alone());
    let mut doctor = rsamsh("doctor --json --mca btl_rsamsh_single_copy off --openmpi");
    doctor.arg(prefix()).args(["--mca", "opal_mca_base_component_path"]);
    doctor.arg(search_path(plugin().parent().unwrap())).env("HOME", home.path());
    let report: Value = serde_json::from_str(&stdout_of(&mut doctor)).unwrap();
    println!("{report:#}");
    assert_eq!(report["version"], env!("CARGO_PKG_VERSION"));
    assert_eq!([&report["used"], &report["full_speed"]], [true, false]);
    let findings = report["findings"].as_array().unwrap();
    assert_in_order(
        findings.iter().map(|finding| finding["topic"].as_str().unwrap()),
        "openmpi plugin parameters pml messages windows single_copy limits scif",
    );
    for finding in findings {
        let is_warning = finding["topic"] == "single_copy";
        let fix = finding.get("fix").unwrap();
        assert_eq!(finding["level"], if is_warning { "warning" } else { "ok" });
        assert!(finding["message"].is_string());
        assert!(if is_warning { fix.is_string() } else { fix.is_null() });
    }
}
