//! Maps a page's rows to its values, of which a null has none.

use std::hint::select_unpredictable;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use bytes::Bytes;
use parquet::errors::Result;

use super::hybrid::Hybrid;
use super::plain::Wanted;

/// Which rows of a page have a value.
pub struct Presence {
    bits: BooleanBuffer,
    /// For each byte of `bits`, which reach past the last row, how many values come before.
    before: Vec<u32>,
}

impl Presence {
    /// `None` if no row is null.
    pub fn read(levels: Bytes, rows: usize) -> Result<Option<Self>> {
        let Some(bits) = Hybrid::new(levels, 1)?.bits(rows)? else { return Ok(None) };
        let mut total = 0;
        let counts = bits.values().iter().map(|byte| {
            total += byte.count_ones();
            total - byte.count_ones()
        });
        Ok(Some(Self { before: counts.collect(), bits }))
    }

    /// The values of the wanted rows, listed in `list` unless they are a run. Notes in `valid` which
    /// rows have one.
    pub fn values<'a>(
        &self,
        rows: Wanted,
        valid: &mut BooleanBufferBuilder,
        list: &'a mut Vec<u32>,
    ) -> Wanted<'a> {
        match rows {
            Wanted::Run(first, end) => {
                valid.append_packed_range(first..end, self.bits.values());
                Wanted::Run(self.find(first).0 as usize, self.find(end).0 as usize)
            }
            Wanted::Some(at, offset) => {
                list.resize(at.len() + 1, 0);
                let mut count = 0;
                // Nulls fall at random, so this takes no branch on them.
                valid.append_buffer(&BooleanBuffer::collect_bool(at.len(), |index| {
                    let (value, is_present) =
                        self.find((at[index] as usize).wrapping_add_signed(offset));
                    list[count] = value;
                    count += usize::from(is_present);
                    is_present
                }));
                Wanted::Some(&list[..count], 0)
            }
        }
    }

    /// How many values come before a row, and whether it has one.
    #[inline]
    fn find(&self, row: usize) -> (u32, bool) {
        let (byte, bit) = (self.bits.values()[row / 8], 1 << (row % 8));
        (self.before[row / 8] + (byte & (bit - 1)).count_ones(), byte & bit != 0)
    }
}

/// Gives each valid row the next of `values`, and the others `null`. `valid` has no offset.
pub fn spread(mut values: Vec<u32>, valid: &BooleanBuffer, null: u32) -> Vec<u32> {
    let (mut rows, mut next) = (vec![0; valid.len().next_multiple_of(8)], 0);
    values.extend([null; 8]);
    for (rows, &byte) in rows.as_chunks_mut::<8>().0.iter_mut().zip(valid.values()) {
        let (ahead, mut used) = (&values[next..next + 8], 0);
        *rows = std::array::from_fn(|bit| {
            let is_valid = byte >> bit & 1 == 1;
            let value = select_unpredictable(is_valid, ahead[used % 8], null);
            used += usize::from(is_valid);
            value
        });
        next += used;
    }
    rows.truncate(valid.len());
    rows
}
