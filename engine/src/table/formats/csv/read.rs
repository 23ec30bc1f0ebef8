//! Decodes rows of CSV. A cell that does not fit its column is an error that says where it is.

use std::io::Read;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, StringViewBuilder, new_null_array};
use arrow::compute::cast;
use arrow::datatypes::{Field, SchemaRef};
use datafusion::common::{DataFusionError, Result};
use ebbtide_proto::query_error::Kind;

use super::cells::{Misfit, respell};
use super::records::Records;
use crate::batch::{BATCH_ROWS, with_schema};
use crate::error::refuse;
use crate::table::drift::DECLARE;
use crate::table::formats::Rows;
use crate::table::formats::text::{self, BATCH_BYTES};
use crate::table::{File, Format};
use crate::wire::{Csv, Reading, Span};

/// How much of a cell an error quotes.
const QUOTED_CHARS: usize = 80;

struct Reader {
    file: Arc<File>,
    csv: Csv,
    schema: SchemaRef,
    /// For each column of the schema, which cell of a row it is.
    cells: Vec<Option<usize>>,
    records: Records<Box<dyn Read + Send>>,
}

pub fn read(
    file: Arc<File>,
    reading: &Reading,
    csv: &Csv,
    span: Option<Span>,
    schema: SchemaRef,
) -> Result<Rows> {
    let records = Records::new(text::open(&file, Format::Csv, reading, span)?, csv, span);
    let cell = |name| csv.columns.iter().position(|it| it == name);
    let cells = schema.fields().iter().map(|field| cell(field.name())).collect();
    let mut reader = Reader { file, csv: csv.clone(), schema, cells, records };
    Ok(Box::new(std::iter::from_fn(move || reader.next_batch().transpose())))
}

impl Reader {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let mut texts: Vec<_> = self.cells.iter().map(|_| StringViewBuilder::new()).collect();
        let (mut lines, last_byte) = (Vec::new(), self.records.end().0 + BATCH_BYTES);
        while lines.len() < BATCH_ROWS && self.records.end().0 < last_byte {
            match self.records.next_row() {
                Ok(true) => lines.push(self.records.line()),
                Ok(false) => break,
                Err(problem) => return Err(self.records.explain(problem, &self.file.version)),
            }
            for ((field, cell), text) in
                self.schema.fields().iter().zip(&self.cells).zip(&mut texts)
            {
                cell.map_or(Ok(()), |cell| self.append(field, self.records.cell(cell), text))?;
            }
        }
        if lines.is_empty() {
            return Ok(None);
        }
        let columns = self.schema.fields().iter().zip(texts);
        let columns = columns.map(|(field, text)| self.typed(field, text, &lines));
        Ok(Some(with_schema(&self.schema, columns.collect::<Result<_>>()?, lines.len())?))
    }

    fn append(&self, field: &Field, cell: &[u8], text: &mut StringViewBuilder) -> Result<()> {
        let Ok(mut cell) = std::str::from_utf8(cell) else {
            let place = self.records.place(self.records.line());
            let cause =
                format!("{place} is not UTF-8, as the lines before are; set the option encoding");
            return Err(self.file.version.corrupt(Format::Csv, cause));
        };
        let (kind, spelling) = (field.data_type(), &self.csv.spelling);
        if self.csv.padded || !kind.is_string() {
            cell = cell.trim();
        }
        if cell.is_empty() || spelling.null.as_deref() == Some(cell) {
            text.append_null();
        } else if kind.is_string() {
            text.append_value(cell);
        } else {
            let misfit = |misfit| self.explain(misfit, field, cell, self.records.line());
            text.append_option(respell(cell, kind, spelling).map_err(misfit)?);
        }
        Ok(())
    }

    fn typed(&self, field: &Field, mut text: StringViewBuilder, lines: &[u64]) -> Result<ArrayRef> {
        let text = text.finish();
        if text.is_empty() {
            return Ok(new_null_array(field.data_type(), lines.len()));
        }
        // This cast gives a null for what it cannot read, which tells the row.
        let typed = cast(&text, field.data_type())?;
        let mut rows = (0..text.len()).take_while(|_| typed.null_count() > text.null_count());
        match rows.find(|&row| typed.is_null(row) && text.is_valid(row)) {
            Some(row) => Err(self.explain(Misfit::Type, field, text.value(row), lines[row])),
            None => Ok(typed),
        }
    }

    fn explain(&self, misfit: Misfit, field: &Field, cell: &str, line: u64) -> DataFusionError {
        let cause = match misfit {
            Misfit::Type => format!("does not fit the type {}; {DECLARE}", field.data_type()),
            Misfit::Ambiguous(option) => format!(
                "is ambiguous, and no other value settles it; use CREATE EXTERNAL TABLE with \
                OPTIONS ('{option}' 'true'), or 'false'"
            ),
        };
        let (file, place, name) = (&self.file.version, self.records.place(line), field.name());
        let cell: String = cell.chars().take(QUOTED_CHARS).collect();
        refuse(Kind::BadData, format!("{file}, {place}, column {name}: {cell:?} {cause}"))
    }
}
