//! Tests `rsamsh doctor` in a shell whose home folder has the plugin. A test breaks something, checks the finding, and
//! runs the fix as it was printed. Fixes that build rsamsh or fetch an Open MPI are tested in `tests/install`.

use std::process::{Command, Stdio};
use std::{env, fs};

use serde_json::Value;
use tempfile::TempDir;

use crate::built::{build_folder, install, plugin, prefix, stock_btl};
use crate::job::{Job, alone};
use crate::namespaces::unshare;
use crate::standin;

const INSTALLED: &str = "~/.openmpi/components/mca_btl_rsamsh.so";
/// A shell function that replaces `sudo` and only runs its command, so that a fix runs without a password.
const SUDO: &str = "sudo() { \"$@\"; }";

/// A user with a temporary home folder. The folder's name has spaces, so a fix that does not quote a path fails.
struct User {
    folder: TempDir,
    /// The command under which the user's shells run, such as `unshare`.
    wrapper: Vec<String>,
}

impl User {
    fn new() -> Self {
        Self { folder: TempDir::with_prefix("a home ").unwrap(), wrapper: vec!["env".into()] }
    }

    /// Resets the home folder to a fresh install, runs `script` there, and returns its exit code and standard output.
    fn shell(&self, script: &str) -> (i32, String) {
        let (home, _alone) = (self.folder.path(), alone());
        fs::remove_dir_all(home).unwrap();
        install(&plugin(), &home.join(".openmpi/components"));
        let ours = [plugin().parent().unwrap().to_owned(), prefix().join("bin")];
        let path = env::join_paths(
            ours.into_iter().chain(env::split_paths(&env::var_os("PATH").unwrap())),
        );
        let mut command = Command::new(&self.wrapper[0]);
        command.args(&self.wrapper[1..]).args(["bash", "-ec", script]).current_dir(home);
        command.env("HOME", home).env("PATH", path.unwrap());
        let output = command.stdin(Stdio::null()).stderr(Stdio::inherit()).output().unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        println!("{script}\n{printed}");
        (output.status.code().unwrap(), printed)
    }

    /// Runs `script`, which must end in the doctor's command, with `--json` appended, and returns the report.
    fn report(&self, script: &str) -> Value {
        let (code, printed) = self.shell(&format!("{script} --json"));
        let report: Value = serde_json::from_str(&printed).unwrap();
        assert_eq!(code, i32::from(report["used"] == false));
        report
    }

    /// Asserts that the report of `script` has exactly one finding that is not `ok`, with this `level` and `topic` and
    /// with `words` in its message. Returns that finding's fix.
    #[track_caller]
    fn only_finding(&self, script: &str, level: &str, topic: &str, words: &str) -> String {
        let report = self.report(script);
        let findings = report["findings"].as_array().unwrap();
        let bad: Vec<_> = findings.iter().filter(|finding| finding["level"] != "ok").collect();
        let [finding] = bad[..] else { panic!("there are {} findings", bad.len()) };
        assert_eq!([&finding["level"], &finding["topic"]], [level, topic]);
        let message = finding["message"].as_str().unwrap();
        assert!(
            message.replace(self.folder.path().to_str().unwrap(), "~").contains(words),
            "{words}"
        );
        assert_eq!([&report["used"], &report["full_speed"]], [level == "warning", false]);
        finding["fix"].as_str().unwrap().to_owned()
    }
}

fn shell(script: &str) -> (i32, String) {
    User::new().shell(script)
}

fn report(script: &str) -> Value {
    User::new().report(script)
}

/// Asserts that the doctor reports the shell command `harm`, and finds nothing wrong once its fix has run.
#[track_caller]
fn assert_found_and_fixed(harm: &str, level: &str, topic: &str, words: &str) {
    let user = User::new();
    let fix = user.only_finding(&format!("{harm}\nrsamsh doctor"), level, topic, words);
    assert_eq!(user.report(&format!("{harm}\n{fix}\nrsamsh doctor"))["full_speed"], true);
}

