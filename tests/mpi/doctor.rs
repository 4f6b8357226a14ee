//! `rsamsh doctor`, in a shell whose home has the plugin. Where a fix can be run here, it is.

use std::env;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::built::{build_folder, install, plugin, prefix, stock_btl};
use crate::job::{Job, alone};
use crate::standin;

const INSTALLED: &str = "~/.openmpi/components/mca_btl_rsamsh.so";

/// Runs `script` in a new home, and returns its exit code and what it printed.
fn shell(script: &str) -> (i32, String) {
    let (home, _alone) = (TempDir::new().unwrap(), alone());
    install(&plugin(), &home.path().join(".openmpi/components"));
    let ours = [plugin().parent().unwrap().to_owned(), prefix().join("bin")];
    let path =
        env::join_paths(ours.into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap())));
    let mut command = Command::new("bash");
    command
        .args(["-ec", script])
        .current_dir(&home)
        .env("HOME", home.path())
        .env("PATH", path.unwrap());
    let output = command.stdin(Stdio::null()).stderr(Stdio::inherit()).output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    println!("{script}\n{printed}");
    (output.status.code().unwrap(), printed.replace(home.path().to_str().unwrap(), "~"))
}

/// The report of a `script` that ends in the doctor's command.
fn report(script: &str) -> Value {
    let (code, printed) = shell(&format!("{script} --json"));
    let report: Value = serde_json::from_str(&printed).unwrap();
    assert_eq!(code, i32::from(report["used"] == false));
    report
}

/// Checks that there is this one finding beside the good ones, and returns its fix.
#[track_caller]
fn only_finding(script: &str, level: &str, topic: &str, words: &str) -> String {
    let report = report(script);
    let findings = report["findings"].as_array().unwrap();
    let bad: Vec<_> = findings.iter().filter(|finding| finding["level"] != "ok").collect();
    let [finding] = bad[..] else { panic!("there are {} findings", bad.len()) };
    assert_eq!([&finding["level"], &finding["topic"]], [level, topic]);
    assert!(finding["message"].as_str().unwrap().contains(words), "{words}");
    assert_eq!([&report["used"], &report["full_speed"]], [level == "warning", false]);
    finding["fix"].as_str().unwrap().to_owned()
}

#[track_caller]
fn assert_found_and_fixed(harm: &str, level: &str, topic: &str, words: &str) {
    let fix = only_finding(&format!("{harm}\nrsamsh doctor"), level, topic, words);
    // The second home is another folder.
    let fix = fix.replace('~', "$HOME").replace('\'', "\"");
    assert_eq!(report(&format!("{harm}\n{fix}\nrsamsh doctor"))["full_speed"], true);
}

