//! The page's text and tables. `maud` escapes whatever is put into it, so a profile's names stay text.

use std::collections::BTreeMap;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use profile::{Bytes, Call, Profile, Seconds, Totals};
use status::Text;

use super::{bars, heat_map};

const BAR_WIDTH: f64 = 120.0;
const BAR_HEIGHT: f64 = 10.0;
/// The page may use its own style and nothing else.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

fn small_bar(parts: [f64; 3]) -> Markup {
    html! { svg width=(BAR_WIDTH) height=(BAR_HEIGHT) { (bars::stacked(parts.map(|it| it * BAR_WIDTH), [0.0, 0.0, BAR_HEIGHT])) } }
}

fn table_of_calls(calls: &[Call]) -> Markup {
    let mut calls = calls.to_vec();
    calls.sort_by(|one, other| other.seconds.total_cmp(&one.seconds));
    let longest = calls.iter().map(|call| call.seconds).fold(f64::MIN_POSITIVE, f64::max);
    html! {
        .scroll { table {
            tr { @for head in ["Call", "Count", "Sent", "Received", "Mostly up to", "Time", "Waiting", ""] { th { (head) } } }
            @for call in calls {
                tr {
                    td { (Text::from(&*call.name)) }
                    td { @if let Some(count) = call.count { (count) } @else { "-" } }
                    td { (Bytes(call.bytes_sent)) }
                    td { (Bytes(call.bytes_received)) }
                    td { @if let Some(size) = call.usual_size() { (Bytes(size.up_to)) } }
                    td { (Seconds(call.seconds)) }
                    td { (format!("{:.0}%", Totals::percent(call.waiting_seconds, call.seconds))) }
                    td { (small_bar([0.0, call.seconds - call.waiting_seconds, call.waiting_seconds].map(|it| it / longest))) }
                }
            }
        } }
    }
}

fn table_of_sizes(calls: &[Call]) -> Markup {
    let mut counts = BTreeMap::<_, u64>::new();
    for size in calls.iter().flat_map(|call| &call.sizes) {
        let sum = counts.entry(size.up_to).or_default();
        *sum = sum.saturating_add(size.count);
    }
    let most = counts.values().max().map_or(1, |most| 1.max(*most)) as f64;
    html! {
        table {
            tr { th { "Up to" } th { "Transfers" } th {} }
            @for (up_to, count) in counts {
                tr { td { (Bytes(up_to)) } td { (count) } td { (small_bar([0.0, count as f64 / most, 0.0])) } }
            }
        }
    }
}

pub fn of(profile: &Profile) -> Markup {
    let (totals, command) = (Totals::of(profile), Text(profile.command.join(" ")));
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { "MPI profile of " (command) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                h1 { "MPI profile of " (command) }
                p {
                    (totals.headline()) "."
                    @if totals.ranks < profile.size as usize { " The job had " (profile.size) " ranks." }
                }
                h2 { "Time of each rank" }
                p.note {
                    span.key.waiting {} "waiting for other ranks" span.key.busy {} "working in MPI" span.key.own {} "outside MPI"
                    br; "A rank that waits less than the others is the one that they wait for."
                }
                (bars::of_ranks(profile))
                h2 { "Calls, over all ranks" }
                (table_of_calls(&totals.calls))
                h2 { "Who talks to whom" }
                p.note { "Messages, one-sided calls, and the blocks of gathers, scatters, all-to-alls and neighbourhood collectives." }
                (heat_map::of(profile))
                h2 { "Sizes" }
                (table_of_sizes(&totals.calls))
                h2 { "Left to Open MPI" }
                @if totals.left.is_empty() { p { "Nothing: rsamsh carried it all." } }
                ul { @for left in &totals.left { li { (Text(left.to_string())) } } }
                h2 { "Calls of each rank" }
                .ranks { @for rank in &profile.ranks { details { summary { "rank " (rank.rank) } (table_of_calls(&rank.calls)) } } }
            }
        }
    }
}
