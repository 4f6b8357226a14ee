//! Checks address vectors, connecting, and endpoints with several contexts.

use am_rdma::{Address, AddressVector, Completion, Error, Operation, Peer};

use super::world::{PATIENCE, Rank};

crate::scenarios! {
    a_table_is_dense_and_a_bad_address_fails_alone: Shape::PAIR;
    a_map_names_peers_alike_everywhere: Shape::PAIR;
    inserts_report_through_the_queue: Shape::PAIR;
    a_removed_peer_is_unknown_until_it_is_inserted_again: Shape::PAIR;
    a_named_vector_is_read_by_the_others: Shape { ranks: 3, ..Shape::PAIR };
    a_peer_that_does_not_answer_fails_alone: Shape { ranks: 3, settings: &[("connect_timeout", "2s")], ..Shape::PAIR };
    each_context_of_a_scalable_endpoint_answers_for_itself: Shape { contexts: 3, ..Shape::PAIR };
    a_plain_endpoint_has_one_context: Shape::PAIR;
}

/// Makes each context answer message 0 with four bytes: its own rank and number, and the sender's rank and number.
pub fn introduce(rank: &mut Rank) {
    for (number, context) in rank.contexts.iter_mut().enumerate() {
        let (index, vector) = (rank.index as u8, rank.vector.clone());
        context.on_message(0, move |sender, _, reply| {
            let from = vector.peer_of(&sender.address).map_or(u8::MAX, |peer| peer.0 as u8);
            reply.extend([index, number as u8, from, sender.context as u8]);
        });
    }
    rank.meet();
}

pub fn who() -> Operation {
    Operation::message(0, b"")
}

pub fn answer(bytes: [usize; 4]) -> Completion {
    Completion::Reply { tag: 0, bytes: bytes.map(|byte| byte as u8).into() }
}

fn addresses(rank: &Rank) -> [Address; 2] {
    [0, 1].map(|index| rank.vector.lookup(Peer(index)).unwrap())
}

fn a_table_is_dense_and_a_bad_address_fails_alone(rank: &mut Rank) {
    let ([first, second], table) = (addresses(rank), AddressVector::table());
    let (cut, later) =
        (&first.as_ref()[..first.as_ref().len() - 1], [&[9], &first.as_ref()[1..]].concat());
    let results =
        table.insert_all([second.as_ref(), b"", cut, &later, first.as_ref(), second.as_ref()]);
    let bad = Err(Error::BadAddress);
    assert_eq!(
        results,
        [Ok(Peer(0)), bad.clone(), bad, Err(Error::Version(9)), Ok(Peer(1)), Ok(Peer(0))]
    );
    assert_eq!(
        (table.lookup(Peer(1)), table.peer_of(&second), table.len()),
        (Some(first.clone()), Some(Peer(0)), 2)
    );

    let text = first.to_string();
    assert_eq!(format!(" {text}\r\n").parse(), Ok(first));
    for damaged in ["", &text[1..], &text[..text.len() - 1], &text[..text.len() - 2], "am-rdma:é"]
    {
        assert_eq!(damaged.parse::<Address>(), Err(Error::BadAddress));
    }
    // The table must grow as needed. These made-up addresses differ only in the endpoint's id.
    let many = (0..20_000_u64)
        .map(|id| [&second.as_ref()[..4], &id.to_le_bytes(), &second.as_ref()[12..]].concat());
    assert!(table.insert_all(many).into_iter().eq((2..20_002).map(|index| Ok(Peer(index)))));
}

fn a_map_names_peers_alike_everywhere(rank: &mut Rank) {
    introduce(rank);
    let (map, mut addresses) = (AddressVector::map(), addresses(rank));
    addresses.rotate_left(rank.index);
    let [own, other] = addresses.map(|address| map.insert(address).unwrap());
    assert_eq!(rank.gather(other.0)[1 - rank.index], own.0);
    rank.contexts.insert(0, rank.open(&map).1.remove(0));
    // The other rank does not know this new endpoint, and answers it all the same.
    let mut context = rank.contexts.remove(0);
    context.post(other, &who()).unwrap();
    let reply = loop {
        rank.context().progress();
        if let Ok(reply) = context.wait(std::time::Duration::ZERO) {
            break reply;
        }
    };
    assert_eq!(reply, answer([1 - rank.index, 0, 255, 0]));
    assert_eq!(context.post(Peer(0), &who()), Err(Error::UnknownPeer));
}

fn inserts_report_through_the_queue(rank: &mut Rank) {
    let (other, _contexts) = rank.open(&rank.vector);
    let own = rank.endpoint.address().clone();
    rank.context().insert_all([other.address().as_ref(), b"junk", own.as_ref()], 10).unwrap();
    let entries = [
        Completion::Inserted { tag: 10, peer: Peer(2) },
        Completion::Failed { tag: 11, error: Error::BadAddress },
        Completion::Inserted { tag: 12, peer: rank.own() },
    ];
    assert_eq!(rank.drain(), entries);
}

