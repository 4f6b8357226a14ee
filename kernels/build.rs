//! Compiles the arithmetic on C's `long double`, which Rust has no type for.

fn main() {
    let file = "src/long_double.c";
    println!("cargo::rerun-if-changed={file}");
    // A fused multiply-add would round a complex product differently from one processor to the next.
    cc::Build::new().file(file).flag("-ffp-contract=off").compile("am_rdma_long_double");
}
