//! Tests the graph and the report on made-up jobs, which can be larger and odder than real ones.

use std::time::Duration;

use crate::*;

const NOW: Duration = Duration::from_secs(43);

fn world() -> Scope {
    Scope { id: 1, name: "MPI_COMM_WORLD".into() }
}

fn receive(from: u32, tag: i32) -> Need {
    let message = Message { scope: world(), peer: Peer::Rank(from, from), tag: Some(tag) };
    Need { peers: Ranks::one(from), ..Need::of(What::Receive(message)) }
}

fn collective(size: u32, awaited: u32, channel: Option<u32>) -> Need {
    let request = channel.map(|channel| (channel, "MPI_Ibcast".into()));
    let what = What::Collective { scope: world(), awaited: Some(awaited), request };
    Need { peers: (0..size).collect(), ..Need::of(what) }
}

fn stall(call: &str, needs: Vec<Need>) -> Stall {
    let since = Duration::from_secs(1);
    let wait = Wait { call: call.into(), since, seen: NOW, needs, needs_any: false, blocks: true };
    Stall { waits: vec![wait], threads: 1, quiet_since: since, ..Stall::default() }
}

fn waiting(call: &str, need: Need) -> State {
    State::Waiting(stall(call, vec![need]))
}

fn job(states: impl IntoIterator<Item = State>) -> Picture {
    let ranks = std::collections::BTreeMap::from_iter((0..).zip(states));
    let on_host = Ranks::from_iter(ranks.keys().copied());
    let identity = Identity { size: ranks.len() as u32, on_host, ..Identity::default() };
    Picture { identity, time: NOW - NOTE_PERIOD, ranks }
}

fn report(picture: &Picture) -> String {
    Report { picture, is_full: false }.to_string()
}

#[test]
fn a_ring_of_2560_ranks_takes_two_lines() {
    let picture = job((0..2560).map(|rank| waiting("MPI_Recv", receive((rank + 1) % 2560, 8))));
    assert_eq!(
        report(&picture),
        "  ranks 0-2559 have waited 42 s in MPI_Recv for tag 8 from the next rank on MPI_COMM_WORLD\n\
         Deadlock: rank 0 waits for rank 1, and so on through 2560 ranks to rank 2559, which waits for rank 0. \
         No rank can go on.\n"
    );
}

#[test]
fn ranks_that_all_wait_for_something_else_still_fit_a_screen() {
    let state = |rank| match rank {
        7 => State::Computing,
        _ => waiting("MPI_Recv", receive(if rank < 7 { 7 } else { rank / 2 }, rank as i32)),
    };
    let picture = job((0..256).map(state));
    let text = report(&picture);
    assert!(text.lines().count() == 4 && text.contains("--all"), "{text}");
    assert!(text.ends_with("Rank 7 holds up ranks 0-6 and 8-255: it is computing.\n"), "{text}");
    assert_eq!(Report { picture: &picture, is_full: true }.to_string().lines().count(), 257);
}

#[test]
fn a_wait_that_could_still_end_is_no_deadlock() {
    let changes: [fn(&mut Stall); 6] = [
        |stall| stall.threads = 2,
        |stall| stall.waits[0].blocks = false,
        |stall| stall.quiet_since = NOW - NOTE_PERIOD,
        |stall| stall.waits[0].needs = vec![Need::of(What::Other)],
        |stall| stall.waits[0].needs[0].what = What::Answer,
        |stall| {
            stall.waits[0].needs.push(receive(2, 0));
            stall.waits[0].needs_any = true;
        },
    ];
    let with = |change: fn(&mut Stall)| {
        let mut first = stall("MPI_Recv", vec![receive(1, 0)]);
        change(&mut first);
        report(&job([State::Waiting(first), waiting("MPI_Recv", receive(0, 0)), State::Computing]))
    };
    assert!(with(|_| {}).ends_with(
        "Deadlock: rank 0 waits for rank 1, which waits for rank 0. Ranks 0 and 1 can never go on.\n"
    ));
    for text in changes.map(with) {
        assert!(!text.to_lowercase().contains("deadlock"), "{text}");
    }
}

#[test]
fn a_rank_that_has_left_a_barrier_is_not_what_the_barrier_hinges_on() {
    let barrier = waiting("MPI_Barrier", collective(3, 2, None));
    let text = report(&job([barrier, waiting("MPI_Recv", receive(0, 0)), State::Stopped]));
    assert!(
        text.ends_with(
            "Rank 2 holds up ranks 0 and 1: it is stopped, by a signal or a debugger.\n"
        )
    );
    assert!(!text.contains("Deadlock"), "{text}");
}

#[test]
fn a_blocked_rank_still_passes_on_a_non_blocking_collective() {
    let relay = Stall {
        underway: vec![collective(3, 2, Some(1))],
        ..stall("MPI_Recv", vec![receive(0, 0)])
    };
    let leaf = waiting("MPI_Wait", collective(3, 1, Some(1)));
    let text = report(&job([leaf, State::Waiting(relay), State::Computing]));
    assert!(
        text.contains("for rank 2 to take part in MPI_Ibcast") && !text.contains("Deadlock"),
        "{text}"
    );
}

#[test]
fn a_name_cannot_act_on_a_terminal() {
    assert_eq!(Text::from("é\"\x1b[2J\n\u{202e}").to_string(), r#"é"\u{1b}[2J\n\u{202e}"#);
}
