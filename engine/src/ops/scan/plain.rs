//! Parquet's PLAIN encoding, which holds values and dictionaries, straight into Arrow arrays.

use std::sync::Arc;

use arrow::array::builder::make_view;
use arrow::array::{ArrayData, ArrayRef, BinaryViewArray, StringViewArray, make_array};
use arrow::buffer::{Buffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType};
use bytes::Bytes;
use parquet::basic::Type as Physical;
use parquet::errors::{ParquetError, Result};
use parquet::schema::types::ColumnDescriptor;

/// Which values of a page are wanted.
#[derive(Clone, Copy)]
pub enum Wanted<'a> {
    Run(usize, usize),
    /// The offset plus each of these, which rise.
    Some(&'a [u32], isize),
}

impl Wanted<'_> {
    fn last(self) -> Option<usize> {
        match self {
            Self::Run(first, end) => (first..end).last(),
            Self::Some(at, offset) => {
                at.last().map(|&at| (at as usize).wrapping_add_signed(offset))
            }
        }
    }

    #[inline]
    fn each(self, mut visit: impl FnMut(usize) -> Result<()>) -> Result<()> {
        match self {
            Self::Run(first, end) => (first..end).try_for_each(visit),
            Self::Some(at, offset) => {
                at.iter().try_for_each(|&at| visit((at as usize).wrapping_add_signed(offset)))
            }
        }
    }
}

/// The values of one page, read forwards only.
pub struct PlainPage {
    bytes: Bytes,
    /// For values of varying length: the next one, and the byte at which it starts.
    next: (usize, usize),
    is_ascii: Option<bool>,
}

impl PlainPage {
    pub fn new(bytes: Bytes) -> Self {
        Self { bytes, next: (0, 0), is_ascii: None }
    }
}

/// Gathers values from any number of pages.
#[derive(Clone)]
pub enum Builder {
    Bits32(Vec<u32>),
    Bits64(Vec<u64>),
    Decimal(Vec<i128>, DecimalForm),
    Views { views: Vec<u128>, buffers: Vec<Buffer>, all_ascii: bool },
}

#[derive(Clone, Copy)]
pub enum DecimalForm {
    Int32,
    Int64,
    BigEndian(usize),
}

impl Builder {
    /// `None` unless the column, whose Arrow type is `stored`, decodes simply into `wanted`.
    pub fn new(column: &ColumnDescriptor, stored: &DataType, wanted: &DataType) -> Option<Self> {
        use DataType::*;
        let decimal = |form| Some(Self::Decimal(Vec::new(), form));
        match (column.physical_type(), stored, wanted) {
            (Physical::BYTE_ARRAY, Utf8 | LargeUtf8 | Utf8View, Utf8View)
            | (Physical::BYTE_ARRAY, Binary | LargeBinary | BinaryView, BinaryView) => {
                Some(Self::Views { views: Vec::new(), buffers: Vec::new(), all_ascii: true })
            }
            _ if stored != wanted => None,
            (Physical::INT32, Int32 | UInt32 | Date32, _) | (Physical::FLOAT, Float32, _) => {
                Some(Self::Bits32(Vec::new()))
            }
            (Physical::INT64, Int64 | UInt64 | Timestamp(..), _)
            | (Physical::DOUBLE, Float64, _) => Some(Self::Bits64(Vec::new())),
            (Physical::INT32, Decimal128(..), _) => decimal(DecimalForm::Int32),
            (Physical::INT64, Decimal128(..), _) => decimal(DecimalForm::Int64),
            (Physical::FIXED_LEN_BYTE_ARRAY, Decimal128(..), _)
                if (1..=16).contains(&column.type_length()) =>
            {
                decimal(DecimalForm::BigEndian(column.type_length() as usize))
            }
            _ => None,
        }
    }

    pub fn reserve(&mut self, count: usize) {
        match self {
            Self::Bits32(values) => values.reserve(count),
            Self::Bits64(values) => values.reserve(count),
            Self::Decimal(values, _) => values.reserve(count),
            Self::Views { views, .. } => views.reserve(count),
        }
    }

