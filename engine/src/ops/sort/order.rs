//! Puts keys in order. They are in Arrow's row format, so their bytes compare as they do.
//!
//! Most of those bytes are the same in every key: null flags, the high bytes of numbers, a common
//! start of text. The first few that are not make one integer with the row's number.

use std::ops::{BitOr, Shl, Shr};

use arrow::row::Rows;

/// The most that sorting takes besides the keys.
pub const BYTES_PER_ROW: usize = size_of::<u128>() + size_of::<u32>();
/// How far into a key its telling bytes are looked for.
const REACH: usize = 128;

/// The rows' numbers in the order of their keys. Equal keys stay in the order of their rows.
pub fn of(keys: &Rows) -> Vec<u32> {
    let (telling, is_all) = telling_bytes(keys);
    match telling.len() {
        ..=4 => by_prefix::<u64>(keys, &telling, is_all),
        5..=12 => by_prefix::<u128>(keys, &telling, is_all),
        _ => by_prefix::<u128>(keys, &telling[..12], false),
    }
}

/// The places at which keys differ, and whether there is no other.
///
/// No key is the start of another, so two differ before the shorter one ends.
fn telling_bytes(keys: &Rows) -> (Vec<usize>, bool) {
    let (mut ones, mut zeros, mut longest) = ([0u8; REACH], [0u8; REACH], 0);
    for key in keys.iter().map(|it| it.data()) {
        for ((one, zero), byte) in ones.iter_mut().zip(&mut zeros).zip(key) {
            (*one, *zero) = (*one | byte, *zero | !byte);
        }
        longest = longest.max(key.len());
    }
    ((0..REACH).filter(|&at| ones[at] & zeros[at] != 0).collect(), longest <= REACH)
}

fn by_prefix<Word>(keys: &Rows, telling: &[usize], is_all: bool) -> Vec<u32>
where
    Word: Copy + Ord + From<u32> + Into<u128>,
    Word: BitOr<Output = Word> + Shl<u32, Output = Word> + Shr<u32, Output = Word>,
{
    let word = |(key, row): (&[u8], u32)| {
        let bytes = telling.iter().map(|&at| u32::from(key.get(at).copied().unwrap_or(0)));
        let prefix = bytes.fold(Word::from(0), |prefix, byte| prefix << 8 | byte.into());
        prefix << 32 | row.into()
    };
    let row = |word: &Word| (*word).into() as u32;
    let mut words: Vec<Word> = keys.iter().map(|it| it.data()).zip(0..).map(word).collect();
    words.sort_unstable();
    if !is_all {
        for ties in words.chunk_by_mut(|&a, &b| a >> 32 == b >> 32) {
            ties.sort_unstable_by_key(|word| (keys.row(row(word) as usize), *word));
        }
    }
    words.iter().map(row).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Int64Array, StringArray};
    use arrow::compute::SortOptions;
    use arrow::row::{RowConverter, SortField};

    use super::*;

    #[test]
    fn the_order_is_that_of_a_stable_sort_of_whole_keys() {
        let scrambled = || (0..3000i64).map(|row| row * row * 7919 % 100_003);
        let numbers = |spread: i64| -> ArrayRef {
            let value = |it: i64| (it % 11 > 0).then_some(it % 300 * spread);
            Arc::new(scrambled().map(value).collect::<Int64Array>())
        };
        let texts = |shared: usize| -> ArrayRef {
            let value = |it: i64| Some("x".repeat(shared) + &"é\0a".repeat(it as usize % 40));
            Arc::new(scrambled().map(value).collect::<StringArray>())
        };
        let columns = [numbers(0), numbers(1), numbers(-1 << 40), texts(0), texts(2 * REACH)];
        for (first, second) in itertools::iproduct!(&columns, &columns) {
            for options in [SortOptions::default(), !SortOptions::default()] {
                let pair = [first.clone(), second.clone()];
                let field =
                    |it: &ArrayRef| SortField::new_with_options(it.data_type().clone(), options);
                let converter = RowConverter::new(pair.iter().map(field).collect()).unwrap();
                let keys = converter.convert_columns(&pair).unwrap();
                let mut expected: Vec<u32> = (0..3000).collect();
                expected.sort_by_key(|&row| keys.row(row as usize));
                assert!(of(&keys) == expected, "{:?} {options}", pair.map(|it| it.slice(0, 3)));
            }
        }
    }
}