fn a_removed_peer_is_unknown_until_it_is_inserted_again(rank: &mut Rank) {
    introduce(rank);
    let (other, index) = (rank.next(), rank.index);
    assert_eq!(rank.complete(other, who()), answer([1 - index, 0, index, 0]));
    rank.meet();
    rank.post(other, &who().quiet());
    let address = rank.vector.remove(other).unwrap();
    assert_eq!((rank.run(other, who()), rank.drain()), (Err(Error::UnknownPeer), vec![]));
    assert_eq!(
        (rank.vector.remove(other), rank.vector.peer_of(&address)),
        (Err(Error::UnknownPeer), None)
    );
    assert_eq!(rank.vector.insert(address), Ok(Peer(2)));
    rank.meet();
    assert_eq!(rank.complete(Peer(2), who()), answer([1 - index, 0, 2, 0]));
}

fn a_named_vector_is_read_by_the_others(rank: &mut Rank) {
    introduce(rank);
    let (name, [first, second]) =
        (rank.folder.file_name().unwrap().display().to_string(), addresses(rank));
    let complaint = |outcome: Result<AddressVector, Error>| outcome.unwrap_err().to_string();
    assert!(complaint(AddressVector::open_named(&name)).contains("create it first"));
    assert!(complaint(AddressVector::create_named(&"x".repeat(65))).contains("1 to 64 bytes"));
    rank.meet();
    let made = (rank.index == 0).then(|| AddressVector::create_named(&name).unwrap());
    made.iter().for_each(|made| assert_eq!(made.insert(&second), Ok(Peer(0))));
    rank.meet();
    assert!(complaint(AddressVector::create_named(&name)).contains("the name is taken"));
    let view = AddressVector::open_named(&name).unwrap();
    assert_eq!(
        (view.len(), view.insert(&first), view.remove(Peer(0))),
        (1, Err(Error::ReadOnly), Err(Error::ReadOnly))
    );
    rank.meet();
    if let Some(made) = made {
        assert_eq!((made.insert(&first), made.remove(Peer(0))), (Ok(Peer(1)), Ok(second)));
    }
    rank.meet();
    // The creator has dropped its vector, so the name cannot be opened any more.
    assert!(AddressVector::open_named(&name).is_err());
    if rank.index == 2 {
        rank.contexts = rank.open(&view).1;
        assert_eq!(rank.complete(Peer(1), who()), answer([0, 0, 255, 0]));
    }
    assert_eq!((view.lookup(Peer(0)), view.lookup(Peer(1))), (None, Some(first)));
}

fn a_peer_that_does_not_answer_fails_alone(rank: &mut Rank) {
    introduce(rank);
    rank.meet_idly();
    if rank.index == 0 {
        let closed = rank.vector.insert(rank.open(&rank.vector).0.address()).unwrap();
        assert!(matches!(rank.run(closed, who()), Err(Error::Unreachable(_))));
        rank.post(Peer(1), &who().tag(1));
        rank.post(Peer(2), &who());
        assert_eq!(
            rank.drain(),
            [answer([2, 0, 0, 0]), Completion::Failed { tag: 1, error: Error::ConnectTimeout }]
        );
    }
    if rank.index == 1 {
        rank.meet_idly()
    } else {
        rank.meet()
    }
    if rank.index == 0 {
        assert_eq!(rank.complete(Peer(1), who()), answer([1, 0, 0, 0]));
    }
}

fn each_context_of_a_scalable_endpoint_answers_for_itself(rank: &mut Rank) {
    introduce(rank);
    rank.meet_idly();
    // The target's contexts make no progress here, so its directory alone must answer.
    if rank.index == 0 {
        assert_eq!(
            rank.complete(Peer(1), Operation::query()),
            Completion::Contexts { tag: 0, count: 3 }
        );
        assert_eq!(rank.run(Peer(1), who().to_context(3)), Err(Error::NoContext(3)));
    }
    rank.meet_idly();
    for (from, peer, to) in (0..18).map(|case| (case % 3, case / 3 % 2, case / 6)) {
        rank.contexts[from].post(Peer(peer as u64), &who().to_context(to)).unwrap();
        let began = std::time::Instant::now();
        let reply = loop {
            rank.contexts.iter_mut().for_each(|context| _ = context.progress());
            match rank.contexts[from].take_completion() {
                Some(reply) => break reply,
                None => assert!(began.elapsed() < PATIENCE),
            }
            std::thread::yield_now();
        };
        assert_eq!(reply, answer([peer, to, rank.index, from]));
    }
}

fn a_plain_endpoint_has_one_context(rank: &mut Rank) {
    for peer in [rank.own(), rank.next()] {
        assert_eq!(
            rank.complete(peer, Operation::query()),
            Completion::Contexts { tag: 0, count: 1 }
        );
        assert_eq!(rank.run(peer, who().to_context(1)), Err(Error::NoContext(1)));
    }
}
