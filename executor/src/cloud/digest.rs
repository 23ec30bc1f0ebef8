//! Reduces the answers to repeated questions to what is new.

use std::collections::BTreeMap;

use tokio::time::Instant;

use super::Signal;
use super::detector::Notice;
use super::detector::Question;

#[derive(Default)]
pub(super) struct Digest {
    earliest: Option<(Notice, Instant)>,
    rebalance: bool,
    failing: BTreeMap<Question, String>,
    reported: Option<String>,
}

impl Digest {
    /// The notice's deadline, if it is the earliest so far.
    pub(super) fn notice(&mut self, notice: &Notice, now: Instant) -> Option<Instant> {
        let deadline = now.checked_add(notice.due.remaining())?;
        // A repeat is known by its words, as its deadline wobbles with the two clocks.
        if self.earliest.as_ref().is_some_and(|(sent, due)| sent == notice || *due <= deadline) {
            return None;
        }
        self.earliest = Some((notice.clone(), deadline));
        Some(deadline)
    }

    pub(super) fn rebalance(&mut self) -> Option<Signal> {
        (!std::mem::replace(&mut self.rebalance, true)).then_some(Signal::Rebalance)
    }

    /// One trouble is reported for as long as it lasts, however many questions are failing.
    pub(super) fn health(&mut self, question: Question, trouble: Option<String>) -> Option<Signal> {
        match trouble {
            Some(trouble) => self.failing.insert(question, trouble),
            None => self.failing.remove(&question),
        };
        let unchanged = match &self.reported {
            Some(reported) => self.failing.values().any(|trouble| trouble == reported),
            None => self.failing.is_empty(),
        };
        if unchanged {
            return None;
        }
        self.reported = self.failing.values().next().cloned();
        Some(Signal::Trouble(self.reported.clone()))
    }
}
