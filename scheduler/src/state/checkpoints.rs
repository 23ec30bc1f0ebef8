//! Keeps the outputs of long queries in the spool as well.

use ebbtide_proto::{ExecutorId, Holder, QueryId};

use super::Scheduler;
use super::copies::Copying;
use super::member::Member;
use super::query::Query;

const WITNESSES: usize = 3;
/// A look for new outputs visits every output, which is too much for each tick.
const LOOKS_PER_WAIT: u32 = 20;

impl Scheduler {
    /// Others that name the same spool, by preference alive.
    pub(super) fn witnesses(&self, of: ExecutorId) -> Vec<Holder> {
        let spool = self.members.get(&of).and_then(|it| it.spool.as_ref());
        let alive = self.members.values().filter(|it| it.life.is_alive());
        let all = alive.chain(self.leaving.iter().filter_map(|id| self.members.get(id)));
        let sharing = all.filter(|it| it.id() != of && it.spool.as_ref() == spool);
        sharing.take(WITNESSES).map(|it| it.holder.clone()).collect()
    }

    /// Has each executor copy the outputs of long queries to its spool, one copy at a time.
    pub(super) fn checkpoint(&mut self) {
        if self.now >= self.next_checkpoint && self.queries.values().any(|it| self.is_long(it)) {
            self.next_checkpoint = self.now + self.settings.checkpoint_after / LOOKS_PER_WAIT;
            for id in self.members.keys().copied().collect::<Vec<_>>() {
                self.continue_checkpoint(id);
            }
        }
    }

    pub(super) fn continue_checkpoint(&mut self, id: ExecutorId) {
        let is_idle = |it: &&Member| it.life.is_alive() && it.copies == 0 && it.can_spool(self.now);
        let Some(member) = self.members.get(&id).filter(is_idle) else { return };
        let uncopied = self.uncopied(member, |query| self.is_long(query));
        if let Some((stage, outputs)) = uncopied.into_iter().next() {
            self.start_copy(Copying { stage, outputs, from: id, to: None });
        }
    }

    fn is_long(&self, query: &Query) -> bool {
        self.now - query.submitted >= self.settings.checkpoint_after
    }

    /// Makes a query do without what it has in a spool that could not be read.
    pub(super) fn forget_spool(&mut self, id: QueryId, url: &str) {
        for stage in self.queries.get_mut(&id).into_iter().flat_map(|it| it.stages.values_mut()) {
            for index in 0..stage.tasks.len() as u32 {
                if stage.task(index).spool.as_deref() == Some(url) {
                    stage.set_spool(index, None);
                }
            }
        }
    }
}
