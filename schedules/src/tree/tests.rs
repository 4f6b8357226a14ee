//! Tests the trees of made-up machines of up to 256 ranks.

use super::*;

fn machine(ranks: usize, is_dealt: bool) -> Vec<Locality> {
    crate::tests::machine(ranks, is_dealt).iter().map(|placement| placement.locality).collect()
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
                && (0..ranks)
                    .all(|rank| tree.downstream(rank, None).count() <= 4 * tuning::TREE_RADIX)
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
                let before = (upstream != source).then(|| tree.upstream(upstream, source));
                assert!(hops < 8 && tree.downstream(upstream, before).any(|reader| reader == rank));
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
                    .is_none_or(|parent| places[parent][level] != places[*rank][level])
            };
            assert_eq!((0..256).filter(leaves).count(), domains);
        }
    }
}
