//! What is remembered of one query: a row of `system.queries`.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use ebbtide_proto::event::Kind;
use ebbtide_proto::{Event, ExecutorId, QueryError, QueryId, Totals, query_error};

use super::secrets::before_secret;

/// How much of a query's text, or of its error, is remembered.
const TEXT_BYTES: usize = 8 << 10;
const WITHHELD: &str = "only the client was told why, since the statement may hold a key";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Queued,
    Running,
    Finished,
    Failed,
    Cancelled,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Finished => "finished",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }

    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

#[derive(Clone)]
pub struct Record {
    pub id: QueryId,
    pub sql: Arc<str>,
    /// Whether its text may hold a key, which its error could quote.
    has_secret: bool,
    pub user: Arc<str>,
    pub state: State,
    pub coordinator: Option<ExecutorId>,
    pub attempts: u32,
    pub submitted: SystemTime,
    pub(super) began: Instant,
    took: Option<Duration>,
    pub rows: Option<u64>,
    pub error: Option<Arc<str>>,
    pub totals: Totals,
    pub notices: u64,
    pub moves: u64,
    pub checkpoints: u64,
    pub reruns: u64,
    pub second_attempts: u64,
    pub lost_micros: u64,
}

impl Record {
    pub(super) fn new(id: QueryId, sql: &str, user: Arc<str>) -> Self {
        Self {
            id,
            sql: remembered(sql),
            has_secret: before_secret(sql).is_some(),
            user,
            state: State::Queued,
            coordinator: None,
            attempts: 0,
            submitted: SystemTime::now(),
            began: Instant::now(),
            took: None,
            rows: None,
            error: None,
            totals: Totals::default(),
            notices: 0,
            moves: 0,
            checkpoints: 0,
            reruns: 0,
            second_attempts: 0,
            lost_micros: 0,
        }
    }

    pub fn start(&mut self, coordinator: ExecutorId) {
        (self.state, self.coordinator) = (State::Running, Some(coordinator));
    }

    pub fn elapsed(&self) -> Duration {
        self.took.unwrap_or_else(|| self.began.elapsed())
    }

    pub(super) fn end(&mut self, outcome: Result<u64, &QueryError>) {
        self.took = Some(self.elapsed());
        match outcome {
            Ok(rows) => (self.state, self.rows) = (State::Finished, Some(rows)),
            Err(error) if error.kind() == query_error::Kind::Cancelled => {
                self.state = State::Cancelled
            }
            Err(error) => {
                let message = if self.has_secret { WITHHELD } else { &error.message };
                (self.state, self.error) = (State::Failed, Some(remembered(message)))
            }
        }
    }

    pub(super) fn count(&mut self, event: &Event) {
        self.lost_micros += event.lost_micros;
        let counter = match event.kind() {
            Kind::Notice => &mut self.notices,
            Kind::Move => &mut self.moves,
            Kind::Checkpoint => &mut self.checkpoints,
            Kind::TaskRetry | Kind::Recompute => &mut self.reruns,
            Kind::SecondAttempt => &mut self.second_attempts,
            _ => return,
        };
        *counter += u64::from(event.count);
    }
}

fn remembered(text: &str) -> Arc<str> {
    match before_secret(text) {
        Some(start) => format!("{}...", clip(start, TEXT_BYTES)).into(),
        None => clip(text, TEXT_BYTES).into(),
    }
}

/// At most the first `bytes` of a text.
pub fn clip(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}
