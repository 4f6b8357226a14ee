//! Runs every kind of operation between two contexts while a script damages their messages.

use std::io;
use std::sync::{Arc, Mutex};

use am_rdma::{
    Access, AddressVector, Arrival, Buffer, Channel, Completion, Datatype, Endpoint, InProcess, Op,
    Operation, Remote, Rights,
};

const GUARD: u8 = 0xa5;
const ROOM: usize = 4096;

/// The fuzzer's input, as triples of bytes: how to damage the message being sent, at which offset, and with which
/// value.
type Script = Arc<Mutex<std::vec::IntoIter<u8>>>;

struct Meddling(InProcess, Script);

impl Channel for Meddling {
    fn address(&self) -> Vec<u8> {
        self.0.address()
    }

    fn largest_message(&self) -> usize {
        1024
    }

    fn connect(&mut self, address: &[u8]) -> io::Result<u64> {
        self.0.connect(address)
    }

    fn send(&mut self, link: u64, message: &[u8]) -> io::Result<()> {
        let (mut message, mut script) = (message.to_vec(), self.1.lock().unwrap());
        loop {
            let [action, place, value] = [(); 3].map(|()| script.next().unwrap_or(0));
            let place = usize::from(place) % message.len().clamp(1, 80);
            match action % 8 {
                1 | 2 => message.iter_mut().skip(place).take(1).for_each(|byte| *byte = value),
                3 => message.iter_mut().skip(place).take(8).for_each(|byte| *byte = value),
                4 => message.resize(usize::from(value), value),
                5 => self.0.send(link, &message)?,
                _ => return self.0.send(link, &message),
            }
        }
    }

    fn receive(&mut self) -> Option<Arrival> {
        self.0.receive()
    }
}

/// Runs the operations under `script`, and asserts that no byte around the buffers changes. Returns how many operations
/// succeeded and how many failed.
pub fn meddle(script: &[u8]) -> [usize; 2] {
    let (vector, script) =
        (AddressVector::table(), Arc::new(Mutex::new(Vec::from(script).into_iter())));
    let open = || {
        Endpoint::builder(&vector)
            .open_over(|| Ok(Meddling(InProcess::new(), Arc::clone(&script))))
            .unwrap()
    };
    let ((_, mut origin), (endpoint, mut target)) = (open(), open());
    let (origin, target, peer) =
        (&mut origin[0], &mut target[0], vector.insert(endpoint.address()).unwrap());
    let guarded = [(); 2].map(|()| Buffer::from_slice(&[GUARD; 3 * ROOM]));
    let [local, memory] = guarded.each_ref().map(|whole| whole.slice(ROOM..2 * ROOM).unwrap());
    let region = endpoint.register(&memory, Access::new(Rights::ReadWrite));
    target.on_message(1, |_, request, reply| reply.extend(request));
    let (key, [word, long]) = (region.key(), [8, 2048].map(|len| local.slice(..len).unwrap()));
    let (there, pieces) =
        (|| Remote::new(key, 64), || Remote::scattered(key, [(3072, 1024), (0, 1024)]).unwrap());
    for operation in [
        Operation::write(&word, there()),
        Operation::read(&word, there()),
        Operation::compare_atomic(Op::SwapIfEq, Datatype::U64, &word, &word, &word, there()),
        Operation::message(1, &word),
        Operation::write(&long, pieces()).with_data(1),
        Operation::read(&long, there()),
        Operation::read(&long, pieces()),
        Operation::fetch_atomic(Op::Product, Datatype::ComplexF64, &long, &long, pieces()),
        Operation::atomic(
            Op::Max,
            Datatype::I16,
            &long,
            Remote::strided(key, 0, 16, 32, 128).unwrap(),
        ),
        Operation::query(),
    ] {
        origin.post(peer, &operation).unwrap();
    }
    (0..100).for_each(|_| _ = origin.progress() | target.progress());
    for bytes in guarded.map(|whole| whole.to_vec::<u8>()) {
        assert!(bytes[..ROOM].iter().chain(&bytes[2 * ROOM..]).all(|byte| *byte == GUARD));
    }
    let entries: Vec<_> = std::iter::from_fn(|| origin.take_completion()).collect();
    let failures =
        entries.iter().filter(|entry| matches!(entry, Completion::Failed { .. })).count();
    assert!(
        entries.len()
            <= 10
                + entries
                    .iter()
                    .filter(|entry| matches!(entry, Completion::Arrived { .. }))
                    .count()
    );
    [entries.len() - failures, failures]
}
