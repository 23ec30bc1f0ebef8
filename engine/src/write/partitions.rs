//! Divides a batch among hive's `name=value` folders.

use std::ops::Range;

use arrow::array::RecordBatch;
use arrow::compute::partition;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::table::partitions::NULL;

/// A value stays one folder's name, whatever it holds.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// Each run of rows that agree on `columns`, with its folders: `year=2026/city=Oslo/`.
pub fn runs(batch: &RecordBatch, columns: &[usize]) -> Result<Vec<(String, Range<usize>)>> {
    if columns.is_empty() {
        return Ok(vec![(String::new(), 0..batch.num_rows())]);
    }
    let (keys, options) = (batch.project(columns)?, FormatOptions::new().with_null(NULL));
    let folders = |rows: Range<usize>| {
        let mut folders = String::new();
        for (field, column) in keys.schema_ref().fields().iter().zip(keys.columns()) {
            let value =
                ArrayFormatter::try_new(column, &options)?.value(rows.start).try_to_string()?;
            let [name, value] = [field.name(), &value].map(|it| utf8_percent_encode(it, ESCAPED));
            folders += &format!("{name}={value}/");
        }
        Ok((folders, rows))
    };
    partition(keys.columns())?.ranges().into_iter().map(folders).collect()
}
