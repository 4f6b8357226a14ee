//! The boards of communicators that have been freed. `MPI_Comm_free` waits for nobody, so they may still be read.

use std::collections::LinkedList;
use std::sync::Mutex;

use shm::lock;

use crate::board::Published;
use crate::team::Team;

#[derive(Default)]
struct State {
    /// With the own place in each roster. A vector's growth would make `malloc` merge all the small chunks of the
    /// communicators that have been freed so far, which takes as long as freeing them.
    boards: LinkedList<(Published, usize)>,
    /// They are looked at once there are more than this, which is twice as many as the last look left. So a root whose
    /// readers stay away pays a constant for each communicator that it frees.
    most: usize,
}

#[derive(Default)]
pub struct Retired(Mutex<State>);

impl Retired {
    pub fn add(&self, team: &Team) {
        team.board().close();
        let State { boards, most } = &mut *lock(&self.0);
        boards.push_back((team.last_published(), team.rank));
        if boards.len() > *most {
            for (last, own) in boards.extract_if(|(last, _)| last.is_unread()) {
                team.runtime.node.arena().free(last.roster[own].address());
            }
            *most = 2 * boards.len();
        }
    }
}
