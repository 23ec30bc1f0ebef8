//! Walks a query from the top, and hands each kind of relation to its rule.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use datafusion::common::{Result, ScalarValue, exec_err};
use ebbtide_proto::Fingerprint;
use futures::FutureExt;
use futures::future::{BoxFuture, try_join_all};
use parking_lot::Mutex;

use super::board::Board;
use super::cut::Finished;
use super::early_aggregate::EarlyAggregate;
use super::fragment::Fragment;
use super::key_filter::KeyFilter;
use crate::expr::{Col, Cols, columns};
use crate::rel::estimate::selectivity;
use crate::rel::{Columns, Kind, Rel, Shared};
use crate::wire;
use crate::wire::{Layout, Tuning};

type Once = Arc<tokio::sync::OnceCell<Arc<Finished>>>;

pub struct Stager {
    pub columns: Columns,
    pub tuning: Tuning,
    pub board: Arc<Mutex<Board>>,
    pub is_dry: bool,
    /// Whether the query reads so little that it runs as one task.
    pub is_small: bool,
    shared: Mutex<HashMap<usize, Once>>,
    ids: AtomicU32,
}

/// What a parent asks of a relation.
#[derive(Clone, Default)]
pub struct Ask {
    /// The fragment may have more columns than these.
    pub cols: Cols,
    /// Rows that fail these will be dropped later, so the relation may drop them now.
    pub key_filters: Vec<KeyFilter>,
    /// The versions of the scalar subqueries whose values are in its expressions.
    pub scalars: Vec<u128>,
}

impl Ask {
    /// Asks `input` for what it has of these columns and `more`, with the filters that it can apply.
    pub fn of(&self, input: &Rel, more: impl IntoIterator<Item = Col>) -> Self {
        let cols = input.among(&self.cols.iter().copied().chain(more).collect());
        let key_filters = self.key_filters.iter().filter(|it| input.has(it.col)).cloned().collect();
        Self { cols, key_filters, scalars: self.scalars.clone() }
    }

    /// Asks `input` for all of its own columns and rows.
    pub fn all_of(&self, input: &Rel) -> Self {
        Self {
            cols: input.cols.iter().copied().collect(),
            key_filters: Vec::new(),
            scalars: self.scalars.clone(),
        }
    }
}

impl Stager {
    pub fn new(query: &Rel, columns: Columns, tuning: Tuning, board: Arc<Mutex<Board>>) -> Self {
        let tuning =
            Tuning { cores: tuning.cores.max(1), split_bytes: tuning.split_bytes.max(1), ..tuning };
        let is_small =
            tuning.small_query_bytes > 0 && scanned_bytes(query) <= tuning.small_query_bytes;
        let is_dry = board.lock().is_dry;
        Self {
            columns,
            tuning,
            board,
            is_dry,
            is_small,
            shared: Mutex::default(),
            ids: AtomicU32::new(0),
        }
    }

    /// Numbers a leaf or a shared value. The numbers mean nothing outside their stage.
    pub fn next_id(&self) -> u32 {
        self.ids.fetch_add(1, Ordering::Relaxed)
    }

    /// Plans the whole query, and returns its last stage, whose outputs in task order are the result.
    pub async fn result(&self, query: &Rel) -> Result<Fingerprint> {
        let fragment = self.exactly(query, &Ask::default()).await?;
        let layout = Layout::whole(&fragment);
        Ok(self.post(fragment, &layout)?.0)
    }

    /// A relation with exactly its own columns, in their order.
    async fn exactly(&self, rel: &Rel, ask: &Ask) -> Result<Fragment> {
        self.plan(rel, ask.all_of(rel)).await?.arrange(&rel.cols, &self.columns.schema(&rel.cols))
    }

    pub fn plan<'a>(&'a self, rel: &'a Rel, ask: Ask) -> BoxFuture<'a, Result<Fragment>> {
        self.plan_below(None, rel, ask)
    }

