//! The seeded scheduler, which runs all ranks of a made-up job in one thread.

use std::cell::{Cell, RefCell};
use std::task::{Context, Poll, Waker};

use fastrand::Rng;

use super::boards::{Board, Boards, Cost};
use super::calls::{Part, Plan};
use super::messages::{Messages, Posted, Unmatched};
use crate::{Call, CallKind, History, Layout, Placement, Tag, share};

/// All that the ranks share.
pub struct World {
    pub boards: Vec<Board>,
    unmatched: RefCell<Unmatched>,
    /// This is `None` in a run that leaves nothing to chance.
    rng: Option<RefCell<Rng>>,
    /// Some rank has got further, or has been paused although it could have.
    is_moving: Cell<bool>,
    /// How many calls each rank has entered.
    entered: Vec<Cell<usize>>,
}

impl World {
    /// True once in `times`.
    pub fn chance(&self, times: u32) -> bool {
        self.rng.as_ref().is_some_and(|rng| rng.borrow_mut().u32(..times) == 0)
    }

    pub fn post(&self, key: (usize, usize, Tag), posted: Posted) {
        self.is_moving.set(true);
        self.unmatched.borrow_mut().post(key, posted);
    }

    /// Lets a rank go on if it `can`, unless it is paused here.
    pub fn pass(&self, can: bool) -> Poll<()> {
        self.is_moving.set(self.is_moving.get() || can);
        if can && !self.chance(8) { Poll::Ready(()) } else { Poll::Pending }
    }
}

pub struct Run {
    /// The packed results of all ranks' calls.
    pub results: Vec<Vec<u8>>,
    pub cost: Cost,
}

/// Makes the calls of `plans` as `rank`, and checks each against the model as soon as it has ended.
async fn run_rank(
    world: &World,
    placements: &[Placement],
    plans: &[Plan],
    rank: usize,
) -> Vec<Vec<u8>> {
    let (layout, messages) = (Layout::new(placements, rank), Messages { world, rank });
    let (mut history, mut boards, mut results) =
        (History::default(), Boards::new(world, &layout.team), Vec::new());
    let mut table = vec![0; layout.team.size()];
    table[layout.team.own] = 1;
    let entry = History::default().enter(Call::of(CallKind::Barrier, None));
    share(&messages, &layout.team, entry, &mut table).await.unwrap();
    assert!(table.iter().all(|byte| *byte == 1));
    for (number, plan) in plans.iter().enumerate() {
        let (mut collective, part) = Part::new(plan, rank);
        let (entry, shared) =
            (history.enter(Call::of(plan.kind, None)), plan.has_boards.then_some(&mut boards));
        world.entered[rank].set(number + 1);
        collective.run_on(plan.mode, &layout, shared, &messages, entry).await.unwrap();
        let is_early = plan.kind == CallKind::Barrier
            && world.entered.iter().any(|calls| calls.get() <= number);
        assert!(!is_early, "rank {rank} has left a barrier that another has not entered");
        results.push(part.check(plan, rank));
    }
    results
}

/// Runs `plans` on ranks at `placements`. With the seed 0 nothing is left to chance.
pub fn run(placements: &[Placement], plans: &[Plan], seed: u64) -> Run {
    let (ranks, mut rng) = (placements.len(), Rng::with_seed(seed));
    let world = &World {
        boards: (0..ranks).map(|_| Board::default()).collect(),
        unmatched: RefCell::default(),
        rng: (seed != 0).then(|| RefCell::new(rng.fork())),
        is_moving: Cell::new(false),
        entered: vec![Cell::new(0); ranks],
    };
    let mut running =
        Vec::from_iter((0..ranks).map(|rank| Box::pin(run_rank(world, placements, plans, rank))));
    let (mut results, task) = (Vec::new(), &mut Context::from_waker(Waker::noop()));
    while !running.is_empty() {
        rng.shuffle(&mut running);
        // Now and then one rank is away until the others can get no further without it.
        let away = (running.len() > 1 && world.chance(4)).then(|| running.pop()).flatten();
        loop {
            world.is_moving.set(false);
            running.retain_mut(|rank| {
                rank.as_mut().poll(task).map(|own| results.extend(own)).is_pending()
            });
            if away.is_none() || !world.is_moving.get() {
                break;
            }
        }
        assert!(
            away.is_some() || world.is_moving.get() || running.is_empty(),
            "the ranks hang with the seed {seed}"
        );
        running.extend(away);
    }
    assert!(world.unmatched.borrow().is_empty(), "a message was left over with the seed {seed}");
    Run {
        results,
        cost: world.boards.iter().fold(Cost::default(), |cost, board| cost.max(board.cost.get())),
    }
}
