//! Reports what carried the trial's messages, puts and collectives, and if rsamsh did not, why.

use config::{Cause, Counter, PREFIX};

use super::host::raising_limit;
use super::lists::admitting;
use super::openmpi::OpenMpi;
use super::plugin::report_unused;
use super::rank::GIVEN_SEARCH_PATH;
use super::report::{Report, Topic};
use super::settings::default_of;
use super::trial::Trial;
use crate::installation::SEARCH_PATH;

pub fn examine(openmpi: &OpenMpi, trial: &Trial, report: &mut Report) {
    if trial.was_carried() {
        report.ok(Topic::Messages, "rsamsh carried those of a job of two ranks");
        examine_windows(openmpi, trial, report);
        examine_collectives(openmpi, trial, report);
        examine_partitions(openmpi, report);
    } else if let Some(path) = misleading_search_path(openmpi, trial) {
        let message =
            format!("But mpirun has the ranks look in {path} instead, which is PMIx's setting");
        let fix = format!(
            "mkdir -p ~/.openmpi && printf '\\n{SEARCH_PATH} = SYSTEM_DEFAULT:USER_DEFAULT\\n' >>~/.openmpi/mca-params.conf"
        );
        report.problem(Topic::Plugin, message, fix);
    } else if report.is_used() {
        explain_failure(openmpi, trial, report);
    }
}

/// The plugin search path that `mpirun` gave the ranks, if it explains why they found no plugin although `ompi_info`
/// did. That happens where a PMIx setting replaces Open MPI's search path, as on Debian 13.
fn misleading_search_path<'a>(openmpi: &OpenMpi, trial: &'a Trial) -> Option<&'a str> {
    let is_admitted = admitting(openmpi.parameter("btl").unwrap_or_default(), "rsamsh").is_none();
    let path = trial.after(GIVEN_SEARCH_PATH).next()?;
    (is_admitted && !trial.loaded_rsamsh() && openmpi.parameter(SEARCH_PATH) != Some(path))
        .then_some(path)
}

/// The reason that a rank gave, under `cause`, for not using one of rsamsh's components. SCIF is a reason too, since
/// the osc and the coll need shared memory.
fn why_aside(trial: &Trial, cause: Cause) -> Option<String> {
    let why = trial.diagnoses().find(|why| why.cause == cause).map(|why| why.what.to_string());
    why.or((trial.ranks_with(Counter::ScifSends) > 0).then(|| "the ranks talk over SCIF".into()))
}

fn examine_collectives(openmpi: &OpenMpi, trial: &Trial, report: &mut Report) {
    const SLOWER: &str = "Open MPI's, made of messages, which are slower than rsamsh's own";
    if trial.ranks_with(Counter::Collectives) == 2 {
        report.ok(Topic::Collectives, "rsamsh's own coll within a host");
    } else if let Some(why) = why_aside(trial, Cause::NoColl) {
        report.aside(Topic::Collectives, format!("{SLOWER}. That steps aside, as {why}"));
    } else {
        report_unused(openmpi, "coll", Topic::Collectives, SLOWER, report);
    }
}

/// Reports only if the part component is left out. The trial makes no partitioned call, which Open MPI 4.1 lacks.
fn examine_partitions(openmpi: &OpenMpi, report: &mut Report) {
    const WORSE: &str = "Partitions go through part/persist, which can stall or misplace data";
    let is_admitted = admitting(openmpi.parameter("part").unwrap_or_default(), "rsamsh").is_none();
    if !(openmpi.version().starts_with("4.") || (openmpi.has_component("part") && is_admitted)) {
        report_unused(openmpi, "part", Topic::Messages, WORSE, report);
    }
}

fn examine_windows(openmpi: &OpenMpi, trial: &Trial, report: &mut Report) {
    const OWN: &str = "rsamsh's own osc within a host";
    const RDMA: &str = "osc/rdma over rsamsh's BTL, which is slower than rsamsh's own osc";
    const OTHER: &str = "rsamsh did not carry the job's puts";
    let is_carried = trial.ranks_with(Counter::Puts) == 2;
    match (trial.ranks_with(Counter::Windows) == 2, why_aside(trial, Cause::NoOsc)) {
        (true, _) if trial.ranks_with(Counter::ArenaBlocks) == 2 => report
            .ok(Topic::Windows, format!("{OWN}, and peers can map the memory of MPI_Alloc_mem")),
        (true, _) => examine_pool(
            openmpi,
            &format!("{OWN}, but peers cannot map the memory of MPI_Alloc_mem"),
            report,
        ),
        (false, Some(why)) if is_carried => {
            report.aside(Topic::Windows, format!("{RDMA}. That steps aside, as {why}"))
        }
        (false, Some(_)) => {
            let list = openmpi.parameter("osc").unwrap_or_default();
            let (why, mended) = match admitting(list, "rdma") {
                Some(mended) => {
                    (format!("osc is set to {list} by {}", openmpi.source_of("osc")), mended)
                }
                None => {
                    ("another component was preferred to osc/rdma".to_owned(), "^ucx".to_owned())
                }
            };
            report.warning(
                Topic::Windows,
                format!("{OTHER}: {why}"),
                openmpi.setting("osc", &mended),
            );
        }
        (false, None) => report_unused(
            openmpi,
            "osc",
            Topic::Windows,
            if is_carried { RDMA } else { OTHER },
            report,
        ),
    }
}

fn examine_pool(openmpi: &OpenMpi, slower: &str, report: &mut Report) {
    let name = format!("{PREFIX}alloc_mem_max");
    let default = default_of("alloc_mem_max");
    if openmpi.parameter(&name).is_some_and(|value| value != default) {
        let message = format!("{slower}: {name} is set by {}", openmpi.source_of(&name));
        report.warning(Topic::Windows, message, openmpi.setting(&name, default));
    } else {
        report_unused(openmpi, "mpool", Topic::Windows, slower, report);
    }
}

/// Reports why rsamsh did not carry the trial job, when no earlier check has found a problem that explains it.
fn explain_failure(openmpi: &OpenMpi, trial: &Trial, report: &mut Report) {
    let why = trial.diagnoses().find(|diagnosis| {
        !diagnosis.cause.is_of_single_copy()
            && ![Cause::NoPml, Cause::NoOsc, Cause::NoColl].contains(&diagnosis.cause)
    });
    let fix = match why.as_ref().map(|why| why.cause) {
        Some(Cause::OpenFiles) => raising_limit('n'),
        Some(Cause::AddressSpace) => raising_limit('v'),
        Some(Cause::FileSize) => raising_limit('f'),
        Some(Cause::Threads) => raising_limit('u'),
        Some(Cause::LockedMemory) => raising_limit('l'),
        Some(Cause::Memory) => openmpi.setting("btl_rsamsh_bulk_size", "1m"),
        Some(Cause::RivalBtl) => openmpi.setting("btl", "rsamsh,tcp,self"),
        None if trial.failure.is_none() => openmpi.setting("btl", "rsamsh,tcp,self"),
        _ => Trial::without_rsamsh(openmpi),
    };
    let message = match (why, &trial.failure) {
        (Some(why), _) => {
            format!("rsamsh did not carry a job of two ranks: {}", why.sentence(PREFIX))
        }
        (None, Some(failure)) => {
            format!(
                "A job of two ranks {failure}:\n{}\nThis shows whether it runs without rsamsh",
                trial.complaints()
            )
        }
        (None, None) => "Another BTL carried a job of two ranks".to_owned(),
    };
    report.problem(Topic::Messages, message, fix);
}
