//! Cargo cannot see what `include_dir!` reads.

fn main() {
    println!("cargo::rerun-if-changed=node");
    println!("cargo::rerun-if-changed=python");
}
