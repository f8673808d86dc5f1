//! Limits on steps, tokens, money and repeated failures, as listeners on the loop's events.

mod limits;
mod repeats;

/// Outside every other listener of a step, so that a step that is refused costs nothing.
const OUTERMOST: i32 = -1000;
