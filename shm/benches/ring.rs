//! Measures the processor time of a send and a receive in one thread, through the loopback ring. `rsamsh bench`
//! measures the time between cores.

use std::hint::black_box;

use config::{Counts, Settings};
use criterion::{BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use rsamsh_shm::{Ends, Lane, Node, PeerId, Sink, Usage};

fn ring(criterion: &mut Criterion) {
    let settings = Settings::default();
    let node = Node::open(&settings, 1, 0, Counts::unread()).expect("cannot open a node");
    let Ends { mut sender, receiver } =
        node.open_lane(Usage::two_way(Lane::new(0), settings.bulk_quota));
    let mut group = criterion.benchmark_group("send and receive");
    for len in [8, 256, 4096, 65536] {
        let (out, mut back) = (vec![1; len], vec![0; len]);
        group.throughput(Throughput::Bytes(len as u64));
        group.bench_function(BenchmarkId::from_parameter(len), |bencher| {
            bencher.iter(|| {
                let mut reservation = sender
                    .reserve(PeerId::OWN, 0, len)
                    .expect("the empty loopback ring refused a message");
                reservation.sink().put(black_box(&out[..]).into());
                reservation.commit(0);
                receiver.poll(|message| {
                    Sink::from(&mut back[..]).put(message.bytes);
                    Ok(())
                })
            });
        });
    }
    group.finish();
    criterion.bench_function("empty poll", |bencher| bencher.iter(|| receiver.poll(|_| Ok(()))));
}

criterion_group!(benches, ring);
criterion_main!(benches);
