//! Tests which jobs, pairs of ranks and communicators get rsamsh's own PML.

use crate::built::plugin;
use crate::job::Job;

fn job() -> Job {
    Job::new("programs/random_messages").through_pml().argument("1").argument("40").ranks(3)
}

#[test]
fn it_is_used_unless_a_list_leaves_it_out() {
    for list in ["rsamsh", "rsamsh,ob1", "^ucx,cm"] {
        job().mca("pml", list).pass().shows(&[("pml_sends", 100)]);
    }
    job().mca("pml", "^rsamsh,ucx,cm").without_pml().pass().shows(&[("sends", 100)]);
}

#[test]
fn whatever_keeps_the_btl_out_keeps_it_out() {
    let outcome = job().mca("btl", "^rsamsh,ofi,uct,openib").verbose().run();
    assert!(outcome.succeeded && !outcome.stderr.contains("rsamsh: "));
}

#[test]
fn a_rank_without_it_is_left_to_ob1_by_the_others() {
    let outcome =
        job().through("((OMPI_COMM_WORLD_RANK != 1)) || export OMPI_MCA_pml=ob1; exec").pass();
    let layers = outcome
        .counters()
        .into_values()
        .map(|rank| (rank["pml_sends"] > 0, rank["sends"] > rank["pml_sends"]));
    assert!(layers.eq([(true, true), (false, true), (true, true)]));
}

#[test]
fn a_copy_of_the_plugin_in_place_of_the_link_leaves_the_btl() {
    let job = job().without_pml();
    let link = job.folder.path().join("mca_pml_rsamsh.so");
    std::fs::remove_file(&link).unwrap();
    std::fs::copy(plugin(), link).unwrap();
    job.pass().shows(&[("sends", 100)]);
}

#[test]
fn it_steps_aside_for_monitoring_and_says_so() {
    needs!(MONITORING);
    let mut job = Job::new("cases/core/no_leftovers").mca("pml_monitoring_enable", "1").verbose();
    job.mca.remove("pml");
    let outcome = job.run();
    outcome.explains("rank 0 goes without its own PML: the job monitors or logs its messages");
    assert_eq!(outcome.shows(&[("sends", 12)]).total("pml_sends"), 0);
}

#[test]
fn it_steps_aside_for_fault_tolerance() {
    needs!(SERIES_5);
    // This uses every_size because, under ULFM, Open MPI 6.0.0rc2 cannot make the intercommunicator of random_messages.
    let mut job = Job::new("programs/every_size").through_pml().verbose();
    job.options.extend(["--with-ft", "ulfm"].map(String::from));
    let outcome = job.run();
    outcome.explains("rank 0 goes without its own PML: the job uses fault tolerance");
    assert_eq!(outcome.shows(&[("sends", 100)]).total("pml_sends"), 0);
}

#[test]
fn it_steps_aside_where_a_struct_has_another_size() {
    let job = Job::linked("programs/random_messages", &["programs/other_layout"]).through_pml();
    let outcome = job.argument("1").argument("40").verbose().run();
    outcome.explains("rank 0 goes without its own PML: this Open MPI's structs are not those that the plugin was built for");
    assert_eq!(outcome.shows(&[("sends", 100)]).total("pml_sends"), 0);
}
