//! Prints a result in each format, batch by batch.

use std::collections::HashSet;
use std::io::{self, IsTerminal};
use std::sync::Arc;

use anyhow::Context;
use arrow::array::{Array, ArrayRef, LargeStringArray, RecordBatch};
use arrow::datatypes::Schema;
use arrow::error::ArrowError;

use super::cells;
use super::table::Table;
use super::terminal::print;

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(super) enum Format {
    /// Aligned columns; a terminal gets only the start of a large result
    Table,
    /// A header, then a line for each row
    Csv,
    /// An array of objects, one a line
    Json,
}

/// Prints one result.
pub(super) enum Printer {
    /// A statement such as `SET` has no columns to show.
    Silent,
    Table(Table),
    Csv {
        begun: bool,
    },
    Json {
        keys: Vec<String>,
        begun: bool,
    },
}

impl Printer {
    pub(super) fn new(format: Format, schema: &Schema) -> Self {
        match format {
            _ if schema.fields().is_empty() => Self::Silent,
            Format::Table => Self::Table(Table::new(schema, io::stdout().is_terminal())),
            Format::Csv => Self::Csv { begun: false },
            Format::Json => Self::Json { keys: distinct_names(schema), begun: false },
        }
    }

    pub(super) fn write(&mut self, batch: &RecordBatch) -> anyhow::Result<()> {
        match self {
            Self::Silent => Ok(()),
            Self::Table(table) => table.write(batch),
            Self::Csv { begun } => {
                let with_header = !std::mem::replace(begun, true);
                print(&csv(batch, with_header).context("cannot write the result as CSV")?)
            }
            Self::Json { keys, begun } => {
                let rows = json_lines(batch, keys).context("cannot write the result as JSON")?;
                let mut text = String::with_capacity(rows.len() + batch.num_rows() + 1);
                for row in rows.lines() {
                    text.push_str(if std::mem::replace(begun, true) { ",\n" } else { "[\n" });
                    text.push_str(row);
                }
                print(&text)
            }
        }
    }

    pub(super) fn finish(self) -> anyhow::Result<()> {
        match self {
            Self::Silent | Self::Csv { .. } => Ok(()),
            Self::Table(table) => table.finish(),
            Self::Json { begun, .. } => print(if begun { "\n]\n" } else { "[]\n" }),
        }
    }
}

fn csv(batch: &RecordBatch, with_header: bool) -> anyhow::Result<String> {
    let names = batch.schema_ref().fields().iter().map(|field| field.name());
    let columns = batch.columns().iter().map(flatten).collect::<Result<Vec<_>, _>>()?;
    let mut text = Vec::new();
    arrow::csv::WriterBuilder::new()
        .with_header(with_header)
        .build(&mut text)
        .write(&RecordBatch::try_from_iter(names.zip(columns))?)?;
    Ok(String::from_utf8(text)?)
}

/// CSV has no lists or structs, so they go as their text.
fn flatten(column: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    if !column.data_type().is_nested() {
        return Ok(column.clone());
    }
    let formatter = cells::formatter(column)?;
    let texts = (0..column.len())
        .map(|row| column.is_valid(row).then(|| formatter.value(row).try_to_string()).transpose());
    Ok(Arc::new(texts.collect::<Result<LargeStringArray, _>>()?))
}

fn json_lines(batch: &RecordBatch, keys: &[String]) -> anyhow::Result<String> {
    let named = RecordBatch::try_from_iter(keys.iter().zip(batch.columns().iter().cloned()))?;
    Ok(String::from_utf8(ebbtide_proto::json::lines(&named)?)?)
}

/// `select a.x, b.x` names two columns `x`, and a JSON reader would keep only one of them.
fn distinct_names(schema: &Schema) -> Vec<String> {
    let mut taken = HashSet::new();
    let distinct = |name: &String| {
        let (mut candidate, mut suffix) = (name.clone(), 0);
        while !taken.insert(candidate.clone()) {
            suffix += 1;
            candidate = format!("{name}:{suffix}");
        }
        candidate
    };
    schema.fields().iter().map(|field| field.name()).map(distinct).collect()
}
