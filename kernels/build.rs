//! Compiles the arithmetic on C's `long double`, which Rust has no type for.

fn main() {
    let file = "src/long_double.c";
    println!("cargo::rerun-if-changed={file}");
    cc::Build::new().file(file).compile("am_rdma_long_double");
}
