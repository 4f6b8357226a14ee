//! What an operation costs both sides together, in one thread over the loopback rings.

#[path = "../tests/support/loopback.rs"]
mod loopback;
#[path = "../tests/support/mod.rs"]
mod support;

use am_rdma::Work;
use criterion::{Criterion, criterion_group, criterion_main};
use loopback::{Loopback, fetch_add};
use support::Bytes;

fn operations(criterion: &mut Criterion) {
    let mut pair = Loopback::new();
    for len in [8, 4096, 1 << 20] {
        let [local, remote] = [1, 2].map(|fill| Bytes::new(&vec![fill; len]));
        criterion.bench_function(&format!("put/{len}"), |bencher| {
            bencher.iter(|| pair.run(remote, Work::Put(local.source())));
        });
        criterion.bench_function(&format!("get/{len}"), |bencher| {
            bencher.iter(|| pair.run(remote, Work::Get(local.sink())));
        });
    }
    let [result, counter] = [0, 0].map(|fill| Bytes::new(&[fill; 8]));
    criterion.bench_function("fetch-add", |bencher| {
        bencher.iter(|| pair.run(counter, fetch_add(result)))
    });
}

criterion_group!(benches, operations);
criterion_main!(benches);
