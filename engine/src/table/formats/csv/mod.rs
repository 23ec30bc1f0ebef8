//! CSV as people save it.

mod cells;
mod dates;
mod dialect;
mod header;
mod numbers;
mod read;
mod records;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::common::Result;
use ebbtide_proto::query_error::Kind;
use itertools::Itertools;

use super::text::{Cutter, Sample};
use super::{Question, Survey};
use crate::error::refuse;
use crate::table::File;
use crate::wire::{Csv, Reading, Spelling, reading};
use cells::Guess;
pub use read::read;
use records::{Problem, Records};

const SOME_HEADERS: &str = "only some seem to start with a header; use CREATE EXTERNAL TABLE with \
    OPTIONS ('has_header' 'true'), or 'false'";

pub fn survey(file: Arc<File>, mut reading: Reading, question: &Question) -> Result<Survey> {
    let sample = Sample::take(&file, &mut reading, question)?;
    let mut csv = dialect::sniff(&sample.text, &question.options).map_err(|cause| {
        refuse(Kind::BadData, format!("{} is ambiguous: {cause}", file.version))
    })?;
    let mut guesses = vec![Guess::default(); csv.columns.len()];
    let (mut records, mut cutter) =
        (Records::new(&sample.text[..], &csv, None), Cutter::new(&sample));
    let mut rows_are_lines = !question.options.newlines_in_values;
    loop {
        match records.next_row() {
            Ok(true) => {}
            Ok(false) => break,
            Err(Problem::OpenQuote) if !sample.is_whole => {
                rows_are_lines = false;
                break;
            }
            Err(problem) => return Err(records.explain(problem, &file.version)),
        }
        for (guess, cell) in guesses.iter_mut().zip(records.cells()) {
            guess.see(cell, &csv.spelling);
        }
        rows_are_lines &= !records.spans_lines();
        let (end, lines) = records.end();
        cutter.row(end, lines);
    }
    // A spreadsheet saves its empty columns too.
    while guesses.last().is_some_and(Guess::is_blank)
        && csv.columns.last().is_some_and(String::is_empty)
    {
        (_, _) = (guesses.pop(), csv.columns.pop());
    }
    csv.columns = distinct_names(&csv.columns);
    let shown = guesses.iter().map(Guess::spelling).collect_vec();
    agree(&mut csv.spelling, &shown);
    let types = guesses.iter().map(Guess::data_type);
    let fields = csv.columns.iter().zip(types).map(|(name, kind)| Field::new(name, kind, true));
    let schema = Arc::new(Schema::new(fields.collect_vec()));
    reading.format = Some(reading::Format::Csv(csv));
    Ok(Survey { schema, reading, groups: cutter.finish(rows_are_lines) })
}

fn distinct_names(header: &[String]) -> Vec<String> {
    let mut names = Vec::new();
    for (name, number) in header.iter().zip(1..) {
        let mut name = if name.is_empty() { format!("column_{number}") } else { name.clone() };
        while names.contains(&name) {
            name = format!("{name}_{number}");
        }
        names.push(name);
    }
    names
}

/// Settles what `spelling` leaves open, where all of `others` that show it agree.
fn agree(spelling: &mut Spelling, others: &[Spelling]) {
    let agreed = |part: fn(&Spelling) -> Option<bool>| {
        part(spelling).or_else(|| others.iter().filter_map(part).all_equal_value().ok())
    };
    let agreed = (agreed(|it| it.day_first), agreed(|it| it.decimal_comma));
    (spelling.day_first, spelling.decimal_comma) = agreed;
}

fn csv_of(reading: &mut Reading) -> Option<&mut Csv> {
    match &mut reading.format {
        Some(reading::Format::Csv(csv)) => Some(csv),
        _ => None,
    }
}

/// Lets one file of a table settle how the others spell: 13/02/2024 does so for 01/02/2024.
pub fn share_spelling<'a>(readings: impl Iterator<Item = &'a mut Reading>) {
    let files = readings.filter_map(csv_of).collect_vec();
    let shown = files.iter().map(|csv| csv.spelling.clone()).unique().collect_vec();
    files.into_iter().for_each(|csv| agree(&mut csv.spelling, &shown));
}

/// Gives columns whose headers differ only in case the name that the first file has for them.
pub fn share_names<'a>(
    readings: impl Iterator<Item = &'a mut Reading>,
) -> Result<(), &'static str> {
    let files = readings.filter_map(csv_of).filter(|csv| !csv.columns.is_empty()).collect_vec();
    if !files.iter().map(|csv| csv.has_header).all_equal() {
        return Err(SOME_HEADERS);
    }
    let mut names = HashMap::new();
    for csv in files {
        for index in 0..csv.columns.len() {
            let own = &csv.columns[index];
            let first = names.entry(own.to_lowercase()).or_insert_with(|| own.clone());
            if !csv.columns.contains(first) {
                csv.columns[index] = first.clone();
            }
        }
    }
    Ok(())
}

/// Gives a file's columns their declared names: by its header if that has them, else in order.
pub fn name_columns(reading: &mut Reading, declared: &[&String]) -> Result<(), String> {
    let Some(csv) = csv_of(reading).filter(|csv| !csv.columns.is_empty()) else { return Ok(()) };
    let find = |name: &String| declared.iter().find(|it| it.to_lowercase() == name.to_lowercase());
    let (have, want) = (csv.columns.len(), declared.len());
    // Going in order would put such a column's values under another's name.
    let is_moved = |(at, name)| find(name).is_some_and(|found| declared.get(at) != Some(found));
    let has_all = csv.columns.iter().filter_map(find).count() == have.min(want);
    if csv.has_header && (has_all || csv.columns.iter().enumerate().any(is_moved)) {
        for column in csv.columns.iter_mut().filter(|it| !declared.contains(&&**it)) {
            *column = find(column).map_or_else(String::new, |it| it.to_string());
        }
    } else if have == want || (have < want && !csv.has_header) {
        csv.columns = declared.iter().map(|it| it.to_string()).collect();
    } else {
        return Err(format!("it has {have} columns, and the table declares {want} by other names"));
    }
    Ok(())
}
