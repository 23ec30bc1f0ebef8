//! Parquet's hybrid of runs and bit-packed groups, which holds dictionary codes and null levels.

use bytes::Bytes;
use parquet::errors::{ParquetError, Result};

/// If one value in this many is wanted, unpacking them all is quicker than finding each.
const DENSE: usize = 4;

/// Reads forwards only.
pub struct Hybrid {
    bytes: Bytes,
    width: usize,
    /// Where the next run's header is.
    next: usize,
    run: Run,
    /// The values that `run` holds.
    first: usize,
    end: usize,
}

#[derive(Clone, Copy)]
enum Run {
    Repeated(u32),
    /// Starts at this byte.
    Packed(usize),
}

impl Hybrid {
    pub fn new(bytes: Bytes, width: u8) -> Result<Self> {
        if width > 32 {
            return Err(ParquetError::General(format!("codes of {width} bits")));
        }
        Ok(Self { bytes, width: width.into(), next: 0, run: Run::Repeated(0), first: 0, end: 0 })
    }

    /// Whether the first `count` values are one run of `value`.
    pub fn repeats(&mut self, value: u32, count: usize) -> Result<bool> {
        self.seek(0)?;
        Ok(self.end >= count && matches!(self.run, Run::Repeated(repeated) if repeated == value))
    }

    /// Appends the values `first..end`.
    pub fn read(&mut self, mut first: usize, end: usize, out: &mut Vec<u32>) -> Result<()> {
        while first < end {
            self.seek(first)?;
            let count = end.min(self.end) - first;
            match self.run {
                Run::Repeated(value) => out.resize(out.len() + count, value),
                Run::Packed(start) => {
                    unpack(&self.bytes[start..], self.width, first - self.first, count, out)
                }
            }
            first += count;
        }
        Ok(())
    }

    /// Appends the values at `offset` plus each of `at`, which rise.
    pub fn pick(&mut self, mut at: &[u32], offset: isize, out: &mut Vec<u32>) -> Result<()> {
        let index = |at: u32| (at as usize).wrapping_add_signed(offset);
        if let (Some(&first), Some(&last)) = (at.first(), at.last())
            && at.len() * DENSE > (last - first) as usize
        {
            let mut all = Vec::with_capacity((last - first) as usize + 1);
            self.read(index(first), index(last) + 1, &mut all)?;
            out.extend(at.iter().map(|&at| all[(at - first) as usize]));
            return Ok(());
        }
        while let Some(&first) = at.first() {
            self.seek(index(first))?;
            let count = at.iter().position(|&at| index(at) >= self.end).unwrap_or(at.len());
            let (here, rest) = at.split_at(count);
            match self.run {
                Run::Repeated(value) => out.resize(out.len() + count, value),
                Run::Packed(start) => {
                    let (bytes, width, first) = (&self.bytes[start..], self.width, self.first);
                    out.extend(here.iter().map(|&at| value_at(bytes, width, index(at) - first)));
                }
            }
            at = rest;
        }
        Ok(())
    }

    fn seek(&mut self, index: usize) -> Result<()> {
        while index >= self.end {
            let ends_early = || ParquetError::EOF("a page's codes end early".into());
            let mut header = 0usize;
            for shift in (0..35).step_by(7) {
                let byte = *self.bytes.get(self.next).ok_or_else(ends_early)?;
                self.next += 1;
                header |= usize::from(byte & 0x7F) << shift;
                if byte < 0x80 {
                    break;
                }
            }
            let (count, rest) = (header >> 1, &self.bytes[self.next..]);
            self.first = self.end;
            if header & 1 == 1 {
                // Some writers leave out the padding of the last group.
                let length = (count * self.width).min(rest.len());
                self.end += (8 * length).checked_div(self.width).unwrap_or(8 * count);
                self.run = Run::Packed(self.next);
                self.next += length;
            } else {
                let value = rest.get(..self.width.div_ceil(8)).ok_or_else(ends_early)?;
                self.run =
                    Run::Repeated(value.iter().rfold(0, |all, &byte| all << 8 | u32::from(byte)));
                self.end += count;
                self.next += value.len();
            }
        }
        Ok(())
    }
}

#[inline]
fn value_at(bytes: &[u8], width: usize, index: usize) -> u32 {
    let (byte, shift) = (index * width / 8, index * width % 8);
    let word = match bytes[byte..].first_chunk() {
        Some(word) => u64::from_le_bytes(*word),
        None => bytes[byte..].iter().rfold(0, |all, &byte| all << 8 | u64::from(byte)),
    };
    ((word >> shift) & ((1 << width) - 1)) as u32
}

fn unpack(bytes: &[u8], width: usize, first: usize, count: usize, out: &mut Vec<u32>) {
    let end = first + count;
    let aligned = first.next_multiple_of(8).min(end);
    out.extend((first..aligned).map(|index| value_at(bytes, width, index)));
    let rest = bytes.get(aligned / 8 * width..).unwrap_or_default();
    macro_rules! by_width {
        ($($width:literal)*) => {
            match width {
                $($width => unpack_groups::<$width>(rest, (end - aligned) / 8, out),)*
                _ => 0,
            }
        };
    }
    let groups = by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20);
    out.extend((aligned + 8 * groups..end).map(|index| value_at(bytes, width, index)));
}

/// Unpacks up to `groups` groups of eight, with every shift a constant. Returns how many.
fn unpack_groups<const WIDTH: usize>(bytes: &[u8], groups: usize, out: &mut Vec<u32>) -> usize {
    // Each value is cut from a word that may reach past its group.
    let groups = groups.min(bytes.len().saturating_sub(8) / WIDTH);
    let start = out.len();
    out.resize(start + 8 * groups, 0);
    for (values, group) in out[start..].as_chunks_mut::<8>().0.iter_mut().zip(0..) {
        let bytes = &bytes[group * WIDTH..][..WIDTH + 8];
        *values = std::array::from_fn(|index| value_at(bytes, WIDTH, index));
    }
    groups
}
