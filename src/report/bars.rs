//! The bars of the ranks' times.

use maud::{Markup, html};
use profile::{Profile, Rank, Seconds, Totals};

const WIDTH: f64 = 960.0;
const LABEL_WIDTH: f64 = 64.0;
const AXIS_HEIGHT: f64 = 18.0;
/// The bars share this height, within the bounds for one.
const HEIGHT: f64 = 520.0;
const BAR_HEIGHTS: [f64; 2] = [2.0, 26.0];
const LINE_HEIGHT: f64 = 15.0;

/// One bar of `parts`, which are the widths of the program's own time, of MPI's work and of waiting.
pub fn stacked(parts: [f64; 3], [x, y, height]: [f64; 3]) -> Markup {
    let [own, busy, waiting] = parts.map(|part| part.max(0.0));
    let pieces =
        [("waiting", x, waiting), ("busy", x + waiting, busy), ("own", x + waiting + busy, own)];
    html! {
        @for (class, x, width) in pieces.into_iter().filter(|(.., width)| *width > 0.0) {
            rect class=(class) x={(format!("{x:.1}"))} y={(format!("{y:.1}"))} width={(format!("{width:.1}"))} height=(height) {}
        }
    }
}

fn title(rank: &Rank) -> String {
    let [in_mpi, waiting] = rank.time_in_mpi();
    let [in_mpi, waiting] = [in_mpi, waiting].map(|part| Totals::percent(part, rank.seconds));
    format!(
        "rank {}: {}, {in_mpi:.1}% in MPI, {waiting:.1}% waiting",
        rank.rank,
        Seconds(rank.seconds)
    )
}

pub fn of_ranks(profile: &Profile) -> Markup {
    let pitch = (HEIGHT / profile.ranks.len() as f64).floor().clamp(BAR_HEIGHTS[0], BAR_HEIGHTS[1]);
    // The threads of a rank may together spend longer in MPI than it runs.
    let longest = profile
        .ranks
        .iter()
        .map(|it| it.seconds.max(it.time_in_mpi()[0]))
        .fold(f64::MIN_POSITIVE, f64::max);
    let (scale, bottom) =
        ((WIDTH - LABEL_WIDTH) / longest, pitch * profile.ranks.len() as f64 + LINE_HEIGHT / 2.0);
    let labelled = ((LINE_HEIGHT / pitch).ceil() as usize).next_power_of_two();
    html! {
        svg role="img" aria-label="The time of each rank" width=(WIDTH) viewBox={"0 0 " (WIDTH) " " (bottom + AXIS_HEIGHT)} {
            @for (at, rank) in profile.ranks.iter().enumerate() {
                @let ([in_mpi, waiting], top) = (rank.time_in_mpi(), at as f64 * pitch + LINE_HEIGHT / 2.0);
                @let parts = [rank.seconds - in_mpi, in_mpi - waiting, waiting].map(|part| part * scale);
                g.rank {
                    title { (title(rank)) }
                    (stacked(parts, [LABEL_WIDTH, top, pitch - (pitch / 6.0).floor()]))
                }
                @if at % labelled == 0 {
                    text x=(LABEL_WIDTH - 6.0) y=(top + pitch / 2.0 + 3.0) text-anchor="end" { "rank " (rank.rank) }
                }
            }
            text x=(LABEL_WIDTH) y=(bottom + 14.0) { "0" }
            text x=(WIDTH) y=(bottom + 14.0) text-anchor="end" { (Seconds(longest)) }
        }
    }
}
