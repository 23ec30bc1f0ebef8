//! The faults of a run, as they happen.

use parking_lot::Mutex;

use super::clock::{Clock, Ending};
use super::fault::{Fault, Kind};

/// What a blow needs while it plays out, and where it is written down.
pub(super) struct Storm<'a> {
    pub clock: Clock,
    pub ending: &'a Ending,
    pub faults: Mutex<Vec<Fault>>,
}

impl Storm<'_> {
    /// Notes, and tells the user, that a fault starts now. Returns its number.
    pub fn begin(&self, kind: Kind, victims: Vec<String>, detail: String) -> usize {
        let (at, mut faults) = (self.clock.now(), self.faults.lock());
        say!("{at:>7.1} s  {:<12} {detail}", kind.to_string());
        faults.push(Fault { kind, detail, victims, at, over: at, dropped_packets: None });
        faults.len() - 1
    }

    pub fn over(&self, fault: usize) {
        self.faults.lock()[fault].over = self.clock.now();
    }
}
