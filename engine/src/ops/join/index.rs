//! Finds, for each probe row, the chain of build rows that may have its keys.

use std::ops::Range;

use datafusion::common::Result;

use super::coding::{Coding, Keys, NO_KEY};
use crate::ops::text::{ROWS_AHEAD, prefetch};

/// Codes index the table directly if they leave no more than this many slots for each row.
const SLOTS_PER_ROW: u64 = 8;
const FREE_SLOTS: u64 = 1 << 16;
/// The most that slots, links and codes take for each row.
pub const INDEX_BYTES_PER_ROW: usize = 4 * SLOTS_PER_ROW as usize + 12;

/// A link is a row's number plus one, so that zero ends a chain. A chain's rows have one code.
pub struct Index {
    coding: Coding,
    /// Whether a null key is a key like any other.
    takes_nulls: bool,
    heads: Heads,
    /// Empty if no chain is longer than one row.
    next: Vec<u32>,
    /// Whether there is one chain, of every row.
    is_whole: bool,
}

/// Build rows, and the probe rows that they pair with.
pub type Pairs = (Vec<u32>, Vec<u32>);

/// The first link of each code's chain.
enum Heads {
    Direct(Vec<u32>),
    /// Open addressing. Each entry is the low half of a code, and its link.
    Scattered(Vec<(u32, u32)>),
}

/// Where a probe of one batch has got to.
pub struct Cursor {
    /// For each probe row, the next build row of its chain.
    links: Vec<u32>,
    /// For each, the last link that it may follow. Empty if chains are followed to their end.
    lasts: Vec<u32>,
    row: usize,
}

impl Cursor {
    /// For an index with one chain, of which each probe row needs only a run.
    pub fn within(runs: &[Range<u32>]) -> Self {
        let links = runs.iter().map(|run| if run.is_empty() { 0 } else { run.start + 1 });
        Self { links: links.collect(), lasts: runs.iter().map(|run| run.end).collect(), row: 0 }
    }

    pub fn is_done(&self) -> bool {
        self.row == self.links.len()
    }
}

impl Index {
    pub fn new(keys: Keys, nulls_match: bool) -> Result<Self> {
        let (count, is_whole) = (keys.rows, keys.columns.is_empty() && keys.only.is_none());
        let takes_nulls = nulls_match && keys.valid().is_some();
        let (coding, span) =
            if takes_nulls { (Coding::Hashed, u64::MAX) } else { Coding::choose(keys.columns) };
        let mut heads = if span <= FREE_SLOTS.max(SLOTS_PER_ROW * count as u64) {
            Heads::Direct(vec![0; span as usize])
        } else {
            // A small table can afford to be sparse, which spares most probes a second look.
            let slots =
                (2 * count).max((16 * count).min(FREE_SLOTS as usize)).next_power_of_two().max(2);
            Heads::Scattered(vec![(0, 0); slots])
        };
        let (codes, mut next, mut chained) =
            (coding.codes(&keys, takes_nulls)?, vec![0u32; count], 0);
        for (row, &code) in codes.iter().enumerate().rev().filter(|(_, code)| **code != NO_KEY) {
            let head = match &mut heads {
                Heads::Direct(heads) => &mut heads[code as usize],
                Heads::Scattered(entries) => {
                    let slot = find(entries, code);
                    entries[slot].0 = code as u32;
                    &mut entries[slot].1
                }
            };
            next[row] = std::mem::replace(head, row as u32 + 1);
            chained |= next[row];
        }
        if chained == 0 {
            next = Vec::new();
        }
        Ok(Self { coding, takes_nulls, heads, next, is_whole })
    }

    pub fn bytes(&self) -> usize {
        4 * self.next.len()
            + match &self.heads {
                Heads::Direct(heads) => size_of_val(&heads[..]),
                Heads::Scattered(entries) => size_of_val(&entries[..]),
            }
    }

    /// Whether the pairs that it finds need no check of their keys.
    pub fn is_exact(&self) -> bool {
        matches!(self.coding, Coding::Packed(_))
    }

