//! A query's life: submitted, given a coordinator, steered by it, and ended by its planner.

use ebbtide_proto::interruption::Cause;
use ebbtide_proto::to_executor::Body;
use ebbtide_proto::{
    Coordinate, Decision, ExecutorId, Interruption, QueryError, QueryId, StageId, Submit, decision,
    query_news,
};

use super::query::{Phase, Query};
use super::stage::Stage;
use super::{PlannerId, Scheduler};

impl Scheduler {
    pub(super) fn submit(&mut self, planner: PlannerId, submit: Submit) {
        let Submit { attempt, plan, fetch_failed } = submit;
        match self.queries.get_mut(&attempt.query) {
            Some(query) if query.attempt.number >= attempt.number => return,
            Some(query) => {
                if let Some(coordinator) = query.coordinator() {
                    self.out.executor(coordinator, Body::Resign(attempt.query));
                }
                (query.attempt, query.planner) = (attempt, planner);
                (query.phase, query.failed_fetches) = (Phase::AwaitingCoordinator, Vec::new());
                if let Some(error) = query.error.clone() {
                    return self.fail_query(attempt.query, error);
                }
            }
            None => self.queries.insert(Query::new(attempt, planner, plan, self.now)),
        }
        if let Some(failure) = fetch_failed {
            self.distrust(attempt.query, None, &failure);
        }
    }

    pub(super) fn assign_coordinator(&mut self, id: QueryId) {
        let Some(query) = self.queries.get_mut(&id).filter(|it| it.awaits_coordinator()) else {
            return;
        };
        let alive = self.members.values_mut().filter(|member| member.life.is_alive());
        let Some(member) = alive.min_by_key(|it| {
            let unfit = (!it.takes_tasks(), query.shunned.contains(&it.id()), it.rebalance);
            (unfit, !it.machine.on_demand, it.coordinated_at, it.id())
        }) else {
            return;
        };
        self.serial += 1;
        member.coordinated_at = self.serial;
        query.phase = Phase::Coordinated(member.id());
        query.participants.insert(member.id());
        let stages = query.stages.values().map(Stage::state).collect();
        let coordinate = Coordinate { attempt: query.attempt, plan: query.plan.clone(), stages };
        self.out.executor(member.id(), Body::Coordinate(coordinate));
        query.tell_planner(query_news::Body::Coordinator(member.id()), &mut self.out);
    }

    pub(super) fn decide(&mut self, from: ExecutorId, decision: Decision) {
        let id = decision.attempt.query;
        let current = |it: &Query| it.attempt == decision.attempt && it.coordinator() == Some(from);
        if !self.queries.get(&id).is_some_and(current) {
            return;
        }
        match decision.step {
            Some(decision::Step::Wants(wants)) => self.apply_wants(id, wants),
            Some(decision::Step::Deliver(deliver)) => self.deliver(id, deliver),
            Some(decision::Step::Fail(error)) => self.fail_query(id, error),
            None => {}
        }
    }

    fn deliver(&mut self, id: QueryId, deliver: decision::Deliver) {
        let Some(query) = self.queries.get_mut(&id) else { return };
        // If part of the result has just been lost, the coordinator is about to hear of it.
        let Some(result) = query.stages.get(&deliver.result).filter(|it| it.is_whole()) else {
            return;
        };
        query.phase = Phase::Delivering(result.tasks.iter().filter_map(|it| it.holder).collect());
        let result = result.all_locations(query.stage_id(deliver.result), &self.members);
        let finished = query_news::Finished { result, report: deliver.report };
        self.stop_all_tasks(id, Some(deliver.result));
        self.announce_counts();
        let Some(query) = self.queries.get_mut(&id) else { return };
        query.report_progress(self.now, &mut self.out);
        query.tell_planner(query_news::Body::Finished(finished), &mut self.out);
    }

    pub(super) fn fail_query(&mut self, id: QueryId, error: QueryError) {
        let Some(query) = self.queries.get_mut(&id) else { return };
        query.error = Some(error.clone());
        self.stop_all_tasks(id, None);
        self.end_attempt(id, query_news::Body::Failed(error));
    }

    /// Ends the attempt. Its tasks run on, and the next attempt finds them.
    pub(super) fn interrupt(&mut self, id: QueryId, cause: Cause, detail: String) {
        let interruption = Interruption { cause: cause.into(), detail };
        self.end_attempt(id, query_news::Body::Interrupted(interruption));
    }

    fn end_attempt(&mut self, id: QueryId, news: query_news::Body) {
        let Some(query) = self.queries.get_mut(&id) else { return };
        if let Some(coordinator) = query.coordinator() {
            self.out.executor(coordinator, Body::Resign(id));
        }
        query.phase = Phase::AwaitingPlanner;
        query.report_progress(self.now, &mut self.out);
        query.tell_planner(news, &mut self.out);
    }

    fn stop_all_tasks(&mut self, id: QueryId, needed: Option<ebbtide_proto::Fingerprint>) {
        let stages = self.queries.get(&id).into_iter().flat_map(|query| query.stages.keys());
        for fingerprint in stages.copied().collect::<Vec<_>>() {
            self.run_only(StageId { query: id, fingerprint }, &[], needed == Some(fingerprint));
        }
    }

    pub(super) fn end_query(&mut self, id: QueryId) {
        self.stop_all_tasks(id, None);
        // A query that it does not know ended under an earlier scheduler.
        let Some(mut query) = self.queries.remove(id) else { return self.sweep_everywhere(id) };
        query.report_progress(self.now, &mut self.out);
        for participant in &query.participants {
            if let Some(member) = self.members.get_mut(participant) {
                member.holds.retain(|(stage, _)| stage.query != id);
                member.moved_at.retain(|stage, _| stage.query != id);
                self.out.executor(*participant, Body::EndQuery(id));
                self.continue_drain(*participant);
            }
        }
        self.sweep_after(query);
    }

    pub(super) fn report_progress(&mut self) {
        for query in self.queries.values_mut() {
            query.told = 0;
            query.report_progress(self.now, &mut self.out);
        }
    }
}
