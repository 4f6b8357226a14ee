//! The teams of communicators that have been freed. `MPI_Comm_free` waits for nobody, so their boards may still be read.

use std::sync::Mutex;

use shm::lock;

use crate::team::Team;

#[derive(Default)]
struct State {
    teams: Vec<Team>,
    /// They are looked at once there are more than this, which is twice as many as the last look left. So a root whose
    /// readers stay away pays a constant for each communicator that it frees.
    most: usize,
}

#[derive(Default)]
pub struct Retired(Mutex<State>);

impl Retired {
    pub fn add(&self, team: Team) {
        team.board().close();
        let State { teams, most } = &mut *lock(&self.0);
        teams.push(team);
        if teams.len() > *most {
            let unread = teams.extract_if(.., |team| team.is_unread());
            unread.for_each(|team| team.runtime.node.arena().free(team.board().address()));
            *most = 2 * teams.len();
        }
    }
}
