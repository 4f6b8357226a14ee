//! Keeps the boards of freed communicators until nobody reads them. `MPI_Comm_free` does not wait for the other ranks,
//! so a slower rank may still be in the last collective.

use std::collections::LinkedList;
use std::sync::Mutex;

use shm::lock;

use crate::board::Published;
use crate::team::Team;

#[derive(Default)]
struct Boards {
    /// The last step of each retired board, and this rank's index in its roster. This is a list because growing a `Vec`
    /// would make `malloc` merge the small chunks of all freed communicators, which takes as long as freeing them.
    boards: LinkedList<(Published, usize)>,
    /// The list is swept once it is longer than this, which is twice the length that the last sweep left. So freeing a
    /// communicator takes constant amortised time even if readers lag far behind.
    sweep_above: usize,
}

#[derive(Default)]
pub struct Retired(Mutex<Boards>);

impl Retired {
    /// Closes the board of `team`, whose communicator or persistent request is being freed. If a sweep is due, it frees every retired board
    /// that has been read.
    pub fn add(&self, team: &Team) {
        team.board().close();
        let Boards { boards, sweep_above } = &mut *lock(&self.0);
        boards.push_back((team.last_published(), team.rank));
        if boards.len() > *sweep_above {
            for (last, own) in boards.extract_if(|(last, _)| last.has_no_readers()) {
                last.roster[own].discard();
                team.coll.runtime.node.arena().free(last.roster[own].address());
            }
            *sweep_above = 2 * boards.len();
        }
    }
}
