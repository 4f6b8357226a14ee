//! Reports which PML carried the trial job, and if that was not rsamsh's own, why.

use config::{Cause, Counter};

use super::lists::admitting;
use super::openmpi::OpenMpi;
use super::plugin::report_unused;
use super::report::{Report, Topic};
use super::trial::Trial;

/// The PMLs above which rsamsh's works.
const INNER: [&str; 3] = ["ob1", "ucx", "cm"];

pub fn examine(openmpi: &OpenMpi, trial: &Trial, report: &mut Report) {
    let mut chosen =
        trial.after("select: component ").filter_map(|rest| rest.strip_suffix(" selected"));
    match chosen.find(|name| *name != "monitoring") {
        // rsamsh's PML works under the selected one's name, so only the counters show that it carried the messages.
        Some(inner) if trial.ranks_with(Counter::PmlSends) == 2 => {
            report.ok(Topic::Pml, format!("rsamsh's own within a host, and {inner} between hosts"))
        }
        Some("ob1") => examine_ob1(openmpi, trial, report),
        Some(other) => examine_other(openmpi, trial, other, report),
        None if admitting(list(openmpi), "ob1").is_some() => {
            let message = format!("{}, and no PML that this admits can run", origin(openmpi));
            report.problem(Topic::Pml, message, choosing_ob1(openmpi));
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

/// Open MPI aborts on a list that names a missing component, so this names rsamsh only if its PML is there.
fn choosing_ob1(openmpi: &OpenMpi) -> String {
    openmpi.setting("pml", if openmpi.has_component("pml") { "ob1,rsamsh" } else { "ob1" })
}

fn why_aside(trial: &Trial) -> Option<String> {
    trial.diagnoses().find(|why| why.cause == Cause::NoPml).map(|why| why.what)
}

/// Reports on a job that ob1 carried, which still uses rsamsh's BTL.
fn examine_ob1(openmpi: &OpenMpi, trial: &Trial, report: &mut Report) {
    const SLOWER: &str = "ob1 over rsamsh's BTL, which is slower than rsamsh's own PML";
    if !trial.was_carried() || trial.ranks_with(Counter::ScifSends) > 0 {
        report.aside(Topic::Pml, "ob1, which uses BTLs");
    } else if let Some(why) = why_aside(trial) {
        report.aside(Topic::Pml, format!("{SLOWER}. That steps aside, as {why}"));
    } else {
        report_unused(openmpi, "pml", Topic::Pml, SLOWER, report);
    }
}

/// Reports on a job that a PML with transports of its own carried, so that rsamsh got none of its messages.
fn examine_other(openmpi: &OpenMpi, trial: &Trial, chosen: &str, report: &mut Report) {
    let alone = format!("{chosen} carries all messages, also within a host");
    let mended = admitting(list(openmpi), "rsamsh").filter(|_| openmpi.has_component("pml"));
    match (why_aside(trial), mended) {
        (None, Some(mended)) if INNER.contains(&chosen) => {
            let message = format!(
                "{alone}: {}, which keeps rsamsh out.\nThis line of a parameter file lets it in: pml = {mended}",
                origin(openmpi)
            );
            report.problem(Topic::Pml, message, openmpi.setting("pml", &mended));
        }
        (None, None) if !openmpi.has_component("pml") => {
            report_unused(openmpi, "pml", Topic::Pml, &alone, report)
        }
        // Another finding explains why rsamsh did not start.
        (None, None) => report.aside(Topic::Pml, alone),
        (why, _) => {
            let why = why.unwrap_or_else(|| "it has not been tried above that PML".to_owned());
            let message = format!(
                "{alone}. rsamsh steps aside, as {why}. The fix also takes {chosen} out of traffic between hosts"
            );
            report.problem(Topic::Pml, message, choosing_ob1(openmpi));
        }
    }
}
