//! Tests how Open MPI finds, chooses and refuses the plugin.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::built::{PLUGIN, build_folder, install, plugin, stdout_of, stock_btl, tool};
use crate::job::Job;

/// Checks that the job passes over the stock BTL, and that rsamsh prints `reason` once for each of the two ranks.
fn assert_declines(job: Job, reason: &str) {
    let outcome = job.mca("btl", "^tcp,ofi,uct,openib").mca("pml", "^ucx,cm").run();
    assert!(outcome.succeeded && outcome.counters().is_empty());
    let complaints = outcome.stderr.lines().filter(|line| line.starts_with("rsamsh: not used: "));
    assert_eq!(complaints.filter(|line| line.contains(reason)).count(), 2);
}

fn loader() -> PathBuf {
    plugin().with_file_name("rsamsh-loader.so")
}

/// The prefix that Open MPI reports for itself. The loader picks a build by this path.
fn own_prefix() -> PathBuf {
    let line = stdout_of(Command::new(tool("ompi_info")).args(["--parsable", "--path", "prefix"]));
    fs::canonicalize(line.trim().strip_prefix("path:prefix:").unwrap()).unwrap()
}

/// A job whose home holds the loader, and a build of the plugin for the Open MPI in `prefix`. Also returns the path of
/// that build.
fn through_loader(program: &str, prefix: &Path) -> (Job, PathBuf) {
    let mut job = Job::new(program);
    let folder = job.folder.path().join(".openmpi/components");
    let builds = folder.join(format!("rsamsh{}", prefix.display()));
    install(&loader(), &folder);
    install(&plugin(), &builds);
    job.has_search_path = false;
    job.mca.retain(|key, _| key == "btl_rsamsh_stats");
    (job.mca("mca_base_component_show_load_errors", "1"), builds.join(PLUGIN))
}

#[test]
fn the_plugin_and_the_loader_export_only_their_components() {
    for file in [plugin(), loader()] {
        let symbols = stdout_of(Command::new("nm").args(["-D", "--defined-only", "-j"]).arg(file));
        assert!(
            symbols.lines().eq(["btl", "coll", "mpool", "osc", "part", "pml"]
                .map(|name| format!("mca_{name}_rsamsh_component")))
        );
    }
}

#[test]
fn the_loader_gives_an_open_mpi_its_build_however_that_was_loaded() {
    let prefix = own_prefix();
    let (job, _) = through_loader("cases/core/strided", &prefix);
    job.pass().shows(&[("pml_sends", 2), ("windows", 2), ("puts", 2), ("collectives", 2)]);
    through_loader("programs/private_library", &prefix).0.pass().shows(&[("sends", 2)]);
}

#[test]
fn the_loader_is_silent_under_an_open_mpi_without_a_build() {
    let outcome = through_loader("programs/every_size", "/another".as_ref()).0.run();
    assert!(outcome.succeeded && outcome.stdout.ends_with("ok every_size\n"));
    assert_eq!(outcome.stderr, "");
}

#[test]
fn the_loader_declines_a_damaged_build_with_a_message() {
    let (job, build) = through_loader("cases/core/strided", &own_prefix());
    fs::write(build, "text").unwrap();
    assert_declines(job, "rsamsh doctor says how to reinstall it");
}

#[test]
fn once_installed_it_is_chosen_with_no_flag() {
    let mut job = Job::new("cases/core/strided");
    install(&plugin(), &job.folder.path().join(".openmpi/components"));
    job.has_search_path = false;
    job.mca.retain(|key, _| key == "btl_rsamsh_stats");
    job.pass().shows(&[("sends", 8), ("windows", 2), ("puts", 2), ("gets", 2), ("atomics", 2)]);
}

#[test]
fn it_stands_aside_for_a_btl_of_equal_rank() {
    let stock = stock_btl();
    let job = Job::new("cases/core/strided").mca("btl", &format!("rsamsh,{stock},self"));
    let outcome = job.mca(&format!("btl_{stock}_exclusivity"), "65537").pass();
    assert_eq!(outcome.total("sends"), 0);
}

#[test(slow)]
fn all_ranks_of_a_host_stand_aside_if_one_needs_the_stock_btl() {
    let stock = stock_btl();
    let rival = |exclusivity| format!("OMPI_MCA_btl_{stock}_exclusivity={exclusivity}");
    for setting in [rival(65537), rival(70000), "OMPI_MCA_btl_rsamsh_ring_slots=3".to_owned()] {
        for ranks in [2, 3] {
            let job = Job::new("programs/every_size")
                .ranks(ranks)
                .mca("btl", &format!("rsamsh,{stock},self"));
            let outcome = job
                .through(&format!("((OMPI_COMM_WORLD_RANK != 1)) || export {setting}; exec"))
                .run();
            assert!(outcome.succeeded && outcome.stdout.ends_with("ok every_size\n"));
            assert!(
                outcome.counters().len() >= ranks - 1
                    && outcome.total("sends") + outcome.total("puts") == 0
            );
        }
    }
}

#[test]
fn it_needs_no_symbol_of_libmpi() {
    let symbols = stdout_of(Command::new("nm").args(["-D", "--undefined-only"]).arg(plugin()));
    assert!(!symbols.contains("__sync_") && !symbols.contains("__atomic_"));
    let of_libmpi: Vec<_> = symbols
        .lines()
        .filter(|line| [" ompi_", " mca_pml", " PMPI_"].iter().any(|start| line.contains(start)))
        .collect();
    assert!(!of_libmpi.is_empty() && of_libmpi.iter().all(|line| line.contains(" w ")));
}

#[test]
fn it_loads_into_an_open_mpi_that_was_loaded_privately() {
    Job::new("programs/private_library").pass().shows(&[("sends", 2), ("sleeps", 1)]);
}

#[test]
fn a_single_rank_needs_no_peer() {
    let mut job = Job::new("cases/core/shm_budget");
    job.ranks = 1;
    assert_eq!(job.pass().total("connections"), 0);
}

#[test]
fn a_debug_build_is_declined_with_a_message() {
    assert_declines(Job::new("programs/debug_host"), "is a debug build");
}

#[test]
fn a_bad_parameter_is_declined_with_its_range() {
    let job = Job::new("cases/core/strided").set("ring_slots", "100");
    assert_declines(
        job,
        "btl_rsamsh_ring_slots is \"100\", but must be a power of two from 2 to 16384",
    );
}

#[test]
fn the_other_series_is_declined_with_a_message() {
    needs!(OTHER_SERIES);
    let other = build_folder("RSAMSH_OTHER_BUILD").expect("RSAMSH_OTHER_BUILD is set");
    let job = Job::new("cases/core/strided").plugin(&other.join("mca_btl_rsamsh.so"));
    assert_declines(job, "is of another series");
}
