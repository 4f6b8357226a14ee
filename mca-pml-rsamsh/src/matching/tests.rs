//! Tests of the two matching queues: against a plain list, and for the cost of a search.
use std::cell::Cell;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use shm::PeerId;

use super::*;

/// A context, a source and a tag, of which the last two may be wildcards.
type Plain = (u32, Option<u32>, Option<i32>);

fn packed((context, source, tag): Plain) -> Envelope {
    Envelope::new(context, source.map(PeerId), tag.unwrap_or(-1))
}

fn takes((context, source, tag): Plain, message: Plain) -> bool {
    context == message.0
        && source.is_none_or(|_| source == message.1)
        && tag.map_or(message.2 >= Some(0), |_| tag == message.2)
}

#[derive(Clone, Debug)]
enum Step {
    Arrive(Plain),
    Receive(Plain),
    Probe(Plain),
    Cancel(usize),
    Withdraw(usize),
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let contexts = || prop::sample::select(vec![0, 1, Envelope::CONTEXTS - 1]);
    let sources = || prop::sample::select(vec![0, 1, 2, Envelope::PEERS as u32 - 1]);
    let tags = || prop::sample::select(vec![i32::MIN, -2, 0, 1, 2, i32::MAX]);
    let pattern = move || {
        (contexts(), prop::option::weighted(0.8, sources()), prop::option::weighted(0.8, tags()))
    };
    // The share of arrivals varies between cases, so that each of the two queues gets long in some.
    (1..8u32).prop_flat_map(move |arrivals| {
        let step = prop_oneof![
            2 * arrivals => (contexts(), sources().prop_map(Some), tags().prop_map(Some)).prop_map(Step::Arrive),
            16 - 2 * arrivals => pattern().prop_map(Step::Receive),
            2 => pattern().prop_map(Step::Probe),
            1 => any::<usize>().prop_map(Step::Cancel),
            1 => any::<usize>().prop_map(Step::Withdraw),
        ];
        prop::collection::vec(step, 0..600)
    })
}

/// The plain list to compare with. Each item is an envelope, its key in the list under test, and its value.
type Reference = Vec<(Plain, usize, usize)>;

fn remove<const N: usize>(list: &mut List<usize, N>, reference: &mut Reference, at: usize) {
    let (_, key, value) = reference.remove(at);
    assert_eq!(list.remove(key), value);
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn both_queues_match_as_a_plain_list_does(steps in steps()) {
        let (mut posted, mut unexpected) = (Posted::default(), Unexpected::default());
        let (mut receives, mut messages) = (Reference::new(), Reference::new());
        for (number, step) in steps.into_iter().enumerate() {
            match step {
                Step::Arrive(message) => {
                    let at = receives.iter().position(|(pattern, ..)| takes(*pattern, message));
                    prop_assert_eq!(posted.find_receive(packed(message)), at.map(|at| receives[at].1));
                    match at {
                        Some(at) => remove(&mut posted, &mut receives, at),
                        None => messages.push((message, unexpected.push(packed(message), number), number)),
                    }
                }
                Step::Receive(pattern) | Step::Probe(pattern) => {
                    let at = messages.iter().position(|(message, ..)| takes(pattern, *message));
                    prop_assert_eq!(unexpected.find_message(packed(pattern)), at.map(|at| messages[at].1));
                    match (step, at) {
                        (Step::Probe(_), _) => {}
                        (_, Some(at)) => remove(&mut unexpected, &mut messages, at),
                        _ => receives.push((pattern, posted.push(packed(pattern), number), number)),
                    }
                }
                Step::Cancel(at) if !receives.is_empty() => {
                    let at = at % receives.len();
                    remove(&mut posted, &mut receives, at);
                }
                Step::Withdraw(at) if !messages.is_empty() => {
                    let at = at % messages.len();
                    let context = packed(messages[at].0).context();
                    let oldest = messages.iter().find(|(other, ..)| packed(*other).context() == context);
                    prop_assert_eq!(unexpected.find_in_context(context), oldest.map(|(_, key, _)| *key));
                    remove(&mut unexpected, &mut messages, at);
                }
                _ => {}
            }
        }
        prop_assert!(posted.iter().eq(receives.iter().map(|(plain, key, _)| (*key, packed(*plain)))));
        prop_assert!(unexpected.iter().eq(messages.iter().map(|(plain, key, _)| (*key, packed(*plain)))));
    }
}

thread_local! {
    static COMPARISONS: Cell<usize> = const { Cell::new(0) };
}

/// Counts comparisons. Neither the scan nor an index can pass over an entry without one.
impl PartialEq for Envelope {
    fn eq(&self, other: &Self) -> bool {
        COMPARISONS.set(COMPARISONS.get() + 1);
        self.0 == other.0
    }
}

#[test]
fn a_search_looks_at_few_entries_however_long_the_queue() {
    const LEN: i32 = 10_000;
    // The scan compares each entry at most twice. The rest is for filling, asking and emptying the index.
    const MOST_PER_SEARCH: usize = 2 * (tuning::ENTRIES_SCANNED + 1) + 10;
    let message = |tag| packed((0, Some(1), Some(tag)));
    for source in [Some(1), None] {
        let pattern = |tag| packed((0, source, Some(tag)));
        let (mut posted, mut unexpected) = (Posted::default(), Unexpected::default());
        for tag in 0..LEN {
            posted.push(pattern(tag), tag);
            unexpected.push(message(tag), tag);
        }
        COMPARISONS.set(0);
        // Newest first, which is the worst order for a linear search.
        for tag in (0..LEN).rev() {
            let key = posted.find_receive(message(tag)).unwrap();
            assert_eq!(posted.remove(key), tag);
            let key = unexpected.find_message(pattern(tag)).unwrap();
            assert_eq!(unexpected.remove(key), tag);
        }
        let per_search = COMPARISONS.get() / (2 * LEN as usize);
        assert!((1..=MOST_PER_SEARCH).contains(&per_search), "{per_search} comparisons per search");
    }
}
