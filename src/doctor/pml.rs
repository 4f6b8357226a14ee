//! Reports which PML carried the trial job, and if that was not rsamsh's own, why.

use config::{Cause, Counter};

use super::openmpi::OpenMpi;
use super::plugin::report_unused;
use super::report::{Report, Topic};
use super::settings::admitting;
use super::trial::Trial;

pub fn examine(openmpi: &OpenMpi, trial: &Trial, report: &mut Report) {
    // Open MPI aborts on a list that names a missing component, so the fix names rsamsh only if its PML is there.
    let is_there = openmpi.has_component("pml");
    let choosing_ob1 = || openmpi.setting("pml", if is_there { "ob1,rsamsh" } else { "ob1" });
    let mut chosen =
        trial.after("select: component ").filter_map(|rest| rest.strip_suffix(" selected"));
    match chosen.find(|name| *name != "monitoring") {
        Some("ob1") => examine_ob1(openmpi, trial, report),
        Some(other) => {
            let message = format!(
                "{other} is chosen, and bypasses all BTLs. The fix also takes it out of traffic between hosts"
            );
            report.problem(Topic::Pml, message, choosing_ob1());
        }
        None if admitting(list(openmpi), "ob1").is_some() => {
            let message = format!("{}, and only ob1 uses BTLs", origin(openmpi));
            report.problem(Topic::Pml, message, choosing_ob1());
        }
        None => {}
    }
}

fn list(openmpi: &OpenMpi) -> &str {
    openmpi.parameter("pml").unwrap_or_default()
}

fn origin(openmpi: &OpenMpi) -> String {
    format!("pml is set to {} by {}", list(openmpi), openmpi.source_of("pml"))
}

/// Reports on a job for which Open MPI selected ob1. rsamsh's PML works in front of ob1 and under its name, so only
/// the counters show which of the two carried the messages.
fn examine_ob1(openmpi: &OpenMpi, trial: &Trial, report: &mut Report) {
    const SLOWER: &str = "ob1 over rsamsh's BTL, which is slower than rsamsh's own PML";
    let was_tried = |rival: &&str| {
        trial.after("select: initializing pml component ").any(|tried| tried == *rival)
    };
    let rivals = ["ucx", "cm"].into_iter().filter(was_tried).collect::<Vec<_>>().join(" or ");
    let mut good = |what: &str| match rivals.as_str() {
        "" => report.ok(Topic::Pml, what),
        _ => report.ok(
            Topic::Pml,
            format!("{what}. On a host with a fast network, {rivals} may take its place"),
        ),
    };
    if trial.ranks_with(Counter::PmlSends) == 2 {
        good("rsamsh's own within a host, in front of ob1");
    } else if !trial.was_carried() || trial.ranks_with(Counter::ScifSends) > 0 {
        good("ob1, which uses BTLs");
    } else if let Some(why) = trial.diagnoses().find(|why| why.cause == Cause::NoPml) {
        good(&format!("{SLOWER}. That steps aside, as {}", why.what));
    } else {
        report_unused(openmpi, "pml", Topic::Pml, SLOWER, report);
    }
}
