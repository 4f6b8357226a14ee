//! The table of rows that `rsamsh bench` can measure, and their groups.

use anyhow::{Result, bail};

use super::load::Load;

/// The names of all groups, for the help and for error messages.
pub const GROUPS: &str =
    "standard, breadth, huge, crowded, loaded, sizes, self, scale, wide, costs, hosts";

/// The group `standard`, without the rows in [`CROWDED`]. These are cases of `bench/mpibench.c` on two ranks.
const STANDARD: &str = "latency-8 latency-256 latency-4k latency-64k latency-1m touched-16k \
    touched-1m rate-8 stream-4k stream-64k stream-16m exchange-1m halo-8k halo-256k deep-queue \
    column-32k face-512k threaded/latency-8 threaded/rate-8 late-reply work-and-test put-8 \
    get-8 put-rate-8 put-1m get-1m fetch-add compare-swap accumulate-32k patch-32k fence-8k \
    brief-window busy-target allocated/put-8 allocated/put-1m allocated/fetch-add \
    allocated/accumulate-32k allocated/patch-32k allocated/fence-8k allocmem/latency-64k \
    allocmem/latency-1m allocmem/halo-256k allocmem/exchange-1m allocmem/put-8 allocmem/fetch-add \
    allreduce-8 allreduce-8k allreduce-1m barrier bcast-64k alltoall-1k alltoall-128k brief-comm \
    idle-cpu";

/// The group `breadth`, which is the cases of `bench/breadth.h` on two ranks.
const BREADTH: &str = "touched-1k halo-64k halo-4m cold-halo-128k persistent-halo-2k probed-4k \
    wait-any-256 particles-48k polled-2k iallreduce-8 iallreduce-1m ibarrier ibcast-64k \
    ialltoall-16k persistent-allreduce-8 reduce-scatter-256k reduce-64k allgather-256k \
    allreduce-32m scan-8 minloc user-op-8k neighbours-8k transpose-1m split-comm \
    busy/iallreduce-8 busy/iallreduce-1m busy/exchange-1m";

/// The group `huge`, whose buffers lie on transparent huge pages.
const HUGE: &str = "huge/halo-256k huge/touched-1m huge/halo-4m huge/stream-16m huge/allreduce-1m";

/// The group `loaded`: each line gives the rows' prefix, their load, and their cases.
const LOADED: [(&str, Load, &str); 2] = [
    ("loaded", Load::Even, "halo-8k fetch-add allreduce-8 polled-2k"),
    ("uneven", Load::Uneven, "polled-2k halo-8k iallreduce-8"),
];

/// The rows of `bench/mpibench.c` on more than two ranks: each line gives the group, the row, its case and its ranks.
const CROWDED: [(&str, &str, &str, usize); 6] = [
    ("standard", "crowded-allreduce", "allreduce-8", 8),
    ("standard", "footprint-16", "footprint", 16),
    ("crowded", "crowded-alltoall", "alltoall-1k", 8),
    ("crowded", "crowded-iallreduce", "iallreduce-8", 8),
    ("crowded", "crowded-reduce-scatter", "reduce-scatter-256k", 8),
    ("crowded", "footprint-64", "footprint", 64),
];

/// The group `costs`, which is the cases of `bench/costs.c`, each with its number of ranks.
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

/// The group `hosts`, which is the cases of `bench/hosts.c`.
const HOSTS: &str = "latency-8 latency-64k latency-1m rate-8 stream-1m wildcard-8 wildcard-1m \
    beside-8 persistent-8 waiting-8 waiting-1m";

/// The prefix of the rows in the latency plot. The message size in bytes follows it.
pub const LATENCY: &str = "pingpong-";
/// The prefix of the rows in the bandwidth plot. The message size in bytes follows it.
pub const BANDWIDTH: &str = "bandwidth-";

/// How a row's job is started. Rows with equal launches share one job, which saves the start-up time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Launch {
    /// The name of a C program in `bench/`, without `.c`.
    pub program: &'static str,
    pub ranks: usize,
    has_threads: bool,
    pub load: Load,
    /// Half of the ranks run on each of the two `--hosts`.
    pub spans_hosts: bool,
    /// Set for a row that needs fresh processes, such as one that measures memory. Only rows with the same name here
    /// share a job, and other MPIs do not run them.
    pub own_job: Option<&'static str>,
}

pub struct Row {
    pub name: String,
    /// The argument that makes the program measure this row.
    pub case: String,
    pub launch: Launch,
    group: &'static str,
}

