//! A model of the planner's stream to the scheduler, around the real [`Link`].

mod attempts;

use std::collections::{BTreeMap, BTreeSet};

use ebbtide_proto::member::State;
use ebbtide_proto::{ExecutorId, Members, QueryId, from_planner, to_planner};
use ebbtide_recovery::link::Link;
use ebbtide_scheduler::state::{Input, PlannerId};

use crate::agenda::{Due, Time};
use crate::network::{Message, Node, StreamId, Way};
use crate::promises::End;
use crate::world::World;
use attempts::Running;

#[derive(Default)]
pub struct Planner {
    pub is_up: bool,
    pub stream: Option<StreamId>,
    pub condemned: BTreeSet<ExecutorId>,
    alive: BTreeSet<ExecutorId>,
    queries: BTreeMap<usize, Running>,
    link: Link,
}

pub fn query_id(index: usize) -> QueryId {
    (index as u128).into()
}

pub fn query_index(id: QueryId) -> usize {
    id.low as usize
}

impl World<'_> {
    pub fn start_planner(&mut self) {
        self.planner.is_up = true;
        self.agenda.after(0, Due::Dial(Node::Planner));
    }

    pub fn stop_planner(&mut self) {
        let stopped = std::mem::take(&mut self.planner);
        self.stop_jobs(Node::Planner, |_| true);
        self.audit.forget_planner();
        stopped.stream.into_iter().for_each(|stream| self.reset(stream));
        stopped.queries.into_keys().for_each(|query| self.audit_end(query, End::PlannerDied));
    }

    pub fn connect_planner(&mut self) {
        if !self.planner.is_up || self.planner.stream.is_some() {
            return;
        }
        let stream = self.network.streams.len();
        let id = PlannerId(stream as u64);
        self.network.open(Node::Planner, self.scheduler.number, Input::PlannerGone(id));
        self.planner.stream = Some(stream);
        self.send(stream, Way::Up, Message::Input(Input::PlannerJoined(id)));
        let sent = self.planner.link.connect(self.agenda.instant());
        self.tell_scheduler(sent);
    }

    fn tell_scheduler(&mut self, bodies: impl IntoIterator<Item = from_planner::Body>) {
        let Some(stream) = self.planner.stream else { return };
        for body in bodies {
            let input = Input::Planner(PlannerId(stream as u64), body);
            self.send(stream, Way::Up, Message::Input(input));
        }
    }

    pub fn hand_to_planner(&mut self, stream: StreamId, sent: Time, message: Message) {
        use to_planner::Body;
        let link = &mut self.planner.link;
        let have_news = match message {
            _ if self.planner.stream != Some(stream) => return,
            Message::News(Body::Members(members)) => return self.list(members),
            Message::News(Body::Timeline(_)) => return,
            Message::News(Body::Event(event)) => Vec::from_iter(link.see(&event)),
            Message::News(Body::News(news)) => {
                Vec::from_iter(news.body.and_then(|body| link.hear(news.attempt, body)))
            }
            _ => {
                self.planner.stream = None;
                self.close(stream, Way::Up);
                self.redial(Node::Planner);
                self.planner.link.lose_scheduler(self.agenda.instant())
            }
        };
        have_news.into_iter().for_each(|query| self.attend(query, sent));
    }

    fn list(&mut self, Members { whole, members }: Members) {
        if whole {
            self.planner.alive.clear();
        }
        for member in members {
            let id = member.holder.id;
            match member.state() {
                State::Alive => self.planner.alive.insert(id),
                _ => self.planner.alive.remove(&id),
            };
            if member.state() == State::Dead {
                self.planner.condemned.insert(id);
                self.hang_up_on(Node::Planner, id);
            }
        }
    }
}
