//! Maps a page's rows to its values, of which a null has none.

use bytes::Bytes;
use parquet::errors::Result;

use super::hybrid::Hybrid;
use super::plain::Wanted;

/// `None` if no row is null.
pub fn count_values(levels: Bytes, rows: usize) -> Result<Option<Vec<u32>>> {
    let mut levels = Hybrid::new(levels, 1)?;
    if levels.repeats(1, rows)? {
        return Ok(None);
    }
    let mut before = vec![0];
    levels.read(0, rows, &mut before)?;
    let mut total = 0;
    for level in &mut before {
        total += *level & 1;
        *level = total;
    }
    Ok((total as usize != rows).then_some(before))
}

/// The values of the wanted rows that have one. Notes in `valid` which rows those are.
pub fn skip_nulls(rows: Wanted, before: &[u32], valid: &mut Vec<bool>) -> Vec<u32> {
    fn present(
        rows: impl ExactSizeIterator<Item = usize>,
        before: &[u32],
        valid: &mut Vec<bool>,
    ) -> Vec<u32> {
        // Nulls fall at random, so this takes no branch on them.
        let (mut values, mut count) = (vec![0; rows.len() + 1], 0);
        valid.extend(rows.map(|row| {
            let is_present = before[row + 1] > before[row];
            values[count] = before[row];
            count += usize::from(is_present);
            is_present
        }));
        values.truncate(count);
        values
    }
    match rows {
        Wanted::Run(first, end) => present(first..end, before, valid),
        Wanted::Some(at, offset) => {
            present(at.iter().map(|&at| (at as usize).wrapping_add_signed(offset)), before, valid)
        }
    }
}

/// For each row, how many valid rows come before it.
pub fn values_before(valid: &[bool]) -> impl ExactSizeIterator<Item = u32> {
    let mut count = 0;
    valid.iter().map(move |&valid| {
        count += u32::from(valid);
        count - u32::from(valid)
    })
}
