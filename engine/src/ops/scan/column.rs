//! Reads one column of a row group, front to back, by the fastest means that suits it.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int64Array, UInt32Array, new_null_array};
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType, Field};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::errors::{ParquetError, Result};

use super::ROW_INDEX;
use super::chunks::Chunks;
use super::constants::Constants;
use super::flat::FlatReader;
use crate::batch::BATCH_ROWS;
use crate::table::{FileVersion, drift, leaves};

/// Decoded rows of a column.
#[derive(Clone)]
pub enum Values {
    Plain(ArrayRef),
    /// The chunk's dictionary, and each row's entry in it.
    Coded(ArrayRef, UInt32Array),
}

impl Values {
    pub fn array(&self) -> Result<ArrayRef> {
        match self {
            Self::Plain(array) => Ok(array.clone()),
            Self::Coded(dictionary, codes) => Ok(take(dictionary, codes, None)?),
        }
    }

    pub fn narrow(&self, keep: &UInt32Array) -> Result<Self> {
        Ok(match self {
            Self::Plain(array) => Self::Plain(take(array, keep, None)?),
            Self::Coded(dictionary, codes) => Self::Coded(dictionary.clone(), gather(codes, keep)),
        })
    }
}

pub fn gather(values: &UInt32Array, at: &UInt32Array) -> UInt32Array {
    let values = &values.values()[..];
    at.values().iter().map(|&at| values[at as usize]).collect::<Vec<_>>().into()
}

pub enum ColumnReader {
    Flat(Box<FlatReader>),
    /// The parquet crate's reader, for nested types and the rarer encodings.
    General(Box<GeneralReader>),
    /// The file does not have the column.
    Missing(DataType),
    /// The value of every row, once.
    Constant(ArrayRef),
    /// Counts from this, the place in the file of the group's first row.
    RowIndex(i64),
}

impl ColumnReader {
    pub fn new(
        file: &FileVersion,
        chunks: &Chunks,
        footer: &ArrowReaderMetadata,
        group: usize,
        field: &Field,
        constants: &Constants,
    ) -> Result<Self> {
        if let Some(value) = constants.get(field) {
            return Ok(Self::Constant(value.clone()));
        } else if field.name() == ROW_INDEX {
            let earlier = &footer.metadata().row_groups()[..group];
            return Ok(Self::RowIndex(earlier.iter().map(|it| it.num_rows()).sum()));
        }
        let Ok(stored) = footer.schema().field_with_name(field.name()) else {
            return Ok(Self::Missing(field.data_type().clone()));
        };
        let (leaves, metadata) = (leaves(footer, field), footer.metadata().row_group(group));
        if let [leaf] = leaves[..]
            && let Some(reader) =
                FlatReader::new(chunks, metadata, leaf, stored.data_type(), field.data_type())?
        {
            return Ok(Self::Flat(Box::new(reader)));
        }
        let batches =
            ParquetRecordBatchReaderBuilder::new_with_metadata(chunks.clone(), footer.clone())
                .with_projection(ProjectionMask::leaves(footer.parquet_schema(), leaves))
                .with_row_groups(vec![group])
                .with_batch_size(BATCH_ROWS)
                .build()?;
        let current = new_null_array(&DataType::Null, 0);
        Ok(Self::General(Box::new(GeneralReader {
            batches,
            field: Arc::new(field.clone()),
            file: file.clone(),
            current,
            first: 0,
        })))
    }

    /// The rows of `window`, or those of them that `selection` lists, counted from its start.
    pub fn read(
        &mut self,
        window: Range<usize>,
        selection: Option<&UInt32Array>,
    ) -> Result<Values> {
        let count = selection.map_or(window.len(), Array::len);
        match self {
            Self::Flat(reader) => reader.read(window, selection.map(|rows| &rows.values()[..])),
            Self::General(reader) => reader.read(window, selection).map(Values::Plain),
            Self::Missing(data_type) => Ok(Values::Plain(new_null_array(data_type, count))),
            Self::Constant(value) => Ok(Values::Coded(value.clone(), vec![0; count].into())),
            Self::RowIndex(first) => {
                let all = Int64Array::from_iter_values(window.map(|row| *first + row as i64));
                let all = Values::Plain(Arc::new(all));
                selection.map_or(Ok(all.clone()), |rows| all.narrow(rows))
            }
        }
    }
}

pub struct GeneralReader {
    batches: ParquetRecordBatchReader,
    field: Arc<Field>,
    file: FileVersion,
    current: ArrayRef,
    /// The row at which `current` starts.
    first: usize,
}

impl GeneralReader {
    fn read(&mut self, window: Range<usize>, selection: Option<&UInt32Array>) -> Result<ArrayRef> {
        let (mut parts, mut row) = (Vec::new(), window.start);
        while row < window.end {
            while row >= self.first + self.current.len() {
                self.first += self.current.len();
                let batch = self
                    .batches
                    .next()
                    .ok_or_else(|| ParquetError::EOF("a column ends early".into()))?;
                self.current = batch?.column(0).clone();
            }
            let end = window.end.min(self.first + self.current.len());
            parts.push(self.current.slice(row - self.first, end - row));
            row = end;
        }
        let mut array = concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
        if let Some(selection) = selection {
            array = take(&array, selection, None)?;
        }
        drift::cast(&array, &self.field, &self.file).map_err(|it| ParquetError::External(it.into()))
    }
}
