//! Finds outputs in a stage's list of locations.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use crate::{Attempt, ExecutorId, FetchFailed, Holder, Locations, Place, place};

impl From<Holder> for Place {
    fn from(holder: Holder) -> Self {
        Self { kind: Some(place::Kind::Holder(holder)) }
    }
}

impl Place {
    pub fn spool(url: impl Into<String>) -> Self {
        Self { kind: Some(place::Kind::Spool(url.into())) }
    }

    /// `None` for the spool.
    pub fn executor(&self) -> Option<ExecutorId> {
        match &self.kind {
            Some(place::Kind::Holder(holder)) => Some(holder.id),
            _ => None,
        }
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "executor {} at {}", self.id, self.address)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.kind {
            Some(place::Kind::Holder(holder)) => holder.fmt(f),
            Some(place::Kind::Spool(url)) => write!(f, "the spool {url}"),
            None => f.write_str("an unknown place"),
        }
    }
}

impl Locations {
    /// All the outputs in the order of their tasks, in runs that one place has.
    pub fn runs(&self) -> impl Iterator<Item = (Place, Vec<Attempt>)> {
        self.outputs.chunk_by(|a, b| a.place == b.place).map(|run| {
            let place = self.places.get(run[0].place as usize).cloned().unwrap_or_default();
            (place, run.iter().map(|entry| entry.attempt).collect())
        })
    }

    /// The outputs of `tasks`, grouped by the place that has them.
    pub fn by_place(&self, tasks: Range<u32>) -> Result<Vec<(Place, Vec<Attempt>)>, FetchFailed> {
        let unlisted = || FetchFailed::new(Place::default(), "an output has no location");
        let first = self.outputs.partition_point(|entry| entry.attempt.task < tasks.start);
        let end = self.outputs.partition_point(|entry| entry.attempt.task < tasks.end);
        let entries = self.outputs.get(first..end).filter(|found| found.len() == tasks.len());
        let mut groups = BTreeMap::<u32, Vec<Attempt>>::new();
        for entry in entries.ok_or_else(unlisted)? {
            groups.entry(entry.place).or_default().push(entry.attempt);
        }
        let placed = groups.into_iter().map(|(place, outputs)| {
            Ok((self.places.get(place as usize).ok_or_else(unlisted)?.clone(), outputs))
        });
        placed.collect()
    }
}
