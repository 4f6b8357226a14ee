//! Tests the trees of made-up machines of up to 256 ranks, and counts the cache lines that cross between their cores.

use super::*;

/// The localities of `ranks` ranks on sockets of eight caches with eight cores each. The ranks fill one cache after
/// another, or with `is_dealt` go to the caches round-robin.
fn machine(ranks: usize, is_dealt: bool) -> Vec<Locality> {
    let caches = ranks.div_ceil(8);
    let text = |cache: usize| format!("SK{}:L3{cache}:L2{ranks}:NM{}", cache / 8, cache / 4);
    (0..ranks)
        .map(|rank| Locality::parse(&text(if is_dealt { rank % caches } else { rank / 8 })))
        .collect()
}

/// The number of cache-line transfers on the critical path of a small allreduce. Publishing counts as one and each line
/// read as one more, though a real core overlaps its reads.
fn longest_path(tree: &Tree) -> usize {
    fn published(tree: &Tree, rank: usize) -> usize {
        1 + tree
            .children(rank)
            .iter()
            .fold(0, |clock, child| clock.max(published(tree, *child)) + 1)
    }
    fn down(tree: &Tree, rank: usize) -> usize {
        tree.children(rank).iter().map(|child| 2 + down(tree, *child)).max().unwrap_or(0)
    }
    let finish = |root: &usize| {
        let others = tree.roots.iter().filter(|other| *other != root);
        others.fold(published(tree, *root), |clock, other| clock.max(published(tree, *other)) + 1)
            + down(tree, *root)
    };
    tree.roots.iter().map(finish).max().unwrap()
}

fn machines() -> impl Iterator<Item = Vec<Locality>> {
    (1..=256).flat_map(|ranks| {
        [machine(ranks, false), machine(ranks, true), vec![Locality::default(); ranks]]
    })
}

#[test]
fn a_broadcast_from_any_rank_reaches_all_along_the_edges() {
    for places in machines() {
        let (tree, ranks) = (Tree::new(&places), places.len());
        assert!(
            tree.roots.len() <= tuning::TREE_RADIX
                && (0..ranks).all(|rank| tree.neighbours(rank).count() <= 4 * tuning::TREE_RADIX)
        );
        for (source, mut rank) in [0, ranks / 3, ranks - 1]
            .into_iter()
            .flat_map(|source| (0..ranks).map(move |rank| (source, rank)))
        {
            for hops in 0.. {
                if rank == source {
                    break;
                }
                let upstream = tree.upstream(rank, source);
                assert!(hops < 8 && tree.neighbours(upstream).any(|reader| reader == rank));
                assert!(
                    upstream == source || tree.forwards(upstream, tree.upstream(upstream, source))
                );
                rank = upstream;
            }
        }
    }
}

#[test]
fn only_one_edge_leaves_a_cache_or_a_numa_node() {
    for is_dealt in [false, true] {
        let places = machine(256, is_dealt);
        let tree = Tree::new(&places);
        for (level, domains) in [(0, 32), (1, 8), (2, 4)] {
            let leaves = |rank: &usize| {
                tree.parent(*rank)
                    .is_none_or(|parent| places[parent].0[level] != places[*rank].0[level])
            };
            assert_eq!((0..256).filter(leaves).count(), domains);
        }
    }
}

/// docs/performance.md quotes these counts, so change both together.
#[test]
fn the_longest_path_grows_with_the_logarithm() {
    let counts = [2, 4, 8, 16, 32, 64, 128, 256]
        .map(|ranks| longest_path(&Tree::new(&machine(ranks, false))));
    assert_eq!(counts, [2, 4, 8, 12, 14, 18, 20, 24]);
    assert!(
        machines()
            .all(|places| longest_path(&Tree::new(&places))
                <= 4 * (1 + places.len().ilog2() as usize))
    );
}
