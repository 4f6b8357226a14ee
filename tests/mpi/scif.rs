//! Tests jobs over the SCIF stand-in in `tests/scif`, which emulates a host and its Xeon Phi cards.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use crate::built::stdout_of;
use crate::harness::compile_once;
use crate::job::Job;
use crate::outcome::Outcome;
use crate::standin::{self, FAULTS, NODE};

impl Job {
    fn machine(&self, number: usize) -> PathBuf {
        self.folder.path().join(format!("machine{number}"))
    }

    /// Makes the folder of the machine `number`, with the stand-in's library in it.
    fn make_machine(&self, number: usize) {
        fs::create_dir(self.machine(number)).unwrap();
        compile_once(
            &mut standin::library_compiler(),
            &self.machine(number).join(standin::LIBRARY),
        );
    }

    /// Puts each rank on a SCIF node of one of two machines. `node` and `machine` are shell arithmetic over `rank`.
    fn on_machines(self, node: &str, machine: &str) -> Self {
        (0..2).for_each(|number| self.make_machine(number));
        let library =
            format!("{}/machine$(({machine}))/{}", self.folder.path().display(), standin::LIBRARY);
        self.through(&format!(
            "rank=$OMPI_COMM_WORLD_RANK; export {NODE}=$(({node})) OMPI_MCA_btl_rsamsh_scif_library={library}; exec"
        ))
    }

    fn on_nodes(self, node: &str) -> Self {
        self.on_machines(node, "0")
    }

    fn faults(mut self, list: &str) -> Self {
        self.command.splice(0..0, ["env".to_owned(), format!("{FAULTS}={list}")]);
        self
    }

    /// Checks that the job passes, undoes every registration and mapping, and never blocks in a SCIF fence. Also
    /// returns how often each call of the stand-in was made.
    fn pass_tidily(&self) -> (Outcome, HashMap<String, u64>) {
        let (outcome, calls) = (self.pass(), standin::ledger(&self.machine(0)));
        assert_eq!([calls["registers"], calls["maps"]], [calls["unregisters"], calls["unmaps"]]);
        assert_eq!([calls["abandoned"], calls["waits"]], [0, 0]);
        assert_eq!(calls["reads"] + calls["writes"], outcome.total("scif_dmas"));
        (outcome, calls)
    }
}

fn all_on_scif(case: &str, mode: &str, least_dmas: fn(&Outcome) -> u64) {
    let job = Job::new(&format!("cases/core/{case}")).on_nodes("rank").set("scif_dma", mode);
    let (outcome, calls) = job.pass_tidily();
    let least_dmas = least_dmas(&outcome);
    assert_eq!(outcome.total("single_copies") + outcome.total("single_copy_refusals"), 0);
    // Each side of each pair maps the other's inbox.
    assert_eq!(calls["maps"], outcome.total("connections"));
    outcome.shows(&[("scif_sends", 1)]);
    if mode != "off" && least_dmas > 0 {
        outcome.shows(&[("scif_dmas", least_dmas)]);
    }
    assert!(calls["reads"] == 0 || ["auto", "get"].contains(&mode));
    assert!(calls["writes"] == 0 || ["auto", "put"].contains(&mode));
}

fn two_ranks_on_each_of_two_nodes(case: &str) {
    let job = Job::new(&format!("cases/core/{case}")).ranks(4).on_nodes("rank / 2");
    let (outcome, calls) = job.pass_tidily();
    outcome.shows(&[("scif_sends", 1)]);
    assert!(0 < calls["maps"] && calls["maps"] < outcome.total("connections"));
}

/// Makes each SCIF node a host of its own, as a real card is. osc/rdma can then reach the other node's locks only
/// through rsamsh's atomics.
fn each_node_a_host(case: &str) {
    needs!(HOSTS);
    let job = Job::new(&format!("cases/core/{case}"));
    let per_host = job.ranks.div_ceil(2);
    let job = job.on_nodes(&format!("rank / {per_host}")).across_hosts(2);
    job.pass_tidily().0.shows(&[("scif_sends", 1), ("atomics", 1)]);
}

