//! The ratios as a bar chart, for the README.

use super::report::Verdict;

const WIDTH: usize = 760;
const ROW: usize = 26;
const TOP: usize = 58;
/// Where the bars start, and how long the peer's is.
const LEFT: f64 = 230.0;
const FULL: f64 = 340.0;

pub fn draw(verdicts: &[Verdict]) -> String {
    let rows: String =
        verdicts.iter().enumerate().map(|(at, it)| row(TOP + at * ROW, it)).collect();
    let height = TOP + verdicts.len() * ROW + 8;
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}" font-family="sans-serif" font-size="13" fill="#1f2328">
<rect width="100%" height="100%" rx="6" fill="#fff"/>
<text x="12" y="24" font-size="15" font-weight="bold">DASHR as a share of a peer: shorter is better</text>
<text x="12" y="43" fill="#59636e">Grey is the peer. The line is our goal, and orange misses it.</text>
{rows}</svg>
"##
    )
}

fn row(y: usize, Verdict { figure, peer, ratio, goal, met, .. }: &Verdict) -> String {
    let colour = if *met { "#0969da" } else { "#d4700a" };
    // A longer bar would cover its own figure.
    let (length, mark) = (FULL * ratio.min(1.0), LEFT + FULL * goal);
    let (label, value) = (LEFT - 10.0, LEFT + FULL + 10.0);
    format!(
        r##"<g transform="translate(0 {y})">
<text x="{label}" y="14" text-anchor="end">{figure}</text>
<rect x="{LEFT}" width="{FULL}" height="18" fill="#e6e9ed"/><rect x="{LEFT}" width="{length:.1}" height="18" fill="{colour}"/>
<path d="M{mark:.1} -2v22" stroke="#1f2328"/>
<text x="{value}" y="14"><tspan font-weight="bold">{ratio:.2} ×</tspan> {peer}</text>
</g>
"##
    )
}
