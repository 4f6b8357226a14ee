//! Times single operations between two cores over shared memory, and prints the hardware's own round trip beside them.

use std::hint::black_box;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::thread;
use std::time::Duration;

use am_rdma::{
    Access, AddressVector, Buffer, Counter, Datatype, Endpoint, Op, Operation, Remote, Rights,
};
use criterion::{Criterion, criterion_group, criterion_main};
use crossbeam_utils::CachePadded;

const MIB: usize = 1 << 20;

/// Times the round trip of one word between two cores, with a cache line for each direction. A virtual machine's cores
/// may be moved at any time, so this is measured both before and after the operations.
fn bare_lines(criterion: &mut Criterion, name: &str) {
    let [there, back] = [0, 0].map(|word| CachePadded::new(AtomicU64::new(word)));
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut last = 0;
            while last != u64::MAX {
                let word = there.load(Acquire);
                if std::mem::replace(&mut last, word) != word {
                    back.store(word, Release);
                }
            }
        });
        let mut word = 0;
        criterion.bench_function(name, |bencher| {
            bencher.iter(|| {
                word += 1;
                there.store(word, Release);
                while back.load(Acquire) != word {}
            });
        });
        there.store(u64::MAX, Release);
    });
}

fn operations(criterion: &mut Criterion) {
    bare_lines(criterion, "bare cache line, before");
    let (from, mut to) = (vec![1_u8; MIB], vec![2_u8; MIB]);
    criterion.bench_function("memcpy 1 MiB", |bencher| {
        bencher.iter(|| black_box(&mut to).copy_from_slice(&from))
    });

    let (vector, stop) = (AddressVector::table(), Counter::new());
    let [(near, mut origin), (far, mut target)] =
        [(); 2].map(|()| Endpoint::open(&vector).unwrap());
    let [own, peer] = [&near, &far].map(|endpoint| vector.insert(endpoint.address()).unwrap());
    let regions = [near, far]
        .map(|endpoint| endpoint.register(&Buffer::zeroed(MIB), Access::new(Rights::ReadWrite)));
    let [here, there] = regions.each_ref().map(|region| || Remote::new(region.key(), 0));
    let [word, page, long] = [8, 4096, MIB].map(|len| Buffer::from_slice(&vec![0_u8; len]));
    let sum = |datatype| Operation::atomic(Op::Sum, datatype, &long, there());
    target.on_message(0, |_, request, reply| reply.extend_from_slice(request));
    thread::scope(|scope| {
        scope.spawn(|| target.wait_for(&stop, 1, Duration::MAX));
        for (name, to, operation) in [
            ("write 8 B", peer, Operation::write(&word, there())),
            ("read 8 B", peer, Operation::read(&word, there())),
            (
                "fetch and add",
                peer,
                Operation::fetch_atomic(Op::Sum, Datatype::U64, [0_u64], &word, there()),
            ),
            ("message and reply 8 B", peer, Operation::message(0, &word)),
            ("write 4 KiB", peer, Operation::write(&page, there())),
            ("write 1 MiB", peer, Operation::write(&long, there())),
            ("read 1 MiB", peer, Operation::read(&long, there())),
            ("sum 1 MiB of u8", peer, sum(Datatype::U8)),
            ("sum 1 MiB of f64", peer, sum(Datatype::F64)),
            ("max 1 MiB of i64", peer, Operation::atomic(Op::Max, Datatype::I64, &long, there())),
            ("sum 1 MiB of long double", peer, sum(Datatype::LongDouble)),
            ("write 8 B to oneself", own, Operation::write(&word, here())),
            ("write 1 MiB to oneself", own, Operation::write(&long, here())),
        ] {
            let mut run =
                || origin.post(to, &operation).and_then(|()| origin.wait(Duration::MAX)).unwrap();
            assert!(!matches!(run(), am_rdma::Completion::Failed { .. }));
            criterion.bench_function(name, |bencher| bencher.iter(&mut run));
        }
        stop.add(1);
    });
    bare_lines(criterion, "bare cache line, after");
}

criterion_group! {
    name = benches;
    config = Criterion::default().warm_up_time(Duration::from_millis(200)).measurement_time(Duration::from_millis(500));
    targets = operations
}
criterion_main!(benches);
