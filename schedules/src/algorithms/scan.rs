//! `MPI_Scan` and `MPI_Exscan`. Every element is combined from the lowest member upwards, whatever the length.

use policy::{Chunks, Flow};
use shm::{Sink, Source};

use super::{schedule, wait};
use crate::data::Combine;
use crate::fault::Result;
use crate::fold::Fold;
use crate::layout::Shape;
use crate::scratch::Scratch;
use crate::steps::{Delivery, Split, Steps, arrivals, end, publish_bytes};
use crate::values::Values;

/// Folds the current steps of `writers`, and then `own` if given, into `cells`.
#[inline(always)]
fn fold<C: Combine>(
    steps: &impl Steps,
    combiner: &C,
    writers: std::ops::Range<usize>,
    own: Option<Source<'_>>,
    cells: Sink<'_>,
) {
    let mut fold = Fold::new(combiner, cells);
    writers.for_each(|writer| fold.add_from(steps, writer, Split::OneForAll));
    own.inspect(|own| fold.add(*own));
    fold.finish();
}

/// Gives each member the reduction of the inputs of all members before it, and of its own if `is_inclusive`.
///
/// For short data each member reads the inputs of all before it, which takes one hop. Longer data goes piece by piece
/// along a chain, in which a member reads only the prefix of the one before it.
#[schedule]
#[inline(always)]
pub async fn scan<S: Steps, C: Combine>(
    steps: &mut S,
    team: &Shape,
    mut values: Values<'_, C>,
    is_inclusive: bool,
) -> Result {
    let (combiner, own, members) = (values.combiner, team.own, team.size());
    let is_chain = !(S::IS_SHARED && policy::scans_in_one_hop(values.input.len()));
    let (writers, readers) = match is_chain {
        true => (own.saturating_sub(1)..own, own + 1..members.min(own + 2)),
        false => (0..own, own + 1..members),
    };
    let (relays, mut size) = (is_chain && own > 0, values.piece_len::<S>(Flow::OneWay));
    if is_chain && S::IS_SHARED && combiner.is_plain() {
        size = values.whole_elements(size.min(Chunks::for_chain(values.input.len(), members)));
    }
    // A fold may overwrite only its first two values, so an input in place that comes later is set aside.
    let is_set_aside = is_inclusive && values.is_in_place() && writers.len() > 1;
    let (delivery, mut scratch) = (values.delivery(steps), Scratch::default());
    loop {
        let (input, mut result) = values.take(size);
        let len = input.len();
        if !relays {
            wait(publish_bytes(steps, readers.clone(), input, delivery)).await;
        }
        wait(arrivals(steps, writers.clone(), len)).await;
        if is_set_aside {
            scratch.sink(len).put(input);
            fold(steps, combiner, writers.clone(), Some(scratch.sink(len).as_source()), result);
        } else if is_inclusive {
            fold(steps, combiner, writers.clone(), Some(input), result.slice(0..len));
            if relays {
                wait(publish_bytes(steps, readers.clone(), result.as_source(), Delivery::Copy))
                    .await;
            }
        } else {
            if relays && !readers.is_empty() {
                fold(steps, combiner, writers.clone(), Some(input), scratch.sink(len));
                let prefix = scratch.sink(len);
                wait(publish_bytes(steps, readers.clone(), prefix.as_source(), Delivery::Copy))
                    .await;
            }
            fold(steps, combiner, writers.clone(), None, result);
        }
        if values.input.is_empty() {
            return wait(end(steps)).await;
        }
        steps.next_step();
    }
}
