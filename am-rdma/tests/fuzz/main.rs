//! Checks, with seeded random damage to messages, that nothing a peer sends makes a context write out of bounds.

mod meddle;

#[test]
fn fuzzed_messages_are_served_in_bounds_or_refused() {
    assert_eq!(meddle::meddle(&[]), [10, 0]);
    let (mut random, mut totals) = (fastrand::Rng::with_seed(1), [0; 2]);
    for _ in 0..5000 {
        let mut script = vec![0; 3 * 40];
        for _ in 0..random.usize(1..4) {
            let at = 3 * random.usize(..40);
            random.fill(&mut script[at..at + 3]);
        }
        totals.iter_mut().zip(meddle::meddle(&script)).for_each(|(total, count)| *total += count);
    }
    assert!(totals.iter().all(|total| *total > 5000), "{totals:?}");
}
