//! Parquet's hybrid of runs and bit-packed groups, which holds dictionary codes and null levels.

use std::ops::Range;

use arrow::buffer::BooleanBuffer;
use bytes::Bytes;
use parquet::errors::{ParquetError, Result};

/// If one value in this many is wanted, unpacking them all is quicker than finding each.
const DENSE: usize = 4;
/// Runs are often short, so each is written in whole blocks, and the next overwrites the excess.
pub const BLOCK: usize = 16;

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

    /// The first `count` values, which are one bit wide, unless they are one run of ones.
    /// The buffer has zeros after them.
    pub fn bits(mut self, count: usize) -> Result<Option<BooleanBuffer>> {
        self.seek(0)?;
        if self.end >= count && matches!(self.run, Run::Repeated(1)) {
            return Ok(None);
        }
        // Arrow's builder takes several times as long over runs as short as these.
        let (mut words, mut at) = (vec![0u64; count / 64 + 2], 0);
        while at < count {
            self.seek(at)?;
            let length = (count.min(self.end) - at).min(64);
            let word = match self.run {
                Run::Repeated(value) => u64::from(value & 1).wrapping_neg(),
                Run::Packed(start) => word_at(&self.bytes, start + (at - self.first) / 8),
            };
            let shifted = u128::from(word & u64::MAX >> (64 - length)) << (at % 64);
            words[at / 64] |= (shifted as u64).to_le();
            words[at / 64 + 1] = ((shifted >> 64) as u64).to_le();
            at += length;
        }
        Ok(Some(BooleanBuffer::new(words.into(), 0, count)))
    }

    /// Appends the values `first..end`.
    pub fn read(&mut self, mut first: usize, end: usize, out: &mut Vec<u32>) -> Result<()> {
        let length = out.len() + (end - first);
        out.resize(length + BLOCK, 0);
        while first < end {
            self.seek(first)?;
            let (count, room) = (end.min(self.end) - first, &mut out[length - (end - first)..]);
            match self.run {
                Run::Repeated(value) => {
                    room.as_chunks_mut().0[..count.div_ceil(BLOCK)].fill([value; BLOCK])
                }
                Run::Packed(start) => {
                    unpack(&self.bytes[start..], self.width, first - self.first, count, room)
                }
            }
            first += count;
        }
        out.truncate(length);
        Ok(())
    }

    /// Appends the values at `offset` plus each of `at`, which rise.
    pub fn pick(&mut self, mut at: &[u32], offset: isize, out: &mut Vec<u32>) -> Result<()> {
        let index = |at: u32| (at as usize).wrapping_add_signed(offset);
        if let (Some(&first), Some(&last)) = (at.first(), at.last())
            && at.len() * DENSE > (last - first) as usize
        {
            let mut all = Vec::new();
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

    #[inline(always)]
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
                let (length, is_whole) = (count * self.width, count * self.width <= rest.len());
                self.end += if is_whole { 8 * count } else { 8 * rest.len() / self.width };
                self.run = Run::Packed(self.next);
                self.next += length.min(rest.len());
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

/// Bytes past the end count as zeros.
#[inline]
fn word_at(bytes: &[u8], byte: usize) -> u64 {
    match bytes[byte..].first_chunk() {
        Some(word) => u64::from_le_bytes(*word),
        None => bytes[byte..].iter().rfold(0, |all, &byte| all << 8 | u64::from(byte)),
    }
}

#[inline]
fn value_at(bytes: &[u8], width: usize, index: usize) -> u32 {
    let (byte, shift) = (index * width / 8, index * width % 8);
    ((word_at(bytes, byte) >> shift) & ((1 << width) - 1)) as u32
}

/// `out` has room for a group more than `count`.
fn unpack(bytes: &[u8], width: usize, first: usize, count: usize, out: &mut [u32]) {
    let singly = |places: Range<usize>, out: &mut [u32]| {
        places.for_each(|place| out[place] = value_at(bytes, width, first + place))
    };
    let unaligned = (first.next_multiple_of(8) - first).min(count);
    singly(0..unaligned, out);
    let rest = bytes.get((first + unaligned) / 8 * width..).unwrap_or_default();
    let groups = &mut out[unaligned..].as_chunks_mut().0[..(count - unaligned).div_ceil(8)];
    macro_rules! by_width {
        ($($width:literal)*) => {
            match width {
                $($width => unpack_groups::<$width>(rest, groups),)*
                _ => 0,
            }
        };
    }
    let groups = by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20);
    singly(unaligned + 8 * groups..count, out);
}

/// Unpacks groups of eight, with every shift a constant. Returns how many it could.
fn unpack_groups<const WIDTH: usize>(bytes: &[u8], out: &mut [[u32; 8]]) -> usize {
    // Each value is cut from a word that may reach past its group.
    let groups = out.len().min(bytes.len().saturating_sub(8) / WIDTH);
    for (values, group) in out[..groups].iter_mut().zip(0..) {
        let bytes = &bytes[group * WIDTH..][..WIDTH + 8];
        *values = std::array::from_fn(|index| value_at(bytes, WIDTH, index));
    }
    groups
}
