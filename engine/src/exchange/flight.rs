//! Turns batches into Flight messages of a bounded size.

use arrow::array::RecordBatch;
use arrow::datatypes::Schema;
use arrow::error::ArrowError;
use arrow::ipc::writer::{DictionaryTracker, IpcDataGenerator, IpcWriteContext, IpcWriteOptions};
use arrow_flight::FlightData;

use crate::batch::compact;

/// Clients take 4 MiB in a message unless told otherwise.
const MESSAGE_BYTES: usize = 2 << 20;

/// Encodes one stream: its schema, then its batches.
pub struct Encoder {
    dictionaries: DictionaryTracker,
    context: IpcWriteContext,
    options: IpcWriteOptions,
}

impl Encoder {
    /// Also returns the stream's first message.
    pub fn new(schema: &Schema) -> (Self, FlightData) {
        let (mut dictionaries, options) =
            (DictionaryTracker::new(false), IpcWriteOptions::default());
        let first = IpcDataGenerator {}.schema_to_bytes_with_dictionary_tracker(
            schema,
            &mut dictionaries,
            &options,
        );
        (Self { dictionaries, context: IpcWriteContext::default(), options }, first.into())
    }

    /// Appends a batch's messages. One that comes out too large is cut up, down to single rows.
    pub fn encode(
        &mut self,
        batch: &RecordBatch,
        messages: &mut Vec<FlightData>,
    ) -> Result<(), ArrowError> {
        let (dictionaries, encoded) = IpcDataGenerator {}.encode(
            batch,
            &mut self.dictionaries,
            &self.options,
            &mut self.context,
        )?;
        messages.extend(dictionaries.into_iter().map(FlightData::from));
        let (bytes, rows) = (encoded.arrow_data.len(), batch.num_rows());
        if bytes <= MESSAGE_BYTES * 3 / 2 || rows <= 1 {
            messages.push(encoded.into());
            return Ok(());
        }
        let step = (rows / bytes.div_ceil(MESSAGE_BYTES)).max(1);
        let mut firsts = (0..rows).step_by(step);
        firsts.try_for_each(|first| {
            self.encode(&compact(batch.slice(first, step.min(rows - first)))?, messages)
        })
    }
}
