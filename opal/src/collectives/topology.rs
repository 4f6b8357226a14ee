//! The edges of a communicator's grid or graph at this rank.

use opal_sys::*;

use crate::communicator::Communicator;

/// One edge: the rank at its other end, and the index of its block in a neighbourhood collective's buffer.
#[derive(Clone, Copy)]
pub struct Edge {
    pub rank: usize,
    pub block: usize,
}

/// The edges that lead to a rank, not over the border of a grid. Where several join two ranks, the first among the
/// sender's `destinations` is the first among the receiver's `sources`, and so on.
pub struct Edges {
    pub sources: Vec<Edge>,
    pub destinations: Vec<Edge>,
}

impl Edges {
    pub fn of(communicator: Communicator) -> Self {
        let raw = communicator.as_ptr();
        // SAFETY: the communicator is live, and each index is below the degree, which is even for a grid.
        let list = |edges, is_crossed: bool| unsafe {
            let edge = |at| {
                let block = at ^ i32::from(is_crossed && rsamsh_is_grid(raw));
                let rank = rsamsh_neighbour(raw, edges, block).try_into().ok()?;
                Some(Edge { rank, block: block as usize })
            };
            (0..rsamsh_degree(raw, edges)).filter_map(edge).collect()
        };
        // On a grid, what is sent downwards arrives from above, so the sources of each dimension change places.
        Self { sources: list(RSAMSH_SOURCES, true), destinations: list(RSAMSH_DESTINATIONS, false) }
    }
}