macro_rules! cases {
    ($($(#[$kind:ident])? $name:ident: $dmas:tt $(, $more:ident)*;)*) => {$(
        mod $name {
            cases!(@modes $name ($($kind)?) $dmas: auto get put off);
            $(
                #[test]
                fn $more() {
                    super::$more(stringify!($name));
                }
            )*
        }
    )*};
    (@least $dmas:literal) => { |_| $dmas };
    (@least $method:ident) => { crate::outcome::Outcome::$method };
    (@modes $name:ident $kind:tt $dmas:tt: $($mode:ident)*) => {$(
        #[test $kind]
        fn $mode() {
            super::all_on_scif(stringify!($name), stringify!($mode), cases!(@least $dmas));
        }
    )*};
}

// Each row gives a program, the fewest DMAs that it must make or the method that computes that number, and its further
// tests. A program without `two_ranks_on_each_of_two_nodes` is written for two ranks.
cases! {
    atomic_hinted: 0, two_ranks_on_each_of_two_nodes, each_node_a_host;
    atomic_values: 0, each_node_a_host;
    burst_backlog: 0;
    burst_order: 0;
    cas_counter: 0, two_ranks_on_each_of_two_nodes, each_node_a_host;
    cma_denied: 48;
    #[slow] flood_memory: 0;
    #[slow] huge_message: 3;
    no_leftovers: 0, two_ranks_on_each_of_two_nodes;
    shm_budget: 30, two_ranks_on_each_of_two_nodes;
    strided: 0, each_node_a_host;
    threads: accounts_for_threads, each_node_a_host;
}

fn every_size() -> Job {
    Job::new("programs/every_size").on_nodes("rank")
}

#[test]
fn the_standin_is_strict() {
    let folder = tempfile::tempdir().unwrap();
    let (library, program) = (standin::install(folder.path()), folder.path().join("self_test"));
    stdout_of(standin::compiler().arg("self_test.c").arg(library).arg("-o").arg(&program));
    let mut run = std::process::Command::new("timeout");
    assert_eq!(
        stdout_of(run.arg("60").arg(program).env("LD_LIBRARY_PATH", folder.path())),
        "ok self_test\n"
    );
}

#[test]
fn each_pair_picks_its_own_way() {
    // Each rank sends, puts and gets to the next rank and to itself, so ranks 1 and 3 cross from one node to the other.
    let job = Job::new("programs/every_size").ranks(4).on_nodes("rank / 2").set("overlap_max", "0");
    let (outcome, calls) = job.pass_tidily();
    assert!(0 < calls["maps"] && calls["maps"] < outcome.total("connections"));
    outcome.shows(&[("single_copies", 1), ("scif_dmas", 1), ("scif_sends", 1)]);
}

#[test]
fn the_transport_can_be_forced() {
    let job = |node| Job::new("programs/every_size").on_nodes(node);
    assert_eq!(job("0").pass_tidily().0.total("scif_sends"), 0);
    job("0").set("transport", "scif").pass_tidily().0.shows(&[("scif_sends", 1), ("scif_dmas", 1)]);
    let outcome = job("rank").set("transport", "shm").pass();
    assert_eq!(outcome.shows(&[("sends", 1)]).total("scif_sends"), 0);
}

/// A job with no SCIF setting. `patience` is an hour because waking a peer's service thread may allocate, which
/// `small_traffic.c` forbids.
fn plain() -> Job {
    Job::new("programs/small_traffic").set("patience", "1h")
}

/// Whether the job tries to load libscif, according to `LD_DEBUG`. The stand-in reports that there is no driver.
fn looks_for_the_library(job: Job) -> bool {
    let mut job = job.faults("absent=1");
    job.make_machine(0);
    let folder = job.machine(0).display().to_string();
    let search = format!("LD_LIBRARY_PATH={folder} LD_DEBUG=files LD_DEBUG_OUTPUT=loader");
    job.command.splice(1..1, search.split(' ').map(String::from));
    assert_eq!(job.pass().shows(&[("sends", 1)]).total("scif_sends"), 0);
    let mut files = fs::read_dir(&job.folder).unwrap().map(|file| file.unwrap().path());
    files.any(|file| {
        file.file_stem().unwrap() == "loader"
            && fs::read_to_string(file).unwrap().contains("libscif")
    })
}

#[test]
fn the_library_is_left_alone_where_there_is_no_device() {
    assert!(!looks_for_the_library(plain()));
}

#[test]
fn the_library_is_loaded_where_there_is_a_device() {
    needs!(NAMESPACES);
    let device = "mkdir dev && mount --rbind /dev dev && mount -t tmpfs none /dev && \
                  ln -s $PWD/dev/* /dev && touch /dev/scif";
    assert!(looks_for_the_library(plain().in_namespaces(device)));
}

#[test]
fn a_missing_library_or_device_is_mentioned_to_those_who_asked() {
    // libanl is a real library without SCIF's symbols. It lies in the C library's folder, which the plugin's own dlopen
    // would skip.
    for (library, complaint) in
        [("/Nowhere/libscif.so", "/Nowhere/libscif.so"), ("libanl.so.1", "scif_get_nodeIDs")]
    {
        let outcome = plain().set("scif_library", library).run();
        assert!(outcome.succeeded && outcome.total("sends") > 0);
        assert!(outcome.stderr.contains("cannot use SCIF") && outcome.stderr.contains(complaint));
    }
    let outcome = plain().on_nodes("rank").faults("absent=1").set("transport", "scif").run();
    assert!(
        !outcome.succeeded
            && outcome.stderr.contains("rsamsh: not used: cannot use SCIF: No such file")
    );
}

#[test]
fn two_machines_with_the_same_numbers_do_not_claim_each_other() {
    needs!(HOSTS);
    let job = Job::new("cases/core/no_leftovers").on_machines("rank % 2", "rank / 2");
    let job = job.mca("btl", "rsamsh,tcp,self").across_hosts(4);
    let outcome = job.pass();
    assert!(
        outcome.counters().values().all(|rank| rank["connections"] == 1 && rank["scif_sends"] > 0)
    );
    // Each of a machine's two ranks probes the two ranks that claim the other node, which makes four connects. Then one
    // or both of the true pair connect.
    assert!(
        [0, 1]
            .iter()
            .all(|machine| (5..=6).contains(&standin::ledger(&job.machine(*machine))["connects"]))
    );
}

#[test]
fn refusals_short_transfers_and_signals_are_got_over() {
    for seed in 1..=3 {
        let faults = format!("seed={seed},refuse=50,short=70,interrupt=40,register=30");
        let (outcome, calls) =
            Job::new("cases/core/shm_budget").on_nodes("rank").faults(&faults).pass_tidily();
        assert!(calls["connects"] > 15 && (1..30).contains(&outcome.total("scif_dmas")));
    }
}

#[test]
fn what_cannot_be_registered_goes_as_messages() {
    for mode in ["auto", "get", "put"] {
        let job = Job::new("cases/core/cma_denied")
            .on_nodes("rank")
            .faults("pinned=1000000")
            .set("scif_dma", mode);
        // Of each rank's 40 messages, 24 are long enough for DMA, and half of those are too long to register under
        // `pinned`.
        assert_eq!(job.pass_tidily().0.total("scif_dmas"), 24);
    }
}

#[test]
fn ranks_whose_dma_modes_differ_fall_back_to_messages() {
    let mut job = every_size();
    job.command[2].insert_str(
        0,
        "modes=(get put off); export OMPI_MCA_btl_rsamsh_scif_dma=${modes[OMPI_COMM_WORLD_RANK]}; ",
    );
    assert_eq!(job.pass_tidily().0.total("scif_dmas"), 0);
}

#[test(slow)]
fn what_cannot_be_got_over_ends_the_job_with_its_cause() {
    for (faults, message) in [
        ("refuse=100", "it refused every SCIF connect"),
        ("register=100", "cannot register memory with SCIF"),
        ("lose=3", "a SCIF node is lost"),
        ("die=3", "signal 9"),
    ] {
        let outcome = every_size().faults(faults).run();
        let is_told = outcome.stderr.contains(message) || outcome.stdout.contains(message);
        assert!(!outcome.succeeded && is_told, "{faults}");
    }
}

#[test]
fn verbose_says_why_a_pair_is_on_scif() {
    let job = || Job::new("cases/core/no_leftovers").ranks(2).verbose();
    job()
        .on_nodes("rank")
        .run()
        .explains("rank 0 reaches rank 1 over SCIF: it is on another SCIF node");
    let outcome = job().on_nodes("0").set("transport", "scif").run();
    outcome.explains("rank 0 reaches rank 1 over SCIF: btl_rsamsh_transport is scif");
}
