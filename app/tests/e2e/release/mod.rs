//! What a release promises: its surface stays, and what it stored still opens.

mod damage;
mod first;
mod second;
mod surface;

use dashr_testbed::Bed;

/// The root session of the samples.
const SESSION: &str = "b7ed13c0b246";

/// A machine with the home that the first release left.
fn upgraded() -> Bed {
    let bed = crate::bed();
    let samples = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/release/samples/0.1.0/.");
    bed.spawn(bed.program("cp").args(["-r", samples]).arg(&bed.home)).wait().exits(0);
    bed
}
