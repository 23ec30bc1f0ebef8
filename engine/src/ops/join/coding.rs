//! Makes one word of each row's join keys.

use arrow::array::{Array, ArrayRef};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use datafusion::common::Result;

use crate::exchange::hash::hash_rows;
use crate::numbers::integers;

/// The code of a key that can match nothing.
pub const NO_KEY: u64 = u64::MAX;

/// Some keys of some rows.
pub struct Keys<'a> {
    pub columns: &'a [ArrayRef],
    pub rows: usize,
    /// The rows that take part, if not all do.
    pub only: Option<BooleanBuffer>,
}

impl Keys<'_> {
    /// The rows with no null key, unless that is all of them.
    pub fn valid(&self) -> Option<BooleanBuffer> {
        let both = |all: Option<_>, key: &ArrayRef| {
            NullBuffer::union(all.as_ref(), key.logical_nulls().as_ref())
        };
        let nulls = self.columns.iter().fold(None, both);
        nulls.filter(|nulls| nulls.null_count() > 0).map(NullBuffer::into_inner)
    }
}

/// How a row's keys become one word.
pub enum Coding {
    /// Integer keys as digits of one 32-bit number, each with its least value and its span. Exact.
    Packed(Vec<(i64, u64)>),
    /// Equal codes are only likely to mean equal keys.
    Hashed,
}

impl Coding {
    /// Also returns how many codes there can be.
    pub fn choose(keys: &[ArrayRef]) -> (Self, u64) {
        let digit = |key: &ArrayRef| {
            let values = integers(key)?;
            let widen = |(min, max): (i64, i64), value: i64| (min.min(value), max.max(value));
            let (min, max) = match key.nulls() {
                None => values.iter().copied().fold((i64::MAX, i64::MIN), widen),
                Some(nulls) => {
                    nulls.valid_indices().map(|row| values[row]).fold((i64::MAX, i64::MIN), widen)
                }
            };
            if min > max { Some((0, 1)) } else { Some((min, max.abs_diff(min).checked_add(1)?)) }
        };
        let packed = || {
            let digits: Vec<_> = keys.iter().map(digit).collect::<Option<_>>()?;
            let span = digits.iter().try_fold(1u64, |span, digit| span.checked_mul(digit.1))?;
            (span <= 1 << 32).then_some((Self::Packed(digits), span))
        };
        packed().unwrap_or((Self::Hashed, u64::MAX))
    }

    pub fn codes(&self, of: &Keys, takes_nulls: bool) -> Result<Vec<u64>> {
        let (keys, rows) = (of.columns, of.rows);
        let mut codes = match self {
            Self::Hashed => {
                hash_rows(keys, rows)?.into_iter().map(|hash| hash.min(NO_KEY - 1)).collect()
            }
            Self::Packed(digits) => {
                let mut codes = vec![0u64; rows];
                for (values, &(min, span)) in
                    keys.iter().filter_map(|key| integers(key)).zip(digits)
                {
                    for (code, value) in codes.iter_mut().zip(values.iter()) {
                        let digit = value.wrapping_sub(min) as u64;
                        let packed = code.wrapping_mul(span).wrapping_add(digit);
                        *code = if digit < span && *code != NO_KEY { packed } else { NO_KEY };
                    }
                }
                codes
            }
        };
        for taking_part in of.valid().filter(|_| !takes_nulls).iter().chain(&of.only) {
            (!taking_part).set_indices().for_each(|row| codes[row] = NO_KEY);
        }
        Ok(codes)
    }
}
