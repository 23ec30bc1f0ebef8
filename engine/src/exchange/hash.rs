//! A hash of keys that is the same on every CPU, because spot fleets mix them.
//!
//! Values that SQL calls equal hash alike: both zeros, all NaNs, and a value in or out of a
//! dictionary. Changing this function changes where rows go, so it needs a new version.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, GenericByteViewArray};
use arrow::compute::cast;
use arrow::datatypes::{ArrowNativeType, ByteViewType, DataType, Float64Type};
use arrow::error::ArrowError;

use crate::numbers::{integers, values};

const SEED: u64 = 0x243F_6A88_85A3_08D3;
const MULTIPLIER: u64 = 0x9E37_79B9_7F4A_7C15;
const NULL: u64 = 0x1319_8A2E_0370_7344;

#[inline]
fn fold(hash: u64, word: u64) -> u64 {
    let product = u128::from(hash ^ word) * u128::from(MULTIPLIER);
    (product >> 64) as u64 ^ product as u64
}

/// Spreads a word over all 64 bits.
#[inline]
pub fn mix(word: u64) -> u64 {
    fold(fold(SEED, word), SEED)
}

/// One hash for each row of `keys`.
pub fn hash_rows(keys: &[ArrayRef], rows: usize) -> Result<Vec<u64>, ArrowError> {
    let mut hashes = vec![SEED; rows];
    for key in keys {
        hash_into(key, &mut hashes)?;
    }
    hashes.iter_mut().for_each(|hash| *hash = fold(*hash, SEED));
    Ok(hashes)
}

fn hash_into(key: &ArrayRef, hashes: &mut [u64]) -> Result<(), ArrowError> {
    use DataType::*;
    match key.data_type() {
        Dictionary(_, values) => return hash_into(&cast(key, values)?, hashes),
        RunEndEncoded(_, values) => return hash_into(&cast(key, values.data_type())?, hashes),
        _ => {}
    }
    let nulls = key.logical_nulls().filter(|nulls| nulls.null_count() > 0);
    let before = nulls.as_ref().map(|_| hashes.to_vec());
    match key.data_type() {
        Float16 | Float32 | Float64 => {
            let canonical =
                |value: &f64| if value.is_nan() { NULL } else { (value + 0.0).to_bits() };
            let floats = cast(key, &Float64)?;
            fold_all(hashes, floats.as_primitive::<Float64Type>().values().iter().map(canonical));
        }
        Boolean => fold_all(hashes, key.as_boolean().values().iter().map(u64::from)),
        Utf8View => hash_views(key.as_string_view(), hashes),
        BinaryView => hash_views(key.as_binary_view(), hashes),
        Utf8 | LargeUtf8 | Binary | LargeBinary => hash_into(&cast(key, &BinaryView)?, hashes)?,
        FixedSizeBinary(_) => hash_into(&cast(key, &Binary)?, hashes)?,
        Decimal128(..) => {
            let words = values::<i128>(key);
            fold_all(hashes, words.iter().map(|&value| fold(value as u64, (value >> 64) as u64)));
        }
        Struct(_) => key.as_struct().columns().iter().try_for_each(|it| hash_into(it, hashes))?,
        List(item) | LargeList(item) | FixedSizeList(item, _) => {
            let lists = cast(key, &LargeList(item.clone()))?;
            hash_lists(lists.as_list::<i64>().values(), lists.as_list::<i64>().offsets(), hashes)?;
        }
        Map(..) => {
            let entries: ArrayRef = Arc::new(key.as_map().entries().clone());
            hash_lists(&entries, key.as_map().offsets(), hashes)?;
        }
        other => match (integers(key), other.primitive_width()) {
            (Some(words), _) => fold_all(hashes, words.iter().map(|&word| word as u64)),
            (None, Some(width)) => {
                let data = key.to_data();
                let values = data.buffers()[0][data.offset() * width..].chunks_exact(width);
                let word = |hash, four: &[u8; 4]| fold(hash, u32::from_le_bytes(*four).into());
                fold_all(hashes, values.map(|value| value.as_chunks().0.iter().fold(SEED, word)));
            }
            // Keys of any other type all hash alike, which is slow but right.
            (None, None) => {}
        },
    }
    if let (Some(nulls), Some(before)) = (nulls, before) {
        for row in (!nulls.inner()).set_indices() {
            hashes[row] = fold(before[row], NULL);
        }
    }
    Ok(())
}

fn fold_all(hashes: &mut [u64], words: impl Iterator<Item = u64>) {
    hashes.iter_mut().zip(words).for_each(|(hash, word)| *hash = fold(*hash, word));
}

fn hash_lists<T: ArrowNativeType>(
    items: &ArrayRef,
    offsets: &[T],
    hashes: &mut [u64],
) -> Result<(), ArrowError> {
    let (first, end) = (offsets[0].as_usize(), offsets[hashes.len()].as_usize());
    let items = hash_rows(&[items.slice(first, end - first)], end - first)?;
    let list = |ends: &[T]| &items[ends[0].as_usize() - first..ends[1].as_usize() - first];
    fold_all(hashes, offsets.windows(2).map(|ends| list(ends).iter().copied().fold(SEED, fold)));
    Ok(())
}

fn hash_views<T: ByteViewType>(array: &GenericByteViewArray<T>, hashes: &mut [u64]) {
    for (row, (hash, &view)) in hashes.iter_mut().zip(array.views()).enumerate() {
        // A short value is its view, padded with zeros.
        *hash = if view as u32 <= 12 {
            fold(fold(*hash, view as u64), (view >> 64) as u64)
        } else if array.is_valid(row) {
            let bytes: &[u8] = array.value(row).as_ref();
            let word =
                |at: usize| bytes[at..].first_chunk().map_or(0, |it| u64::from_le_bytes(*it));
            // The first and the last 16 bytes may overlap, so most keys take no loop at all.
            let (length, mut hash) = (bytes.len(), *hash ^ bytes.len() as u64);
            let mut at = 16;
            while at + 16 < length {
                hash = fold(fold(hash, word(at)), word(at + 8));
                at += 16;
            }
            let head = fold(fold(hash, word(0)), word(8.min(length - 8)));
            fold(head, fold(fold(NULL, word(length.saturating_sub(16))), word(length - 8)))
        } else {
            NULL
        };
    }
}
