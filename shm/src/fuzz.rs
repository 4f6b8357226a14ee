//! Fuzz targets for the code that reads a peer's rings and greetings. No input may cause a panic or an access out of
//! bounds.

use std::sync::Arc;

use config::Settings;
use rustix::net::{AddressFamily, SocketFlags, SocketType, socketpair};
use zerocopy::{FromBytes, IntoBytes};

use crate::connect::Local;
use crate::lane::Inbound;
use crate::layout::{Home, Inbox, Outbox, Shape};
use crate::link::{Nearby, Reach};
use crate::os::fork::PrivateFd;
use crate::os::region::Region;
use crate::sync::ring::{PAYLOAD, SLOT};
use crate::version::VERSION;
use crate::{Address, Lane, Link, MAX_MESSAGE, PeerId, Share, Usage, scif};

const SLOTS: usize = 4;
const LANES: usize = 3;
const LANE: Lane = Lane::new(0);
const SHAPE: Shape = Shape { slots: SLOTS, lanes: LANES, pool_len: 0, places: 1 };
const POOL: usize = 2 * MAX_MESSAGE;

/// Plays a peer that writes `bytes`, and returns how many messages were delivered. The first 64 bytes overwrite the
/// inbox's flags and credits. The rest become slots, with valid stamps so that the reader accepts them as records.
pub fn rings(bytes: &[u8]) -> usize {
    let inbox = || Inbox::create(SHAPE).expect("cannot create shared memory").0;
    let (ours, theirs, home) = (
        inbox(),
        inbox(),
        Home::create(LANES, 2 * SLOTS, POOL).expect("cannot create shared memory").0,
    );
    let reach = Reach::Memory(Nearby::loopback(home));
    let link = Arc::new(Link::new(
        ours.clone(),
        Outbox::of(theirs.clone()),
        reach,
        std::time::Duration::MAX,
    ));
    let (words, slots) = bytes.split_at(bytes.len().min(SLOT));
    for at in (0..2048).step_by(SLOT) {
        ours.region().sink(at, SLOT).put(words.into());
    }
    assert!(
        ours.producer(LANE, &link.outbox).released() == 0,
        "a credit released records that were never sent"
    );
    let claimed = link.claim(&mut Share::of_target(0, 1000), 300);
    assert!(claimed.is_none_or(|range| range.end <= 1000), "a claim lies outside its transfer");

    let mut writer = theirs.producer(LANE, &Outbox::of(ours));
    let (reader, mut delivered) = (Inbound::new(PeerId(1), Usage::two_way(LANE, 0), link), 0);
    for burst in slots.chunks(SLOTS * SLOT) {
        for (label, payload) in
            burst.chunks(SLOT).filter_map(|slot| u64::read_from_prefix(slot).ok())
        {
            // A fuzzed hand-over may have sent the reader to another ring, and then this ring stays full.
            let Some(at) = writer.reserve() else { return delivered };
            writer.slots().sink(at, PAYLOAD).put(payload.into());
            writer.commit(label);
        }
        let mut read = |message: crate::Message<'_>| {
            message.bytes.append_to(&mut Vec::new());
            delivered += 1;
            Ok(std::ops::ControlFlow::Continue(()))
        };
        while reader.has_records() {
            let is_busy = true;
            if reader.drain(is_busy, &mut read).is_err() {
                return delivered;
            }
        }
    }
    delivered
}

/// Parses `bytes` as a Unix greeting, an address and a SCIF greeting. It then patches in the right version and token,
/// so that the later checks are reached too, and returns whether that greeting was accepted.
pub fn greetings(bytes: &[u8]) -> bool {
    let address = Address::new(0, LANES).expect("cannot make an address");
    let settings = Settings { bulk_size: 0, ..Settings::default() };
    let (orders, _) = crate::orders::Orders::new().expect("cannot make an eventfd");
    let local = Local::new(address, &settings, Arc::default(), &orders)
        .expect("cannot create shared memory");
    let (socket, _other) =
        socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::NONBLOCK, None)
            .expect("cannot create a socket pair");
    let socket = PrivateFd::open(|| socket.try_clone()).expect("cannot duplicate a socket");
    assert!(local.check(&socket, bytes).is_err(), "a greeting without the token was accepted");
    if let Ok((other, ())) = Address::from_bytes(bytes) {
        assert_eq!(address.interconnect_to(&other), other.interconnect_to(&address));
    }
    if let Ok((scif::Greeting { slots, pool_len, .. }, _)) = FromBytes::read_from_prefix(bytes)
        && let shape = (Shape { slots, pool_len, ..SHAPE })
        && let Some(len) = shape.len().filter(|len| *len < 1 << 24)
    {
        let outbox = Outbox::new(
            Region::create(len).expect("cannot create shared memory").0,
            shape,
            0,
            true,
        )
        .expect("a segment of its shape's length was refused");
        Inbox::create(SHAPE)
            .expect("cannot create shared memory")
            .0
            .producer(Lane::new(LANES - 1), &outbox)
            .commit(0);
        assert_eq!(outbox.pool(Lane::new(LANES - 1)).map(|pool| pool.len()), Some(pool_len));
    }

    let mut admitted = bytes.to_vec();
    for (at, part) in [(0, VERSION.as_bytes()), (size_of::<Address>(), &address.token)] {
        admitted.iter_mut().skip(at).zip(part).for_each(|(byte, right)| *byte = *right);
    }
    local.check(&socket, &admitted).is_ok()
}

#[cfg(test)]
mod tests {
    /// Random words that are mostly small numbers, single bits or plausible labels, since uniform words would nearly
    /// all fail the first check.
    fn words(random: &mut fastrand::Rng, count: usize) -> Vec<u8> {
        let mut word = || match random.u8(..8) {
            0 => random.u64(..),
            1 => 1 << random.u32(..64),
            2 => random.u64(..400_000),
            _ => random.u64(..70_000) >> random.u32(..16) << 16 | random.u64(..9) << 8,
        };
        (0..count).flat_map(|_| word().to_ne_bytes()).collect()
    }

    #[test]
    fn a_fuzzed_ring_is_read_in_bounds_or_refused() {
        let mut random = fastrand::Rng::with_seed(1);
        let delivered: usize = (0..5000).map(|_| super::rings(&words(&mut random, 200))).sum();
        assert!((200..50_000).contains(&delivered), "{delivered}");
    }

    #[test]
    fn a_fuzzed_greeting_is_accepted_only_whole_and_with_the_token() {
        let mut random = fastrand::Rng::with_seed(1);
        let accepted =
            (0..5000).filter(|round| super::greetings(&words(&mut random, 20 + round % 5))).count();
        assert!((20..1000).contains(&accepted), "{accepted}");
    }
}
