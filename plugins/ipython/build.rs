//! Cargo cannot see that `include_dir!` reads the Python package.

fn main() {
    println!("cargo::rerun-if-changed=python/dashr_kernel");
}