impl Row {
    /// A row that is named after its case, and runs on two ranks of an idle host.
    fn new(group: &'static str, program: &'static str, case: &str) -> Self {
        let has_threads = case.starts_with("threaded/");
        let launch = Launch {
            program,
            ranks: 2,
            has_threads,
            load: Load::Idle,
            spans_hosts: false,
            own_job: None,
        };
        Self { name: case.to_owned(), case: case.to_owned(), launch, group }
    }
}

fn all() -> Vec<Row> {
    let mut rows = Vec::new();
    for (group, cases) in [("standard", STANDARD), ("breadth", BREADTH), ("huge", HUGE)] {
        rows.extend(cases.split_whitespace().map(|case| Row::new(group, "mpibench", case)));
    }
    for (group, name, case, ranks) in CROWDED {
        let row = Row::new(group, "mpibench", case);
        rows.push(Row { name: name.to_owned(), launch: Launch { ranks, ..row.launch }, ..row });
    }
    for (prefix, load, cases) in LOADED {
        for case in cases.split_whitespace() {
            let row = Row::new("loaded", "mpibench", case);
            let launch = Launch { load, ..row.launch };
            rows.push(Row { name: format!("{prefix}/{case}"), launch, ..row });
        }
    }
    for (group, prefix, step) in
        [("sizes", LATENCY, 2), ("sizes", BANDWIDTH, 2), ("self", "self-", 4)]
    {
        for power in (4..=24).step_by(step) {
            rows.push(Row::new(group, "extras", &format!("{prefix}{}", 1 << power)));
        }
    }
    let after_traffic = ["ring", "all"].into_iter().flat_map(|pattern| {
        ["shm", "private", "files", "poll"].map(|measure| (pattern, format!("{pattern}-{measure}")))
    });
    for (pattern, case) in after_traffic.chain([("first", "first-alltoall".to_owned())]) {
        for ranks in [2, 8, 16, 64, 256] {
            let row = Row::new(if ranks > 64 { "wide" } else { "scale" }, "extras", &case);
            let launch = Launch { ranks, own_job: Some(pattern), ..row.launch };
            rows.push(Row { name: format!("{case}-{ranks}"), launch, ..row });
        }
    }
    for (case, ranks) in COSTS {
        let row = Row::new("costs", "costs", case);
        rows.push(Row { launch: Launch { ranks, own_job: Some(case), ..row.launch }, ..row });
    }
    for case in HOSTS.split_whitespace() {
        let row = Row::new("hosts", "hosts", &format!("remote/{case}"));
        rows.push(Row { launch: Launch { ranks: 4, spans_hosts: true, ..row.launch }, ..row });
    }
    rows
}

/// The rows that `names` select by their own names or their groups' names, in the table's order. No name selects
/// the group `standard`. `with_sizes` adds the group `sizes`, which the plot needs.
pub fn select(names: &[String], with_sizes: bool) -> Result<Vec<Row>> {
    let mut rows = all();
    let means = |name: &str, row: &Row| name == row.name || name == row.group;
    if let Some(unknown) = names.iter().find(|name| !rows.iter().any(|row| means(name, row))) {
        let listed = rows.iter().filter(|row| row.launch.program == "mpibench");
        bail!(
            "there is no row '{unknown}'; name a group ({GROUPS}) or one of: {}",
            listed.map(|row| row.name.as_str()).collect::<Vec<_>>().join(" ")
        );
    }
    rows.retain(|row| {
        names.iter().any(|name| means(name, row))
            || row.group == "standard" && names.is_empty()
            || row.group == "sizes" && with_sizes
    });
    Ok(rows)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_help_names_exactly_the_groups_that_have_rows() {
        let mut named: Vec<_> = GROUPS.split(", ").collect();
        let mut used: Vec<_> = all().iter().map(|row| row.group).collect();
        named.sort_unstable();
        used.sort_unstable();
        used.dedup();
        assert_eq!(named, used);
    }

    #[test]
    fn the_rows_cover_exactly_the_cases_in_the_c_tables() {
        let sources =
            [include_str!("../../bench/mpibench.c"), include_str!("../../bench/breadth.h")];
        let entries = sources.into_iter().flat_map(str::lines);
        let mut in_c: Vec<_> =
            entries.filter_map(|line| line.strip_prefix("    {\"")?.split('"').next()).collect();
        let rows = all();
        let cases = rows.iter().filter(|row| row.launch.program == "mpibench").map(|row| {
            let prefixes = ["threaded/", "allocated/", "allocmem/", "huge/"];
            prefixes.iter().find_map(|prefix| row.case.strip_prefix(prefix)).unwrap_or(&row.case)
        });
        let mut in_rows: Vec<_> = cases.collect();
        in_c.sort_unstable();
        in_rows.sort_unstable();
        in_rows.dedup();
        assert_eq!(in_rows, in_c);
    }
}
