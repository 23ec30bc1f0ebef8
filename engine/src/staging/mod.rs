//! Cuts a pinned query into stages, each planned from the measurements of those before it.
//!
//! The rules are `async` functions that stop wherever they need a stage's measurements. They do no
//! I/O: [`Staging`] polls them by hand, so they form a state machine whose only inputs are the
//! pinned query and the records of finished stages. A new coordinator runs the same rules from the
//! top, arrives at the same fingerprints, and finds those stages done.

mod aggregate;
mod board;
mod cut;
mod early_aggregate;
mod explain;
mod fingerprint;
mod fragment;
mod inner_joins;
mod join;
mod join_plan;
mod key_filter;
mod moves;
mod opaque;
mod order;
mod rules;
mod scan;
mod sending;
mod sizes;
mod skew;
mod union;
mod zones;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use bytes::Bytes;
use datafusion::common::Result;
use ebbtide_proto::{Fingerprint, QueryError, StageReport};
use ebbtide_recovery::progress::{Graph, Progress};
use futures::FutureExt;
use futures::future::BoxFuture;
use futures::task::{ArcWake, waker};
use parking_lot::Mutex;

use crate::error::query_error;
use crate::{codec, rel, wire};
use board::Board;
use rules::Stager;

pub struct Staging {
    query: wire::PinnedQuery,
    board: Arc<Mutex<Board>>,
    state: State,
}

enum State {
    Planning(BoxFuture<'static, Result<Fingerprint>>),
    Planned(Fingerprint),
}

impl Staging {
    pub fn new(pinned: Bytes) -> Result<Self, QueryError> {
        Self::start(wire::parse(pinned).map_err(|error| query_error(&error))?, Board::default())
    }

    fn start(query: wire::PinnedQuery, board: Board) -> Result<Self, QueryError> {
        let import = || rel::import(&codec::decode(&query.plan)?);
        let (rel, columns) = import().map_err(|error| query_error(&error))?;
        let board = Arc::new(Mutex::new(board));
        let stager = Stager::new(&rel, columns, query.tuning, board.clone());
        let state = State::Planning(async move { stager.result(&rel).await }.boxed());
        Ok(Self { query, board, state })
    }

    /// Plans as far as the finished stages allow.
    pub fn advance(&mut self, progress: &Progress) -> Result<Graph, QueryError> {
        if self.board.lock().is_outdated(progress) {
            *self = Self::start(self.query.clone(), Board::default())?;
        }
        let woken = Arc::new(Woken(AtomicBool::new(false)));
        while let State::Planning(rules) = &mut self.state {
            match rules.poll_unpin(&mut Context::from_waker(&waker(woken.clone()))) {
                Poll::Ready(result) => {
                    self.state = State::Planned(result.map_err(|it| query_error(&it))?)
                }
                Poll::Pending => {
                    self.board.lock().answer(progress);
                    if !woken.0.swap(false, Ordering::Relaxed) {
                        break;
                    }
                }
            }
        }
        Ok(self.board.lock().graph(match self.state {
            State::Planning(_) => None,
            State::Planned(result) => Some(result),
        }))
    }

    /// Each stage with its measurements, if the query asked for them.
    pub fn report(&self, progress: &Progress) -> Vec<StageReport> {
        if self.query.analyze { explain::report(&self.board.lock(), progress) } else { Vec::new() }
    }
}

/// The stages that a query would have if every estimate came true.
pub fn explain(pinned: Bytes) -> Result<Vec<StageReport>, QueryError> {
    let query = wire::parse(pinned).map_err(|error| query_error(&error))?;
    let (mut staging, nothing_has_run) =
        (Staging::start(query, Board::dry())?, Progress::default());
    staging.advance(&nothing_has_run)?;
    Ok(explain::report(&staging.board.lock(), &nothing_has_run))
}

struct Woken(AtomicBool);

impl ArcWake for Woken {
    fn wake_by_ref(this: &Arc<Self>) {
        this.0.store(true, Ordering::Relaxed);
    }
}
