//! Checks the sniffer's guess at the rows above the data: titles, and then a header.

use std::ops::RangeInclusive;

use super::cells::is_text;

const YEARS: RangeInclusive<u32> = 1900..=2100;

pub type Row = Vec<String>;

fn filled(row: &Row) -> usize {
    row.iter().filter(|it| !it.trim().is_empty()).count()
}

pub fn is_labels(row: &Row) -> bool {
    row.iter().all(|cell| cell.trim().is_empty() || is_text(cell.trim()))
}

/// The sniffer takes a header over text for data, and data for a header if a `y` follows an `x`.
pub fn is_header(first: &Row, rest: &[Row], sniffed: bool) -> bool {
    let heads_values = |(column, cell): (usize, &String)| {
        let mut below = rest.iter().filter_map(|row| row.get(column)).map(|it| it.trim());
        let is_label = !cell.trim().is_empty() && is_text(cell.trim());
        is_label && below.any(|it| !is_text(it))
    };
    // A wide table has years for names, and pandas numbers the columns that have none.
    let numbers = first.iter().filter(|it| !is_text(it.trim())).map(|it| it.trim().parse().ok());
    let is_series = numbers.collect::<Option<Vec<u32>>>().is_some_and(|all| match all[..] {
        [0, 1, ..] if first[0].is_empty() => all.iter().copied().eq(0..all.len() as u32),
        [_, _, ..] => all.is_sorted_by(|a, b| a < b) && all.iter().all(|it| YEARS.contains(it)),
        _ => false,
    });
    let is_year = |cell: &String| cell.trim().parse().is_ok_and(|it| YEARS.contains(&it));
    let has_years_below =
        rest.iter().flat_map(|row| first.iter().zip(row)).any(|(a, b)| is_year(a) && is_year(b));
    is_labels(first)
        || (is_series && !has_years_below)
        || (sniffed && first.iter().enumerate().any(heads_values))
}

/// The sniffer counts the rows at the top that start with `#` or have another number of cells.
pub fn count_titles(rows: &[Row], sniffed: usize) -> usize {
    let widest = rows.iter().map(filled).max().unwrap_or(0);
    // It also counts a header such as `#,name`, and good rows above a bad one. Those must stay.
    let Some(next) = rows.get(sniffed) else { return 0 };
    let is_title = |row: &&Row| match (is_labels(next), row[0].starts_with('#')) {
        (true, is_comment) => is_comment || filled(row) != filled(next),
        (false, is_comment) => filled(row) < 2 || (is_comment && filled(row) != widest),
    };
    let sniffed = rows[..sniffed].iter().take_while(is_title).count();
    // A spreadsheet pads a title with empty cells, so that it has the table's width.
    let is_sparse = |row: &&Row| 2 * filled(row) <= widest;
    let padded = sniffed + rows[sniffed..].iter().take_while(is_sparse).count();
    // pandas has no name for its index, so `,name` over text is a header.
    let is_index = matches!(&rows[sniffed..padded], [row] if row.len() == 2 && row[0].is_empty())
        && rows[padded..].iter().all(is_labels);
    if rows.get(padded).is_some_and(is_labels) && !is_index { padded } else { sniffed }
}