    pub fn probe(&self, keys: Keys) -> Result<Cursor> {
        let (codes, rows) = (self.coding.codes(&keys, self.takes_nulls)?, keys.rows);
        let links = match &self.heads {
            Heads::Direct(heads) => {
                codes.iter().map(|&code| heads.get(code as usize).copied().unwrap_or(0)).collect()
            }
            Heads::Scattered(entries) => {
                // First looks take no branch, so that their cache misses overlap.
                let (mut links, mut again, mut count) = (vec![0; rows], vec![0; rows + 1], 0);
                for (row, (link, &code)) in links.iter_mut().zip(&codes).enumerate() {
                    if let Some(&later) = codes.get(row + 2 * ROWS_AHEAD) {
                        prefetch(&entries[home(entries, later)]);
                    }
                    let (tag, head) = entries[home(entries, code)];
                    *link = head * u32::from(code != NO_KEY);
                    again[count] = row;
                    count += usize::from((*link != 0) & (tag != code as u32));
                }
                again[..count]
                    .iter()
                    .for_each(|&row| links[row] = entries[find(entries, codes[row])].1);
                links
            }
        };
        Ok(Cursor { links, lasts: Vec::new(), row: 0 })
    }

    /// The next build and probe rows whose codes are equal: about `limit` of them, in probe order.
    /// With `first_only`, one for each probe row.
    pub fn pairs(&self, cursor: &mut Cursor, limit: usize, first_only: bool) -> Pairs {
        let Cursor { links, lasts, row } = cursor;
        if self.next.is_empty() || first_only {
            let (mut build, mut probe) = (vec![0; links.len() + 1], vec![0; links.len() + 1]);
            let mut found = 0;
            for (&link, row) in links.iter().zip(0..) {
                (build[found], probe[found]) = (link.wrapping_sub(1), row);
                found += (link != 0) as usize;
            }
            *row = links.len();
            build.truncate(found);
            probe.truncate(found);
            return (build, probe);
        }
        let (mut build, mut probe) = (Vec::with_capacity(limit), Vec::with_capacity(limit));
        while *row < links.len() && build.len() < limit {
            let mut link = links[*row];
            if self.is_whole && link != 0 {
                let last = lasts.get(*row).copied().unwrap_or(self.next.len() as u32);
                let end = last.min(link - 1 + (limit - build.len()) as u32);
                build.extend(link - 1..end);
                probe.resize(build.len(), *row as u32);
                link = if end == last { 0 } else { end + 1 };
            }
            while link != 0 && build.len() < limit {
                build.push(link - 1);
                probe.push(*row as u32);
                link = self.next[link as usize - 1];
            }
            links[*row] = link;
            *row += usize::from(link == 0);
        }
        (build, probe)
    }

    /// About `limit` pairs, a few for each probe row that is not `settled`. For a join that needs
    /// only one match of a row, and so need not walk the rest of its chain.
    pub fn few_pairs_each(&self, cursor: &mut Cursor, limit: usize, settled: &[bool]) -> Pairs {
        let Cursor { links, lasts, row } = cursor;
        links.iter_mut().zip(settled).for_each(|(link, &settled)| *link *= u32::from(!settled));
        let open = links.iter().filter(|&&link| link != 0).count();
        if open == 0 || self.next.is_empty() {
            return self.pairs(cursor, limit, true);
        }
        let (mut build, mut probe) = (Vec::with_capacity(limit), Vec::with_capacity(limit));
        let mut goes_on = false;
        for (link, row) in links.iter_mut().zip(0..).filter(|(link, _)| **link != 0) {
            let end = build.len() + (limit / open).max(1);
            while *link != 0 && build.len() < end {
                build.push(*link - 1);
                probe.push(row);
                let is_last = lasts.get(row as usize) == Some(link);
                *link = if is_last { 0 } else { self.next[*link as usize - 1] };
            }
            goes_on |= *link != 0;
        }
        *row = if goes_on { 0 } else { links.len() };
        (build, probe)
    }
}

fn home(entries: &[(u32, u32)], code: u64) -> usize {
    (code.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - entries.len().trailing_zeros())) as usize
}

/// The slot that has `code`, or else the empty one where it would go.
fn find(entries: &[(u32, u32)], code: u64) -> usize {
    let mut slot = home(entries, code);
    while entries[slot].1 != 0 && entries[slot].0 != code as u32 {
        slot = (slot + 1) & (entries.len() - 1);
    }
    slot
}
