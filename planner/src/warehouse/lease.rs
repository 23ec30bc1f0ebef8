//! Leases: files that a planner rewrites while it needs something, and that others watch for
//! silence, without comparing two machines' clocks.

use std::collections::HashMap;

use datafusion::common::Result;
use ebbtide_engine::write::Folder;
use uuid::Uuid;

/// A lease is renewed once in a round, and has lapsed after this many rounds without.
pub const ROUNDS: u32 = 6;

/// A store may derive a file's version from its content, so each renewal has its own.
pub async fn renew(folder: &Folder, lease: &str) -> Result<()> {
    folder.put(lease, Uuid::new_v4().to_string().into()).await
}

/// For work that is done again in each round.
pub fn complain(what: &str, outcome: Result<()>) {
    if let Err(error) = outcome {
        tracing::warn!("cannot {what}, and will try again: {}", error.message());
    }
}

/// For each lease, its last version and for how many rounds it has had that.
///
/// Rounds are counted and not timed, so a watcher's own stall makes nobody look silent.
#[derive(Default)]
pub struct Silence(HashMap<String, (Option<String>, u32)>);

impl Silence {
    /// Takes one round's leases, each with its version if it has a file. Returns the lapsed ones.
    pub fn observe(&mut self, leases: Vec<(String, Option<String>)>) -> Vec<String> {
        let count = |(name, version): (String, Option<String>)| {
            let same = self.0.get(&name).filter(|(before, _)| *before == version);
            let rounds = same.map_or(0, |(_, rounds)| rounds + 1);
            (name, (version, rounds))
        };
        self.0 = leases.into_iter().map(count).collect();
        let lapsed = self.0.iter().filter(|(_, (_, rounds))| *rounds >= ROUNDS);
        lapsed.map(|(name, _)| name.clone()).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
