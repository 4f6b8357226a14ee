//! Who talks to whom: a heat map of the bytes between ranks, and a table of the busiest pairs.

use std::collections::BTreeMap;
use std::fmt::Write;

use maud::{Markup, html};
use profile::{Bytes, Profile};

const SIDE: f64 = 512.0;
const MARGIN: f64 = 48.0;
/// With more ranks than this, a cell stands for several, so that it stays visible and the page small.
const MOST_CELLS: u32 = 256;
/// Up to this many cells a side, each tells its bytes when the pointer is over it.
const MOST_WITH_TITLES: u32 = 64;
/// Each shade stands for a quarter of the bytes of the one before, and the last for all that are fewer.
const SHADES: u32 = 6;
const PAIRS_LISTED: usize = 12;

/// The bytes that have gone from one rank to another, whichever of the two has moved them.
fn flows(profile: &Profile, ranks_per_cell: u32) -> BTreeMap<[u32; 2], u64> {
    let mut flows = BTreeMap::<_, u64>::new();
    for rank in &profile.ranks {
        for pair in &rank.pairs {
            for (ends, bytes) in [
                ([rank.rank, pair.rank], pair.bytes_sent),
                ([pair.rank, rank.rank], pair.bytes_fetched),
            ] {
                if bytes > 0 {
                    let sum = flows.entry(ends.map(|rank| rank / ranks_per_cell)).or_default();
                    *sum = sum.saturating_add(bytes);
                }
            }
        }
    }
    flows
}

fn opacity(shade: u32) -> String {
    format!("{:.2}", 1.0 - 0.87 * f64::from(shade) / f64::from(SHADES - 1))
}

pub fn of(profile: &Profile) -> Markup {
    let per_cell = profile.size.div_ceil(MOST_CELLS);
    let (cells, sums) = (profile.size.div_ceil(per_cell), flows(profile, per_cell));
    let Some(&most) = sums.values().max() else {
        return html! { p { "No rank sent data to a particular other one." } };
    };
    let mut paths = vec![String::new(); SHADES as usize];
    for ([from, to], bytes) in &sums {
        let shade = ((most / bytes).ilog(4)).min(SHADES - 1);
        write!(paths[shade as usize], "M{to} {from}h1v1h-1z")
            .expect("a string cannot fail to grow");
    }
    let pitch = SIDE.min(96.0 * f64::from(cells)) / f64::from(cells);
    let side = pitch * f64::from(cells);
    let labelled = (0..cells).step_by(((32.0 / pitch).ceil() as usize).next_power_of_two());
    let mut busiest = Vec::from_iter(flows(profile, 1));
    busiest.sort_by_key(|(_, bytes)| std::cmp::Reverse(*bytes));
    html! {
        p.note {
            @for shade in (0..SHADES).filter(|shade| most >> (2 * shade) > 0) {
                span.key.heat style={"opacity:" (opacity(shade))} {} "up to " (Bytes(most >> (2 * shade)))
            }
            @if per_cell > 1 { br; "Each cell adds up " (per_cell) " by " (per_cell) " ranks." }
        }
        .beside {
            svg role="img" aria-label="The bytes between each pair of ranks" width=(side + MARGIN + 1.0)
                viewBox={(-MARGIN) " " (-MARGIN) " " (side + MARGIN + 1.0) " " (side + MARGIN + 1.0)} {
                text x=(side / 2.0) y="-28" text-anchor="middle" { "to rank" }
                text transform={"translate(-36 " (side / 2.0) ") rotate(-90)"} text-anchor="middle" { "from rank" }
                @for cell in labelled {
                    @let middle = (f64::from(cell) + 0.5) * pitch;
                    text x=(middle) y="-7" text-anchor="middle" { (cell * per_cell) }
                    text x="-6" y=(middle + 4.0) text-anchor="end" { (cell * per_cell) }
                }
                g transform={"scale(" (pitch) ")"} shape-rendering="crispEdges" {
                    @for (shade, path) in (0..).zip(&paths) { path.heat opacity=(opacity(shade)) d=(path) {} }
                    @for ([from, to], bytes) in sums.iter().filter(|_| cells <= MOST_WITH_TITLES) {
                        rect.hover x=(to) y=(from) width="1" height="1" { title { (from) " to " (to) ": " (Bytes(*bytes)) } }
                    }
                }
                rect.frame width=(side) height=(side) {}
            }
            table {
                tr { th { "Busiest pairs" } th { "Bytes" } }
                @for ([from, to], bytes) in busiest.into_iter().take(PAIRS_LISTED) {
                    tr { td { (from) " to " (to) } td { (Bytes(bytes)) } }
                }
            }
        }
    }
}