    /// Plans the input of an aggregate, which inner joins may begin early.
    pub fn plan_below<'a>(
        &'a self,
        aggregate: Option<&'a EarlyAggregate<'a>>,
        rel: &'a Rel,
        ask: Ask,
    ) -> BoxFuture<'a, Result<Fragment>> {
        async move {
            let scalars = ask.scalars.clone();
            let mut fragment = self.apply_rule(aggregate, rel, ask).await?;
            fragment.lineage.origins.extend(scalars);
            Ok(fragment)
        }
        .boxed()
    }

    async fn apply_rule(
        &self,
        above: Option<&EarlyAggregate<'_>>,
        rel: &Rel,
        mut ask: Ask,
    ) -> Result<Fragment> {
        match &rel.kind {
            Kind::Scan(scan) => self.scan(scan, rel.estimate.rows, ask),
            Kind::Filter(input, filters) => {
                let input = self.plan(input, ask.of(input, columns(filters))).await?;
                input.filter(filters, selectivity(filters, &self.columns))
            }
            Kind::Project(input, computed) => {
                let wanted = computed.iter().filter(|(col, _)| ask.cols.contains(col));
                let fragment = self
                    .plan(input, ask.of(input, columns(wanted.clone().map(|it| &it.1))))
                    .await?;
                let named = wanted.map(|(col, expr)| {
                    (*col, expr.clone(), self.columns[*col].field.name().clone())
                });
                let fragment = fragment.project(&ask.cols, named.collect())?;
                ask.key_filters.retain(|filter| !input.has(filter.col));
                self.filter_keys(fragment, ask.key_filters)
            }
            Kind::InnerJoins(joins) => self.inner_joins(joins, ask, above).await,
            Kind::Join(left, right, join) => self.other_join(left, right, join, ask).await,
            Kind::Aggregate(input, aggregate) => self.aggregate(input, aggregate, ask).await,
            Kind::Sort(input, sort) => self.sort(input, sort, ask).await,
            Kind::Limit { input, skip, fetch } => self.limit(input, *skip, *fetch, ask).await,
            Kind::Union(inputs, cols) => self.union(inputs, cols, ask).await,
            Kind::Opaque(inputs, opaque) => {
                self.opaque(inputs, opaque, rel.estimate.rows, ask).await
            }
            Kind::WithScalars(input, subqueries, results) => {
                let values =
                    try_join_all(subqueries.iter().map(|(rel, _)| self.scalar(rel, &ask))).await?;
                for ((_, index), (value, version)) in subqueries.iter().zip(values) {
                    value.map(|value| results.set(*index, value)).transpose()?;
                    ask.scalars.push(version);
                }
                self.plan(input, ask).await
            }
            Kind::Shared(shared, cols) => {
                let mut fragment =
                    self.read_outputs(self.run_once(shared, &ask).await?, cols.clone());
                fragment.lineage.origins.extend(cols.iter().map(|col| col.0 as u128));
                if self.is_small {
                    fragment = self.gather(fragment).await?;
                }
                self.filter_keys(fragment, ask.key_filters)
            }
        }
    }

    /// Runs a scalar subquery. Returns its value, unless stages are only being shown, and its version.
    async fn scalar(&self, rel: &Rel, ask: &Ask) -> Result<(Option<ScalarValue>, u128)> {
        let fragment = self.exactly(rel, ask).await?;
        let layout = Layout { scalar: true, ..Layout::whole(&fragment) };
        let finished = self.cut(fragment, layout).await?;
        let value = match finished.summaries.iter().find_map(|(_, summary)| summary.scalar.as_ref())
        {
            _ if self.is_dry => None,
            _ if finished.rows > 1.0 => {
                return exec_err!("Scalar subquery returned more than one row");
            }
            // A `Float16` is decoded as a `Float32`.
            Some(value) => {
                Some(wire::decode_scalar(value)?.cast_to(finished.schema.field(0).data_type())?)
            }
            None => Some(ScalarValue::try_from(finished.schema.field(0).data_type())?),
        };
        Ok((value, finished.version))
    }

    async fn run_once(&self, shared: &Shared, ask: &Ask) -> Result<Arc<Finished>> {
        let once = self.shared.lock().entry(shared.id).or_default().clone();
        let run = async {
            let fragment = self.exactly(&shared.rel, ask).await?;
            let layout = Layout::whole(&fragment);
            self.cut(fragment, layout).await
        };
        tokio::task::coop::unconstrained(once.get_or_try_init(|| run)).await.cloned()
    }
}

fn scanned_bytes(rel: &Rel) -> u64 {
    match &rel.kind {
        Kind::Scan(scan) => super::scan::group_sizes(scan).sum::<f64>() as u64,
        Kind::Filter(input, _) | Kind::Project(input, _) | Kind::Aggregate(input, _) => {
            scanned_bytes(input)
        }
        Kind::Sort(input, _) | Kind::Limit { input, .. } => scanned_bytes(input),
        Kind::InnerJoins(crate::rel::InnerJoins { inputs, .. })
        | Kind::Union(inputs, _)
        | Kind::Opaque(inputs, _) => inputs.iter().map(scanned_bytes).sum(),
        Kind::Join(left, right, _) => scanned_bytes(left) + scanned_bytes(right),
        Kind::WithScalars(input, subqueries, _) => {
            scanned_bytes(input) + subqueries.iter().map(|(rel, _)| scanned_bytes(rel)).sum::<u64>()
        }
        Kind::Shared(shared, _) => scanned_bytes(&shared.rel),
    }
}
