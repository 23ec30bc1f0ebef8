//! Arrow's IPC formats: a file, which is divided by batch, and a stream, which is read whole.

use std::io::{self, BufReader, Read, Seek};
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow::ipc::reader::{FileReader, StreamReader};
use datafusion::common::Result;

use super::{Format, Rows, Survey, decompressed};
use crate::numbers::width;
use crate::table::File;
use crate::table::drift::conform;
use crate::table::sequential::Sequential;
use crate::wire::split::Group;
use crate::wire::{Reading, Span, reading};

const FILE_MAGIC: &[u8] = b"ARROW1";
const GROUP_BYTES: u64 = 4 << 20;

enum Reader {
    File(Box<FileReader<Sequential>>),
    Whole(Box<dyn RecordBatchReader + Send>),
}

impl Reader {
    /// Both formats go by `.arrow`, so the first bytes decide.
    fn open(file: &Arc<File>, reading: &Reading) -> Result<Self, ArrowError> {
        let mut bytes = decompressed(Sequential::whole(file.clone()), reading)?;
        let mut magic = Vec::new();
        bytes.by_ref().take(FILE_MAGIC.len() as u64).read_to_end(&mut magic)?;
        let is_file = magic == FILE_MAGIC;
        let mut bytes = BufReader::new(io::Cursor::new(magic).chain(bytes));
        Ok(if !is_file {
            Self::Whole(Box::new(StreamReader::try_new(bytes, None)?))
        } else if reading.compression.is_empty() {
            Self::File(FileReader::try_new(Sequential::whole(file.clone()), None)?.into())
        } else {
            // Its index is at its end, and points back.
            let mut copy = tempfile::tempfile()?;
            io::copy(&mut bytes, &mut copy)?;
            copy.rewind()?;
            Self::Whole(Box::new(FileReader::try_new(copy, None)?))
        })
    }
}

pub fn survey(file: Arc<File>, mut reading: Reading) -> Result<Survey> {
    let reader =
        Reader::open(&file, &reading).map_err(|it| file.version.blame(Format::Arrow, it))?;
    let (schema, batches) = match reader {
        Reader::File(reader) => (reader.schema(), Some(reader.num_batches() as u64)),
        Reader::Whole(reader) => (reader.schema(), None),
    };
    let row_bytes = schema.fields().iter().map(|it| width(it.data_type(), Some(0.0))).sum::<f64>();
    let size = file.version.size;
    let count = batches.map_or(1, |batches| batches.min(size.div_ceil(GROUP_BYTES)));
    let group = |index: u64| {
        let span = batches.map(|batches| Span {
            start: batches * index / count,
            end: batches * (index + 1) / count,
            rows_before: (index == 0).then_some(0),
            lines_before: None,
        });
        let rows = ((size / count) as f64 / row_bytes.max(1.0)).ceil() as u64;
        Group { index: index as u32, rows, bytes: size / count, span }
    };
    reading.format = Some(reading::Format::Arrow(reading::Arrow {}));
    Ok(Survey { schema, reading, groups: (0..count).map(group).collect() })
}

pub fn read(
    file: Arc<File>,
    reading: &Reading,
    span: Option<Span>,
    schema: SchemaRef,
) -> Result<Rows> {
    type Batches = Box<dyn Iterator<Item = Result<RecordBatch, ArrowError>> + Send>;
    let open = || -> Result<Batches, ArrowError> {
        Ok(match (Reader::open(&file, reading)?, span) {
            (Reader::File(mut reader), Some(Span { start, end, .. })) => {
                reader.set_index(start as usize)?;
                Box::new(reader.take((end - start) as usize))
            }
            (Reader::File(reader), None) => Box::new(reader),
            (Reader::Whole(reader), _) => Box::new(reader),
        })
    };
    let batches = open().map_err(|error| file.version.blame(Format::Arrow, error))?;
    Ok(Box::new(batches.map(move |batch| {
        let batch = batch.map_err(|error| file.version.blame(Format::Arrow, error))?;
        conform(&batch, &schema, &file.version)
    })))
}
