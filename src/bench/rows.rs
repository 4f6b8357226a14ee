//! What can be measured.

use anyhow::{Result, bail};

/// The cases of `bench/mpibench.c` that run on two ranks.
const STANDARD: &str = "latency-8 latency-256 latency-4k latency-64k latency-1m touched-16k \
    touched-1m rate-8 stream-4k stream-64k stream-16m exchange-1m halo-8k halo-256k deep-queue \
    column-32k face-512k threaded/latency-8 threaded/rate-8 late-reply work-and-test put-8 \
    get-8 put-rate-8 put-1m get-1m fetch-add compare-swap accumulate-32k patch-32k fence-8k \
    brief-window busy-target allocated/put-8 allocated/put-1m allocated/fetch-add \
    allocated/accumulate-32k allocated/patch-32k allocated/fence-8k allocmem/latency-64k \
    allocmem/latency-1m allocmem/halo-256k allocmem/exchange-1m allocmem/put-8 allocmem/fetch-add \
    allreduce-8 allreduce-8k allreduce-1m barrier bcast-64k alltoall-1k alltoall-128k brief-comm \
    idle-cpu";

/// The cases of `bench/costs.c`, with their ranks.
const COSTS: [(&str, usize); 12] = [
    ("free-backlog-2000", 2),
    ("free-backlog-20000", 2),
    ("free-unread-2000", 2),
    ("free-unread-20000", 2),
    ("cancel-reverse-2000", 2),
    ("cancel-reverse-20000", 2),
    ("communicators", 2),
    ("address-space", 65),
    ("in-place", 8),
    ("alloc-cycle", 2),
    ("threaded/maxloc-8", 3),
    ("threaded/pairs-16", 2),
];

/// The prefixes of the rows that are plotted. The message size follows.
pub const LATENCY: &str = "pingpong-";
pub const BANDWIDTH: &str = "bandwidth-";

/// Rows with equal launches share one job.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Launch {
    pub program: &'static str,
    pub ranks: usize,
    has_threads: bool,
    /// Who talks to whom, for rows that need fresh processes. They also need Open MPI.
    pub pattern: Option<&'static str>,
}

pub struct Row {
    pub name: String,
    pub case: String,
    pub launch: Launch,
    group: &'static str,
}

fn all() -> Vec<Row> {
    let row = |group, name: &str, case: &str, program, ranks, pattern| Row {
        name: name.to_owned(),
        case: case.to_owned(),
        launch: Launch { program, ranks, has_threads: case.starts_with("threaded/"), pattern },
        group,
    };
    let standard = STANDARD.split_whitespace().map(|case| (case, case, 2));
    let crowded = [("crowded-allreduce", "allreduce-8", 8), ("footprint-16", "footprint", 16)];
    let mut rows: Vec<_> = (standard.chain(crowded))
        .map(|(name, case, ranks)| row("standard", name, case, "mpibench", ranks, None))
        .collect();
    for (group, prefix, step) in
        [("sizes", LATENCY, 2), ("sizes", BANDWIDTH, 2), ("self", "self-", 4)]
    {
        for power in (4..=24).step_by(step) {
            let case = format!("{prefix}{}", 1 << power);
            rows.push(row(group, &case, &case, "extras", 2, None));
        }
    }
    let after_talk = ["ring", "all"].into_iter().flat_map(|pattern| {
        ["shm", "private", "files", "poll"].map(|measure| (pattern, format!("{pattern}-{measure}")))
    });
    for (pattern, case) in after_talk.chain([("first", "first-alltoall".to_owned())]) {
        for ranks in [2, 8, 16, 64, 256] {
            let group = if ranks > 64 { "wide" } else { "scale" };
            rows.push(row(
                group,
                &format!("{case}-{ranks}"),
                &case,
                "extras",
                ranks,
                Some(pattern),
            ));
        }
    }
    rows.extend(COSTS.map(|(case, ranks)| row("costs", case, case, "costs", ranks, Some(case))));
    rows
}

/// The rows that `names` stand for, in the table's order.
pub fn select(names: &[String], with_sizes: bool) -> Result<Vec<Row>> {
    let mut rows = all();
    let means = |name: &str, row: &Row| name == row.name || name == row.group;
    if let Some(unknown) = names.iter().find(|name| !rows.iter().any(|row| means(name, row))) {
        let standard =
            rows.iter().filter(|row| row.group == "standard").map(|row| row.name.as_str());
        bail!(
            "there is no row '{unknown}'; name a group (standard, sizes, self, scale, wide, costs) or one of: {}",
            standard.collect::<Vec<_>>().join(" ")
        );
    }
    rows.retain(|row| {
        names.iter().any(|name| means(name, row))
            || row.group == "standard" && names.is_empty()
            || row.group == "sizes" && with_sizes
    });
    Ok(rows)
}
