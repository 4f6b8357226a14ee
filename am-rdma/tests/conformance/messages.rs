//! Checks active messages: their handlers, replies and failures.

use am_rdma::{Completion, Error, Input, Operation};

use super::transfers::pieces_of;
use super::world::{Rank, noise};

crate::scenarios! {
    handlers_reply_and_know_their_senders: Shape { ranks: 3, ..Shape::PAIR };
    messages_go_through_full_lanes: Shape { ranks: 3, ..Shape::NARROW };
    a_message_that_cannot_be_handled_fails_alone: Shape::PAIR;
}

use handlers_reply_and_know_their_senders as messages_go_through_full_lanes;

fn handlers_reply_and_know_their_senders(rank: &mut Rank) {
    let (vector, mut calls) = (rank.vector.clone(), 0_u8);
    rank.context().on_message(7, |_, request, reply| reply.extend(request.iter().rev()));
    rank.context().on_message(u32::MAX, move |sender, _, reply| {
        calls += 1;
        reply.extend([
            vector.peer_of(&sender.address).unwrap().0 as u8,
            sender.context as u8,
            calls,
        ]);
    });
    rank.meet();
    let lengths: Vec<_> = (0..60).chain([1000, rank.context().largest_message()]).collect();
    for &len in &lengths {
        let message = Input::scattered(pieces_of(&mut rank.random, &noise(len, len)));
        rank.post(rank.next(), &Operation::message(7, message).tag(len as u64));
    }
    let reply = |len| Completion::Reply {
        tag: len as u64,
        bytes: noise(len, len).into_iter().rev().collect(),
    };
    assert!(rank.drain().into_iter().eq(lengths.into_iter().map(reply)));
    for calls in 1..=2 {
        let reply = Completion::Reply { tag: 0, bytes: vec![rank.index as u8, 0, calls] };
        assert_eq!(rank.complete(rank.next(), Operation::message(u32::MAX, b"")), reply);
    }
}

fn a_message_that_cannot_be_handled_fails_alone(rank: &mut Rank) {
    let too_long = vec![0_u8; rank.context().largest_message() + 1];
    let reply = too_long.clone();
    rank.context().on_message(1, move |_, _, to| to.extend(&reply));
    rank.context().on_message(2, |_, _, _| std::panic::resume_unwind(Box::new(())));
    rank.context().on_message(3, |_, _, _| {});
    rank.meet();
    for to in [rank.next(), rank.own()] {
        assert_eq!(rank.run(to, Operation::message(3, too_long.as_slice())), Err(Error::TooLong));
        for (handler, error) in
            [(0, Error::NoHandler), (1, Error::TooLong), (2, Error::HandlerPanicked)]
        {
            assert_eq!(rank.run(to, Operation::message(handler, b"?")), Err(error));
        }
        assert_eq!(
            rank.complete(to, Operation::message(3, b"?")),
            Completion::Reply { tag: 0, bytes: vec![] }
        );
    }
}
