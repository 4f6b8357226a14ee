//! Checks the host's resource limits, and whether it has SCIF.

use std::num::NonZero;
use std::thread;

use config::{Counts, LANES, Settings, Transport};
use rustix::process::{Resource, getrlimit};
use shm::{Error, Node};

use super::openmpi::OpenMpi;
use super::report::{Report, Topic};
use super::shell::as_root;

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;

/// How much of one limited resource a job may need.
struct Need {
    resource: Resource,
    name: &'static str,
    /// The resource's option letter for `ulimit`, and its long option for `prlimit`.
    options: (char, &'static str),
    amount: u64,
}

pub fn examine(openmpi: &OpenMpi, settings: &Settings, report: &mut Report) {
    let has_scif = examine_scif(openmpi, settings, report);
    let ranks = thread::available_parallelism().map_or(2, NonZero::get).max(2) as u64;
    let mut is_enough = true;
    for Need { resource, name, options: (letter, option), amount } in
        needs(settings, ranks, has_scif)
    {
        let limit = getrlimit(resource);
        let Some(current) = limit.current.filter(|current| *current < amount) else { continue };
        let message = format!(
            "The limit on {name} is {current}, and a job of {ranks} ranks may need {amount}"
        );
        let fix = if limit.maximum.is_none_or(|most| most >= amount) {
            raising_limit(letter)
        } else {
            format!("{}prlimit --pid $$ --{option}={amount}", as_root())
        };
        // The file-size limit applies to each segment, so it stops rsamsh in a job of any size. The other limits
        // may still suffice for a smaller job.
        if resource == Resource::Fsize {
            report.problem(Topic::Limits, message, fix);
        } else {
            report.warning(Topic::Limits, message, fix);
        }
        is_enough = false;
    }
    if is_enough {
        report.ok(Topic::Limits, format!("Enough for {ranks} ranks, one on each core"));
    }
}

/// The shell command that raises the soft limit `ulimit -LETTER` to the hard limit, which needs no root.
pub fn raising_limit(letter: char) -> String {
    format!("ulimit -S -{letter} \"$(ulimit -H -{letter})\"")
}

/// Estimates each resource for a job of `ranks` in which all pairs talk: what rsamsh takes, plus a margin for Open MPI.
fn needs(settings: &Settings, ranks: u64, has_scif: bool) -> impl Iterator<Item = Need> {
    let [home, inbox, pinned_inbox] = shm::segment_sizes(settings, LANES).map(|size| size as u64);
    let need = |resource, name, options, amount| Need { resource, name, options, amount };
    let pinned = need(
        Resource::Memlock,
        "locked memory",
        ('l', "memlock"),
        ranks * (pinned_inbox + 4 * KIB),
    );
    [
        // A rank needs few descriptors, but `mpirun` holds pipes and a socket for each rank.
        need(Resource::Nofile, "open files", ('n', "nofile"), 4 * ranks + 64),
        need(Resource::Fsize, "file size", ('f', "fsize"), home.max(inbox)),
        need(Resource::As, "address space", ('v', "as"), ranks * (home + 2 * inbox) + 512 * MIB),
        need(Resource::Nproc, "threads", ('u', "nproc"), 4 * ranks + 64),
    ]
    .into_iter()
    .chain(has_scif.then_some(pinned))
}

/// Reports whether SCIF works on this host, and returns whether a job's ranks would have it.
fn examine_scif(openmpi: &OpenMpi, settings: &Settings, report: &mut Report) -> bool {
    let default = Settings::default();
    let insists = settings.transport == Transport::Scif;
    if settings.transport == Transport::Shm {
        report.ok(Topic::Scif, "Turned off by btl_rsamsh_transport");
        return false;
    }
    if !shm::is_scif_wanted(settings) {
        report.ok(Topic::Scif, "None, and only coprocessor cards need it (there is no device)");
        return false;
    }
    let least = Settings { transport: Transport::Scif, bulk_size: 0, ..settings.clone() };
    match Node::open(&least, 1, 0, Counts::unread()).map(|node| node.address().scif_node()) {
        Ok(Some(node)) => {
            report.ok(Topic::Scif, format!("This is SCIF node {node}"));
            return true;
        }
        Err(Error::NoScif(why)) if insists => {
            let message = format!("btl_rsamsh_transport is scif, which is not to be had: {why}");
            report.problem(Topic::Scif, message, openmpi.setting("btl_rsamsh_transport", "auto"));
        }
        Err(Error::NoScif(why)) if settings.names_scif_library() => {
            let fix = openmpi.setting("btl_rsamsh_scif_library", &default.scif_library);
            report.warning(
                Topic::Scif,
                format!("The library that was named does not work: {why}"),
                fix,
            );
        }
        Err(Error::NoScif(why)) => {
            report.ok(Topic::Scif, format!("None, and only coprocessor cards need it ({why})"))
        }
        // Any other failure to open a node also stops the trial job, whose findings report it.
        Ok(None) | Err(_) => {}
    }
    false
}
