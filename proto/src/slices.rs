//! The part of an output that one reader asks for.

use std::ops::Range;

use crate::Slice;

impl Slice {
    pub const WHOLE: Self = Self { part: 0, parts: 1, columns: None, within: None, merged: false };

    /// Which of an output's `buckets` belong to the slice.
    pub fn buckets(&self, buckets: usize) -> Range<usize> {
        let boundary = |part: usize| (part * buckets / self.parts.max(1) as usize).min(buckets);
        boundary(self.part as usize)..boundary(self.part as usize + 1)
    }
}
