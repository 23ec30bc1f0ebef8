//! Holds each thing that the scheduler does, and each call that follows from it, to the promises.

use ebbtide_proto::event::Kind;
use ebbtide_proto::interruption::Cause;
use ebbtide_proto::member::Reason;
use ebbtide_proto::to_executor::Body;
use ebbtide_proto::{Event, ExecutorId, Member, QueryId, QueryNews, query_news, to_planner};
use ebbtide_scheduler::state::Effect;

use super::Promise;
use super::ledger::Standing;
use crate::agenda::Time;
use crate::executor::stream_of;
use crate::jobs::Fetch;
use crate::network::{LONGEST_DELAY, Node, StreamId};
use crate::world::World;

/// The deaths that it takes to blame a task. Each other fault may hide that evidence once.
const CRASHES_BEFORE_BLAME: usize = 4;

impl World<'_> {
    pub fn audit_effect(&mut self, standing: Standing, effect: &Effect) {
        if let Some(what) = overreach(standing, effect) {
            self.breach(Promise::NoFeedback, what.into());
        }
        let ledger = &self.audit.ledger;
        match effect {
            Effect::Executor(id, Body::RunTask(_)) if ledger.warned.contains(id) => {
                self.breach(Promise::LowestLevel, format!("{id} got a task after its notice"))
            }
            Effect::Executor(_, Body::RunTask(task)) => {
                if let Some(keeper) = ledger.keeper(task.id) {
                    let what = format!("a task runs again, though {keeper} has its output");
                    self.breach(Promise::LowestLevel, what);
                }
            }
            Effect::Planner(_, to_planner::Body::News(news)) => self.audit_news(news),
            Effect::Departed(member) => self.audit_death(member),
            Effect::Log(event) => self.audit_event(event),
            _ => {}
        }
        self.audit.ledger.record(effect);
    }

    fn audit_news(&mut self, news: &QueryNews) {
        let Some(query_news::Body::Interrupted(why)) = &news.body else { return };
        let ledger = &self.audit.ledger;
        let Some((coordinator, _)) = ledger.coordinators.get(&news.attempt.query) else { return };
        let is_well = ledger.members.contains(coordinator) && !ledger.warned.contains(coordinator);
        if is_well && why.cause() != Cause::FetchesFail {
            let what = format!("an attempt was ended though {coordinator} could go on with it");
            self.breach(Promise::LowestLevel, what);
        }
    }

    fn audit_death(&mut self, member: &Member) {
        let id = member.holder.id;
        self.audit.verdicts.insert(id, (self.agenda.now, self.scheduler.number));
        let is_struck = self.audit.struck.contains_key(&self.node_of(id));
        if !is_struck || (self.scenario.is_gentle && member.reason() != Reason::Drained) {
            let what = format!("{id} is {:?}, with no fault or with ample notice", member.reason());
            self.breach(Promise::LowestLevel, what);
        }
    }

    fn audit_event(&mut self, event: &Event) {
        match (event.kind(), event.query) {
            (Kind::Isolation, Some(query)) => {
                self.audit.isolated.entry(query).or_default().extend(event.executor)
            }
            (Kind::TaskRetry | Kind::Recompute, _) if self.scenario.is_gentle => {
                let what = format!("work was lost to a notice with ample time: {}", event.detail);
                self.breach(Promise::LowestLevel, what);
            }
            _ => {}
        }
    }

    /// The places in an order that was sent at `sent`.
    pub fn audit_places(&mut self, sent: Time, fetches: &[Fetch]) {
        let mut holders = fetches.iter().filter_map(|(place, ..)| place.executor());
        let was_dead = |id: &ExecutorId| self.audit.verdicts.get(id).is_some_and(|it| it.0 < sent);
        if let Some(dead) = holders.find(was_dead) {
            self.breach(Promise::NoWaitForTheDead, format!("a reader was sent to the dead {dead}"));
        }
    }

    /// A call has waited as long as it can. That is fair only if no verdict could have reached it.
    pub fn audit_timeout(&mut self, caller: Node, holder: ExecutorId) {
        let Some(&(at, scheduler)) = self.audit.verdicts.get(&holder) else { return };
        let could_hear =
            scheduler == self.scheduler.number && !self.audit.struck.contains_key(&caller);
        if could_hear && at + LONGEST_DELAY < self.agenda.now {
            self.breach(
                Promise::NoWaitForTheDead,
                format!("{caller} waited for the dead {holder}"),
            );
        }
    }

    pub fn audit_crash(&mut self, node: Node) {
        let audit = &mut self.audit;
        (audit.strikes, audit.crashes) = (audit.strikes + 1, audit.crashes + 1);
        audit.struck(node);
        let chances = self.scenario.queries.len() + self.scenario.faults.len();
        if audit.crashes > CRASHES_BEFORE_BLAME * (chances + 1) {
            self.breach(Promise::NoFeedback, "a query goes on crashing executors".into());
        }
    }

    /// What an executor writes after it was declared dead, no scheduler can know of.
    pub fn audit_spool_write(&mut self, stream: StreamId, query: QueryId) {
        let is_member = self.audit.ledger.members.iter().any(|&id| stream_of(id) == stream);
        if !is_member || !self.scheduler.is_up() {
            self.audit.strays.insert(query);
        }
    }

    pub fn node_of(&self, id: ExecutorId) -> Node {
        self.network.streams[stream_of(id)].client
    }
}

/// Any input may set off work that had become due anyway, so only these effects are telling.
fn overreach(standing: Standing, effect: &Effect) -> Option<&'static str> {
    let steers = match effect {
        Effect::Executor(_, order) => matches!(order, Body::Free(_) | Body::Discard(_)),
        Effect::Planner(_, to_planner::Body::News(news)) => {
            matches!(news.body, Some(query_news::Body::Finished(_) | query_news::Body::Failed(_)))
        }
        _ => false,
    };
    let is_news = matches!(effect, Effect::Log(event) if event.kind() != Kind::Isolation);
    match standing {
        Standing::Superseded if steers => Some("a coordinator was obeyed after its attempt ended"),
        Standing::Dead if steers || is_news => Some("a death was acted on twice"),
        _ => None,
    }
}