    pub fn append(&mut self, page: &mut PlainPage, wanted: Wanted) -> Result<()> {
        let bytes = &page.bytes[..];
        match self {
            Self::Bits32(out) => fixed(bytes, wanted, out, u32::from_le_bytes),
            Self::Bits64(out) => fixed(bytes, wanted, out, u64::from_le_bytes),
            Self::Decimal(out, DecimalForm::Int32) => {
                fixed(bytes, wanted, out, |it| i32::from_le_bytes(it).into())
            }
            Self::Decimal(out, DecimalForm::Int64) => {
                fixed(bytes, wanted, out, |it| i64::from_le_bytes(it).into())
            }
            Self::Decimal(out, DecimalForm::BigEndian(width)) => wanted.each(|index| {
                let value =
                    bytes.get(index * *width..(index + 1) * *width).ok_or_else(ends_early)?;
                let sign = i128::from(value[0] as i8) >> 8;
                out.push(value.iter().fold(sign, |all, &byte| all << 8 | i128::from(byte)));
                Ok(())
            }),
            Self::Views { views, buffers, all_ascii } => {
                // Lengths under 128 are ASCII too, so most pages of text pass as a whole.
                *all_ascii &= *page.is_ascii.get_or_insert_with(|| bytes.is_ascii());
                let buffer = buffers.len() as u32;
                buffers.push(page.bytes.clone().into());
                let (mut next, mut at) = page.next;
                let length_at = |at: usize| {
                    let length =
                        bytes.get(at..).and_then(<[u8]>::first_chunk).ok_or_else(ends_early)?;
                    Ok::<_, ParquetError>(u32::from_le_bytes(*length) as usize)
                };
                wanted.each(|index| {
                    for _ in next..index {
                        at += 4 + length_at(at)?;
                    }
                    let value =
                        bytes.get(at + 4..at + 4 + length_at(at)?).ok_or_else(ends_early)?;
                    views.push(make_view(value, buffer, at as u32 + 4));
                    (next, at) = (index + 1, at + 4 + value.len());
                    Ok(())
                })?;
                page.next = (next, at);
                Ok(())
            }
        }
    }

    /// With `and_null`, a null follows the values.
    pub fn finish(self, data_type: &DataType, and_null: bool) -> Result<ArrayRef> {
        let nulls = |length| and_null.then(|| (1..=length).map(|row| row < length).collect());
        fn padded<T: ArrowNativeType>(mut values: Vec<T>, pad: bool) -> (usize, Buffer) {
            values.extend(pad.then(T::default));
            (values.len(), values.into())
        }
        let (length, values) = match self {
            Self::Bits32(values) => padded(values, and_null),
            Self::Bits64(values) => padded(values, and_null),
            Self::Decimal(values, _) => padded(values, and_null),
            Self::Views { views, buffers, all_ascii } => {
                let (length, views) = padded(views, and_null);
                let (views, nulls) = (ScalarBuffer::from(views), nulls(length));
                return Ok(match data_type {
                    // SAFETY: each view was made from a slice of its buffer, all of which is ASCII.
                    DataType::Utf8View if all_ascii => Arc::new(unsafe {
                        StringViewArray::new_unchecked(views, buffers.into(), nulls)
                    }),
                    DataType::Utf8View => {
                        Arc::new(StringViewArray::try_new(views, buffers, nulls)?)
                    }
                    _ => Arc::new(BinaryViewArray::try_new(views, buffers, nulls)?),
                });
            }
        };
        let data = ArrayData::builder(data_type.clone())
            .len(length)
            .add_buffer(values)
            .nulls(nulls(length));
        Ok(make_array(data.build()?))
    }
}

#[inline]
fn fixed<const N: usize, T>(
    bytes: &[u8],
    wanted: Wanted,
    out: &mut Vec<T>,
    decode: impl Fn([u8; N]) -> T,
) -> Result<()> {
    let (values, _) = bytes.as_chunks::<N>();
    if wanted.last().is_some_and(|last| last >= values.len()) {
        return Err(ends_early());
    }
    match wanted {
        Wanted::Run(first, end) => {
            out.extend(values.get(first..end).unwrap_or_default().iter().map(|it| decode(*it)))
        }
        Wanted::Some(at, offset) => {
            out.extend(
                at.iter().map(|&at| decode(values[(at as usize).wrapping_add_signed(offset)])),
            );
        }
    }
    Ok(())
}

fn ends_early() -> ParquetError {
    ParquetError::EOF("a page's values end early".into())
}
