//! Decides when to look for the files that tables have given up, and when they may go. No I/O.

use super::lease::ROUNDS;

/// How often all files are listed though no table has given any up: hourly, by default.
const ROUNDS_BETWEEN_LISTINGS: u32 = 120 * ROUNDS;

#[derive(Default)]
pub struct Garbage {
    /// The catalog's `released` at the last listing.
    listed: Option<u64>,
    rounds_since_listing: u32,
    /// What that listing found. No version from `listed` on has any of it.
    files: Vec<String>,
}

impl Garbage {
    /// Counts a round, and returns whether to list the files in it.
    pub fn begin_round(&mut self, released: u64) -> bool {
        self.rounds_since_listing = self.rounds_since_listing.saturating_add(1);
        let is_due =
            self.listed != Some(released) || self.rounds_since_listing > ROUNDS_BETWEEN_LISTINGS;
        is_due && self.is_empty()
    }

    pub fn found(&mut self, files: Vec<String>, released: u64) {
        *self = Self { listed: Some(released), rounds_since_listing: 0, files };
    }

    /// What may be deleted, if no statement reads a version before `oldest_read`.
    ///
    /// Other planners get a whole lease in which to say that they still read these files.
    pub fn due(&self, oldest_read: u64) -> Option<&[String]> {
        (self.rounds_since_listing >= ROUNDS && Some(oldest_read) >= self.listed)
            .then_some(&self.files)
    }

    pub fn deleted(&mut self) {
        self.files.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_goes_only_after_a_whole_lease_and_its_last_reader() {
        let (mut garbage, files) = (Garbage::default(), vec!["a".to_owned()]);
        assert!(garbage.begin_round(7));
        garbage.found(files.clone(), 7);
        for _ in 0..ROUNDS {
            assert_eq!(garbage.due(u64::MAX), None);
            assert!(!garbage.begin_round(8));
        }
        assert_eq!((garbage.due(6), garbage.due(7)), (None, Some(&files[..])));
        garbage.deleted();
        assert!(garbage.begin_round(8));
    }
}