#[test]
fn a_sound_installation_is_called_so_on_every_topic() {
    let report = report("rsamsh doctor");
    let topics = report["findings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|finding| finding["topic"].as_str().unwrap());
    assert!(
        topics.eq(
            "openmpi plugin parameters pml messages windows collectives single_copy limits scif"
                .split(' ')
        )
    );
    assert_eq!(report["full_speed"], true);
    let (code, text) = shell("rsamsh doctor");
    assert!(
        code == 0
            && text.contains(INSTALLED)
            && text.contains(&format!(" in {}\n", prefix().display()))
    );
    assert!(text.ends_with("Your jobs will use rsamsh, at full speed.\n"));
}

#[test]
fn help_and_version_work_and_a_wrong_option_is_no_verdict() {
    assert!(
        shell("rsamsh --help").1.contains("doctor")
            && shell("rsamsh doctor --help").1.contains("--json")
    );
    assert!(shell("rsamsh doctor --version").1.contains(env!("CARGO_PKG_VERSION")));
    assert_eq!(shell("rsamsh doctor --jason 2>&1").0, 2);
}

#[test]
fn another_mpi_on_the_path_is_found() {
    let harm = "mkdir -p mpich/bin; touch mpich/bin/mpirun; PATH=~/mpich/bin:$PATH";
    assert_found_and_fixed(harm, "problem", "openmpi", "no working Open MPI in ~/mpich");
    let old = "mkdir -p old/bin; printf '#!/bin/sh\necho ompi:version:full:3.1.6' >old/bin/ompi_info; \
               chmod +x old/bin/*; rsamsh doctor --openmpi old";
    only_finding(old, "problem", "openmpi", "3.1.6 in old, but rsamsh needs 4.1 or 5.0");
}

#[test]
fn a_plugin_that_is_missing_damaged_or_passed_over_is_found() {
    let other_build =
        format!("mkdir first; cp -P ~/.openmpi/components/* first; echo >>{INSTALLED}");
    for (harm, level, words) in [
        ("rm ~/.openmpi/components/*".into(), "problem", "There is no mca_btl_rsamsh.so in"),
        (format!("echo text >{INSTALLED}"), "problem", "cannot be used"),
        (
            "export OMPI_MCA_mca_base_component_path=SYSTEM_DEFAULT".into(),
            "problem",
            "leaves that out",
        ),
        (
            "export OMPI_MCA_mca_base_component_path=SYSTEM_DEFAULT:/nowhere:USER_DEFAULT".into(),
            "problem",
            "the search stops at /nowhere",
        ),
        (
            format!(
                "{other_build}; export OMPI_MCA_mca_base_component_path=$HOME/first:SYSTEM_DEFAULT:USER_DEFAULT"
            ),
            "warning",
            "is another build",
        ),
    ] {
        assert_found_and_fixed(&harm, level, "plugin", words);
    }
}

#[test]
fn a_launcher_that_gives_ranks_the_search_path_of_pmix_is_found() {
    needs!(SERIES_5);
    let harm = format!(
        "mkdir .pmix; echo mca_base_component_path = {}/lib/pmix >.pmix/mca-params.conf",
        prefix().display()
    );
    assert_found_and_fixed(&harm, "problem", "plugin", "which is PMIx's setting");
}

#[test]
fn a_plugin_for_the_other_series_is_found() {
    needs!(OTHER_SERIES);
    let other = build_folder("RSAMSH_OTHER_BUILD").expect("RSAMSH_OTHER_BUILD is set");
    let harm = format!("cp '{}/mca_btl_rsamsh.so' {INSTALLED}", other.display());
    assert_found_and_fixed(&harm, "problem", "plugin", "is of another series");
}

#[test]
fn parameters_that_stand_in_the_way_are_found_with_their_source() {
    let (stock, file) = (stock_btl(), ">~/.openmpi/mca-params.conf");
    for (harm, level, topic, words) in [
        (
            format!("echo btl = {stock},self {file}"),
            "problem",
            "parameters",
            "by ~/.openmpi/mca-params.conf:1, which",
        ),
        (
            "export OMPI_MCA_btl=^rsamsh,ofi,uct,openib".into(),
            "problem",
            "parameters",
            "by OMPI_MCA_btl, which",
        ),
        (
            format!("echo btl_rsamsh_ring_slots = 3 {file}"),
            "problem",
            "parameters",
            "must be a power of two",
        ),
        (
            "export OMPI_MCA_btl_rsamsh_eagre_limit=4k".into(),
            "warning",
            "parameters",
            "no parameter btl_rsamsh_eagre",
        ),
        ("export OMPI_MCA_pml=^ob1,ucx,cm".into(), "problem", "pml", "only ob1 uses BTLs"),
        (
            format!("echo pml = ob1 {file}"),
            "warning",
            "pml",
            "pml is set to ob1 by ~/.openmpi/mca-params.conf:1",
        ),
        ("export OMPI_MCA_pml=^rsamsh,ucx,cm".into(), "warning", "pml", "by OMPI_MCA_pml"),
        ("rm ~/.openmpi/components/mca_pml_rsamsh.so".into(), "warning", "pml", "is missing"),
        (
            "cd ~/.openmpi/components; cp --remove-destination mca_btl_rsamsh.so mca_pml_rsamsh.so"
                .into(),
            "warning",
            "pml",
            "is no link",
        ),
        ("export OMPI_MCA_osc=sm".into(), "warning", "windows", "osc is set to sm"),
        ("export OMPI_MCA_osc=rdma,sm".into(), "warning", "windows", "osc/rdma over rsamsh's BTL"),
        ("rm ~/.openmpi/components/mca_osc_rsamsh.so".into(), "warning", "windows", "is missing"),
        ("export OMPI_MCA_coll=^rsamsh".into(), "warning", "collectives", "coll is set to ^rsamsh"),
        ("export OMPI_MCA_mpool=^rsamsh".into(), "warning", "windows", "mpool is set to ^rsamsh"),
        (
            "export OMPI_MCA_btl_rsamsh_alloc_mem_max=0".into(),
            "warning",
            "windows",
            "alloc_mem_max is set by",
        ),
        (
            "export OMPI_MCA_btl_rsamsh_single_copy=off".into(),
            "warning",
            "single_copy",
            "btl_rsamsh_single_copy is",
        ),
        (
            "export OMPI_MCA_btl_rsamsh_single_copy_min=1g".into(),
            "warning",
            "single_copy",
            "single_copy_min is",
        ),
        ("export OMPI_MCA_btl_rsamsh_transport=scif".into(), "problem", "scif", "not to be had"),
        ("export OMPI_MCA_btl_rsamsh_scif_library=/nowhere".into(), "warning", "scif", "/nowhere"),
        (
            format!("export OMPI_MCA_btl_{stock}_exclusivity=65537"),
            "problem",
            "messages",
            "ranks as high",
        ),
    ] {
        assert_found_and_fixed(&harm, level, topic, words);
    }
    let fix = only_finding("rsamsh doctor --mca btl tcp,self", "problem", "parameters", "by --mca");
    assert!(fix.starts_with("mpirun --mca btl ") && fix.contains("rsamsh,tcp,self"));
}

#[test]
fn each_layer_is_named_and_so_is_what_it_steps_aside_for() {
    for (script, words) in [
        ("rsamsh doctor", "rsamsh's own"),
        ("rsamsh doctor --mca pml_monitoring_enable 1", "the job monitors or logs"),
    ] {
        let report = report(script);
        for layer in [3, 5].map(|at| &report["findings"][at]) {
            let message = layer["message"].as_str().unwrap();
            assert!(
                message.contains(words)
                    && message.starts_with("rsamsh's own") == (script == "rsamsh doctor")
            );
        }
    }
}

#[test]
fn through_ob1_a_setting_that_rules_out_gets_is_found() {
    let report = report("rsamsh doctor --mca pml ob1 --mca pml_ob1_max_rdma_per_request 0");
    let finding = &report["findings"][7];
    assert_eq!([&finding["topic"], &finding["level"]], ["single_copy", "warning"]);
    assert!(finding["fix"].as_str().unwrap().contains("pml_ob1_max_rdma_per_request 4"));
}

#[test]
fn ucx_is_found_to_bypass_it() {
    needs!(UCX);
    let harm = "export OMPI_MCA_pml=ucx,ob1 OMPI_MCA_opal_common_ucx_tls=any \
                OMPI_MCA_opal_common_ucx_devices=any UCX_TLS=sm,self";
    assert_found_and_fixed(harm, "problem", "pml", "ucx is chosen, and bypasses");
}

#[test]
fn a_low_limit_is_found() {
    assert_found_and_fixed("ulimit -S -f 20000", "problem", "limits", "file size");
    let fix = only_finding("ulimit -n 66; rsamsh doctor", "warning", "limits", "open files is 66");
    assert!(fix.starts_with("sudo prlimit --pid $$ --nofile="));
}

#[test]
fn a_seccomp_filter_is_named_as_the_reason_for_no_single_copy() {
    let filter = Job::new("programs/filtered");
    let script = format!("{}/filtered rsamsh doctor", filter.folder.path().display());
    only_finding(
        &script,
        "warning",
        "single_copy",
        "Operation not permitted (os error 1).\nA seccomp filter",
    );
}

#[test]
fn a_job_that_fails_is_shown_in_open_mpis_words() {
    // The launcher fails itself here, since it may drop the help text of a rank that aborts.
    only_finding("rsamsh doctor --mca rmaps nonesuch", "problem", "messages", "nonesuch");
}

#[test]
fn a_scif_node_is_named() {
    let machine = TempDir::new().unwrap();
    let library = standin::install(machine.path());
    let script = format!(
        "{}=2 rsamsh doctor --mca btl_rsamsh_scif_library {}",
        standin::NODE,
        library.display()
    );
    assert_eq!(report(&script)["findings"][9]["message"], "This is SCIF node 2");
}
