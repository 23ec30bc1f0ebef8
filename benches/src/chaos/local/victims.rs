//! Which executors a fault strikes.

use anyhow::bail;

use super::Local;
use super::machine::{Machine, POLL_INTERVAL};
use crate::chaos::fault::Kind;
use crate::chaos::schedule::Blow;
use crate::chaos::storm::Storm;

/// The coordinators of the running queries, the newest first.
const COORDINATORS: &str = "select e.address as value
    from system.queries q join system.executors e on e.id = q.coordinator
    where q.state = 'running' order by q.submitted desc";

impl Local {
    /// Waits until the blow's victims are free, and takes them. Gives nothing if the run ends first.
    pub(super) async fn claim(
        &self,
        blow: Blow,
        storm: &Storm<'_>,
    ) -> anyhow::Result<Option<Vec<Machine>>> {
        if blow.kind == Kind::CutPeer && self.executors < 2 {
            bail!("`cut-peer` needs two executors");
        }
        // Notices go to each cloud in turn.
        let cloud =
            self.cloud_of(self.notices.get() % self.executors.min(self.clouds.len()).max(1));
        self.notices.update(|notices| notices + usize::from(blow.kind == Kind::Notice));
        loop {
            let coordinators = match blow.kind {
                Kind::Coordinator => self.system.values(COORDINATORS).await?,
                _ => Vec::new(),
            };
            let taken = self.take_idle(|idle| {
                let slots = |wanted: &dyn Fn(&Machine) -> bool| -> Vec<usize> {
                    idle.iter().filter(|it| wanted(it)).map(|it| it.slot).collect()
                };
                let pick = |slots: Vec<usize>, count: usize| {
                    let first = blow.pick(slots.len()).filter(|_| slots.len() >= count)?;
                    Some(slots.into_iter().cycle().skip(first).take(count).collect())
                };
                match blow.kind {
                    Kind::Scheduler | Kind::Partition | Kind::Loss => Some(Vec::new()),
                    Kind::Notice => pick(slots(&|it| it.cloud() == cloud), 1),
                    Kind::CutPeer => pick(slots(&|_| true), 2),
                    Kind::Coordinator => coordinators
                        .iter()
                        .find_map(|address| pick(slots(&|it| it.process.address() == address), 1)),
                    Kind::Pool => {
                        let is_in_pool = |slot| self.cloud_of(slot) == self.cloud_of(0);
                        let size = (0..self.executors).filter(|&slot| is_in_pool(slot)).count();
                        pick(slots(&|it| is_in_pool(it.slot)), size)
                    }
                    _ => pick(slots(&|_| true), 1),
                }
            });
            if taken.is_some() || !storm.ending.pause(POLL_INTERVAL).await {
                return Ok(taken);
            }
        }
    }

    /// Takes the executors in the slots that `choose` names.
    fn take_idle(&self, choose: impl Fn(&[Machine]) -> Option<Vec<usize>>) -> Option<Vec<Machine>> {
        let mut idle = self.idle.lock();
        let slots = choose(&idle)?;
        Some(idle.extract_if(.., |machine| slots.contains(&machine.slot)).collect())
    }
}
