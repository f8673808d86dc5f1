//! A dataframe, with as many of its columns as the screen has room for.

use dashr_sdk::kernels::Table;
use dashr_transcript::counted;

use super::text::{self, BOLD, DIM, PLAIN, Row, span};

const GAP: usize = 2;
/// No column is cut to less than this to make room for another.
const NARROWEST: usize = 20;

/// The headings, the rows and a line with the shape.
pub fn rows(table: &Table, width: usize) -> Vec<Row> {
    let column = |at: usize| table.rows.iter().filter_map(move |row| row.get(at));
    let widest = |(at, heading)| {
        column(at)
            .chain([heading])
            .map(|it| text::width(&span(it, PLAIN).into()))
            .max()
            .unwrap_or(0)
    };
    let mut widths: Vec<_> = table.columns.iter().enumerate().map(widest).collect();
    let is_too_wide =
        |widths: &[usize]| widths.iter().map(|it| it + GAP).sum::<usize>() > width + GAP;
    widths.iter_mut().for_each(|it| *it = width.min(*it));
    while is_too_wide(&widths) {
        match widths.iter_mut().filter(|it| **it > NARROWEST).max() {
            Some(widest) => *widest -= 1,
            None => drop(widths.pop()),
        }
    }
    let is_number = |cell: &String| {
        cell.parse::<f64>().is_ok() || ["", "None", "null", "<NA>"].contains(&&**cell)
    };
    let are_numbers: Vec<_> = (0..widths.len()).map(|at| column(at).all(is_number)).collect();
    let row = |cells: &[String], style| {
        let mut row = Row::from(span(if cells.is_empty() { "…" } else { "" }, DIM));
        let mut padding = 0;
        for ((cell, width), is_number) in cells.iter().zip(&widths).zip(&are_numbers) {
            let cell = text::clip(span(cell, style), *width);
            let room = width.saturating_sub(text::width(&cell));
            let (before, after) = if *is_number { (room, 0) } else { (0, room) };
            row.push_span(" ".repeat(std::mem::replace(&mut padding, after + GAP) + before));
            row.extend(cell.spans);
        }
        row
    };
    let (height, breadth) = (table.shape.0 as usize, table.shape.1 as usize);
    let mut shape = format!("{} × {}", counted(height, "row"), counted(breadth, "column"));
    let hidden = table.columns.len().max(breadth) - widths.len();
    if hidden > 0 {
        shape += &format!(", {hidden} not shown");
    }
    let body = table.rows.iter().map(|cells| row(cells, PLAIN));
    [row(&table.columns, BOLD)].into_iter().chain(body).chain([span(shape, DIM).into()]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn aligns_numbers_and_drops_the_columns_that_do_not_fit() {
        let texts = |cells: &[&str]| cells.iter().map(ToString::to_string).collect::<Vec<_>>();
        let body =
            vec![texts(&["Oban", "3.5", "\x1b[2J"]), Vec::new(), texts(&["海港", "12.25", "x"])];
        let table = Table::new(texts(&["port", "tide", "note"]), body, (900, 3));
        let at = |width| rows(&table, width).iter().map(ToString::to_string).collect::<Vec<_>>();
        let wide = [
            "port   tide  note",
            "Oban    3.5  ␛[2J",
            "…",
            "海港  12.25  x",
            "900 rows × 3 columns",
        ];
        assert_eq!(at(40), wide);
        assert_eq!(
            (at(12)[1].as_str(), at(12)[4].as_str()),
            ("Oban    3.5", "900 rows × 3 columns, 1 not shown")
        );
    }
}