/// Like [`assert_found_and_fixed`], for a fault in the doctor's own `options`. The fix is then a corrected command
/// line of the doctor.
#[track_caller]
fn assert_asked_again(harm: &str, options: &str, level: &str, topic: &str, words: &str) {
    let user = User::new();
    let fix = user.only_finding(&format!("{harm}\nrsamsh doctor {options}"), level, topic, words);
    // The doctor's folder is taken off PATH, since the fix must name the command by its full path.
    assert_eq!(user.report(&format!("{harm}\nPATH=${{PATH#*:}}\n{fix}"))["full_speed"], true);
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
            && text.contains(&INSTALLED[1..])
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
               chmod +x old/bin/*";
    let words = "3.1.6 in old, but rsamsh needs 4.1, 5.0 or 6.0";
    assert_asked_again(old, "--openmpi old", "problem", "openmpi", words);
}

#[test]
fn with_no_open_mpi_at_all_debians_is_installed() {
    needs!(NAMESPACES);
    let user = User { wrapper: unshare(), ..User::new() };
    // The doctor's own Open MPI is broken by a bind mount, and a mock apt-get only records its arguments.
    let harm = format!(
        "mount --bind /dev/null '{}'; mkdir bin; printf '#!/bin/sh\\necho $* >>calls' >bin/apt-get; \
         chmod +x bin/*; PATH=~/bin:${{PATH%%:*}}",
        prefix().join("bin/ompi_info").display()
    );
    let fix =
        user.only_finding(&format!("{harm}; rsamsh doctor"), "problem", "openmpi", "no working");
    let (code, calls) = user.shell(&format!("{harm}\n{fix}\n/bin/cat calls"));
    assert_eq!((code, &*calls), (0, "update\ninstall --yes openmpi-bin libopenmpi-dev\n"));
}

/// The shell command that overwrites the start of the installed plugin's stamp with `text`, which has 25 bytes.
fn restamped(text: &str) -> String {
    format!("sed -i 's/@(#)rsamsh for Open MPI ./{text}/' {INSTALLED}")
}

/// A patched Open MPI that builds rsamsh as a plugin itself gives it no stamp.
#[test]
fn a_plugin_without_a_stamp_is_sound_if_it_loads() {
    let script = format!("{}; rsamsh doctor", restamped(&"x".repeat(25)));
    assert_eq!(report(&script)["full_speed"], true);
}

#[test(slow)]
fn a_plugin_that_is_missing_damaged_or_passed_over_is_found() {
    let loader =
        format!("cp '{}' {INSTALLED}", plugin().with_file_name("rsamsh-loader.so").display());
    let other_build =
        format!("mkdir first; cp -P ~/.openmpi/components/* first; echo >>{INSTALLED}");
    for (harm, level, words) in [
        ("rm ~/.openmpi/components/*".into(), "problem", "There is no mca_btl_rsamsh.so for"),
        (loader.clone(), "problem", "There is no mca_btl_rsamsh.so for this Open MPI"),
        (
            "rm -r ~/.openmpi; export OMPI_MCA_mca_base_component_path=SYSTEM_DEFAULT".into(),
            "problem",
            "There is no mca_btl_rsamsh.so for",
        ),
        (restamped("@(#)rsamsh for Open MPI 9"), "warning", "was built for Open MPI 9."),
        (
            format!(
                "cp -a ~/.openmpi/components later; {loader}; \
                 export OMPI_MCA_mca_base_component_path=SYSTEM_DEFAULT:USER_DEFAULT:$HOME/later"
            ),
            "problem",
            "which has builds for others only",
        ),
        (
            "mkdir first; echo text >first/mca_btl_rsamsh.so; rm -r ~/.openmpi; \
             export OMPI_MCA_mca_base_component_path=$HOME/first:SYSTEM_DEFAULT"
                .into(),
            "problem",
            "~/first/mca_btl_rsamsh.so cannot be used",
        ),
        (
            "export OMPI_MCA_mca_base_component_disable_dlopen=1".into(),
            "problem",
            "Loading plugins is turned off",
        ),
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

#[test(slow)]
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
            "btl_rsamsh_eagre_limit is no parameter, and has no effect; the nearest is btl_rsamsh_eager_limit",
        ),
        ("export OMPI_MCA_pml=^ob1,ucx,cm".into(), "problem", "pml", "no PML that this admits"),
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
    assert_asked_again("", "--mca btl tcp,self", "problem", "parameters", "by --mca");
    assert_asked_again("", "--mca 'btl_rsamsh_a b' 1", "warning", "parameters", "no parameter");
}

#[test]
fn a_part_component_that_is_left_out_is_found_and_fixed() {
    needs!(SERIES_5, SYSTEMS_LIBC);
    for (harm, words) in [
        ("export OMPI_MCA_part=persist", "part is set to persist"),
        ("rm ~/.openmpi/components/mca_part_rsamsh.so", "mca_part_rsamsh.so is missing"),
    ] {
        assert_found_and_fixed(harm, "warning", "messages", words);
    }
}

#[test]
fn each_layer_is_named_and_so_is_what_it_steps_aside_for() {
    for (script, words) in [
        ("rsamsh doctor", "rsamsh's own"),
        ("rsamsh doctor --mca pml_monitoring_enable 1", "the job monitors or logs"),
    ] {
        let report = report(script);
        assert_eq!(report["full_speed"], script == "rsamsh doctor");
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
    let mended = self::report(finding["fix"].as_str().unwrap());
    assert!(mended["findings"][3]["message"].as_str().unwrap().contains("pml is set to ob1"));
    assert_eq!(mended["findings"][7]["level"], "ok");
}

#[test]
fn with_the_coll_off_it_does_not_promise_full_speed() {
    let (code, text) = shell("rsamsh doctor --mca coll_tuned_use_dynamic_rules 1");
    assert!(code == 0 && text.ends_with("but not every layer of it.\n"));
}

#[test]
fn a_site_that_names_ucx_alone_gets_the_line_that_lets_rsamsh_in() {
    needs!(UCX);
    let harm = "echo pml = ucx >~/.openmpi/mca-params.conf; export UCX_TLS=sm,self \
                OMPI_MCA_opal_common_ucx_tls=any OMPI_MCA_opal_common_ucx_devices=any";
    assert_found_and_fixed(harm, "problem", "pml", "lets it in: pml = ucx,rsamsh");
    let report = report(&format!("{harm}; rsamsh doctor --mca pml ucx,rsamsh --mca btl self"));
    assert_eq!(
        report["findings"][3]["message"],
        "rsamsh's own within a host, and ucx between hosts"
    );
    assert_eq!(report["full_speed"], true);
}

#[test(slow)]
fn a_low_limit_is_found() {
    assert_found_and_fixed("ulimit -S -f 20000", "problem", "limits", "file size");
    assert_found_and_fixed("ulimit -S -n 66", "warning", "limits", "open files is 66");
    let user = User::new();
    let fix =
        user.only_finding("ulimit -n 66; rsamsh doctor", "warning", "limits", "open files is 66");
    assert!(fix.contains("prlimit --pid $$ --nofile="));
    // Even root in a container may not raise a hard limit, so the fix is tried in a shell with only a low soft limit.
    let script = format!("{SUDO}; ulimit -S -n 66\n{fix}\nrsamsh doctor");
    assert_eq!(user.report(&script)["full_speed"], true);
}

#[test]
fn a_seccomp_filter_is_named_as_the_reason_for_no_single_copy() {
    let (user, filter) = (User::new(), Job::new("programs/filtered"));
    let doctor = format!("{}/filtered rsamsh doctor", filter.folder.path().display());
    let words = "Operation not permitted (os error 1).\nA seccomp filter";
    let fix = user.only_finding(&doctor, "warning", "single_copy", words);
    user.only_finding(
        &format!("{fix}\n{doctor}"),
        "warning",
        "single_copy",
        "single_copy is set so",
    );
}

#[test(slow)]
fn yama_and_selinux_are_named_as_reasons_for_no_single_copy() {
    needs!(NAMESPACES);
    let (user, filter) =
        (User { wrapper: unshare(), ..User::new() }, Job::new("programs/filtered"));
    // The kernel's settings are mocked by plain files in the test's mount namespace, and a seccomp filter makes
    // process_vm_readv fail as Yama or SELinux would.
    let stand_ins = "mkdir -p kernel/{yama,random} fs/selinux/booleans sysctl.d
        cat /proc/sys/kernel/random/boot_id >kernel/random/boot_id
        mount --bind kernel /proc/sys/kernel
        mount --bind fs /sys/fs
        mount --bind sysctl.d /etc/sysctl.d
        setsebool() { echo $2 >fs/selinux/booleans/$1; }";
    let (yama, selinux) = ("kernel/yama/ptrace_scope", "fs/selinux/booleans/deny_ptrace");
    for (setting, words, changed, value) in [
        (format!("echo 2 >{yama}"), "Yama lets only root", yama, "1"),
        (format!("echo 3 >{yama}"), "next boot", "sysctl.d/*.conf", "kernel.yama.ptrace_scope=1"),
        (format!("echo 1 1 >{selinux}"), "SELinux lets nobody", selinux, "off"),
    ] {
        let harm = format!("{stand_ins}\n{setting}");
        let doctor = format!("{harm}\n{}/filtered rsamsh doctor", filter.folder.path().display());
        let fix = user.only_finding(&doctor, "warning", "single_copy", words);
        let outcome = user.shell(&format!("{harm}\n{fix} >&2\ncat {changed}"));
        assert_eq!(outcome, (0, format!("{value}\n")));
    }
}

#[test]
fn a_job_that_fails_is_shown_in_open_mpis_words_and_can_be_tried_without_rsamsh() {
    // The fault is put in mpirun and not in a rank, because mpirun may drop the help text of a rank that aborts.
    let (user, harm) = (User::new(), "export OMPI_MCA_rmaps=nonesuch PRTE_MCA_rmaps=nonesuch");
    let fix =
        user.only_finding(&format!("{harm}; rsamsh doctor"), "problem", "messages", "nonesuch");
    let (code, printed) = user.shell(&format!("{harm}; exec 2>&1; {fix}"));
    assert!(code != 0 && printed.contains("nonesuch"));
    let without_harm = user.shell(&format!("export OMPI_MCA_btl_rsamsh_stats=1; exec 2>&1; {fix}"));
    assert!(without_harm.0 == 0 && !without_harm.1.contains("sends="));
    assert!(without_harm.1.ends_with("It runs without rsamsh.\n"));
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

#[test]
fn a_list_with_a_windows_line_ending_is_reported_as_the_job_reads_it() {
    let (user, harm) = (User::new(), r"printf 'btl = ^rsamsh\r\n' >~/.openmpi/mca-params.conf");
    let fix =
        user.only_finding(&format!("{harm}\nrsamsh doctor"), "warning", "parameters", "(CRLF)");
    assert_eq!(user.report(&format!("{harm}\n{fix}\nrsamsh doctor"))["used"], false);

    let mut job = Job::new("programs/every_size");
    job.mca.remove("btl");
    fs::create_dir(job.folder.path().join(".openmpi")).unwrap();
    fs::write(job.folder.path().join(".openmpi/mca-params.conf"), "btl = ^rsamsh\r\n").unwrap();
    job.run().shows(&[("sends", 100)]);
}
