//! A fragment: a stage that is still growing. Operators are stacked on it until rows must move.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr, conjunction};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use ebbtide_proto::{Fingerprint, Zone};
use itertools::Itertools;

use super::cut::Finished;
use crate::expr::{Col, Cols, Expr, bind};
use crate::ops::Plan;
use crate::rel::Columns;
use crate::wire;

#[derive(Clone)]
pub struct Fragment {
    pub plan: Plan,
    pub cols: Vec<Col>,
    pub tasks: Vec<Task>,
    pub rows: f64,
    /// Roughly how many bytes it reads, if that bounds its work.
    pub work: Option<f64>,
    pub lineage: Lineage,
    /// Set while it does nothing but read a finished stage, one output after another.
    pub finished: Option<Arc<Finished>>,
    /// Sets of columns whose equal values are all in one task.
    pub together: Vec<Cols>,
    /// Whether its rows are in order, from the first task to the last.
    pub ordered: bool,
}

/// What one task reads.
#[derive(Clone, Default)]
pub struct Task {
    pub shares: Vec<wire::Share>,
    /// Runs of outputs. The task is placed near the first that is not a whole stage.
    pub reads: Vec<(Fingerprint, u32, u32)>,
    /// For some columns of integers, a zone that has all of the task's values.
    pub zones: BTreeMap<Col, Zone>,
}

/// What decides a fragment's output, besides its plan and its tasks.
#[derive(Clone, Default)]
pub struct Lineage {
    pub inputs: Vec<Arc<Finished>>,
    /// The places in the query that it comes from, and the versions of the scalars that it uses.
    pub origins: BTreeSet<u128>,
    pub unrepeatable: bool,
    /// Why it had to be one task.
    pub undivided: Option<String>,
}

impl Task {
    pub fn absorb(&mut self, other: &Task) {
        self.shares.extend(other.shares.iter().cloned());
        self.reads.extend(&other.reads);
        self.zones.extend(&other.zones);
    }
}

impl Lineage {
    pub fn absorb(&mut self, other: Lineage) {
        self.inputs.extend(other.inputs);
        self.origins.extend(other.origins);
        self.unrepeatable |= other.unrepeatable;
        self.undivided = self.undivided.take().or(other.undivided);
    }
}

impl Fragment {
    pub fn new(plan: Plan, cols: Vec<Col>, tasks: Vec<Task>, rows: f64) -> Self {
        let lineage = Lineage::default();
        Self {
            plan,
            cols,
            tasks,
            rows,
            work: None,
            lineage,
            finished: None,
            together: Vec::new(),
            ordered: false,
        }
    }

    pub fn is_one_task(&self) -> bool {
        self.tasks.len() == 1
    }

    pub fn bytes(&self, columns: &Columns) -> f64 {
        match &self.finished {
            Some(finished) => finished.bytes,
            None => self.rows * self.cols.iter().map(|&col| columns[col].width).sum::<f64>(),
        }
    }

    /// Whether rows that agree on `cols` are all in one task.
    pub fn keeps_together(&self, cols: &Cols) -> bool {
        self.is_one_task() || self.together.iter().any(|together| together.is_subset(cols))
    }

    /// Each task's zone of a column, if all are known.
    pub fn zones(&self, col: Col) -> Option<Vec<Zone>> {
        self.tasks.iter().map(|task| task.zones.get(&col).copied()).collect()
    }

    /// Carries what is known of where values lie over to the output of an operator, in which each
    /// of `copies` is a column and the input column that it copies.
    pub fn keep_only(&mut self, copies: &[(Col, Col)]) {
        let copy_of = |col: &Col| copies.iter().find(|it| it.1 == *col).map(|it| it.0);
        self.together =
            self.together.iter().filter_map(|it| it.iter().map(copy_of).collect()).collect();
        for task in &mut self.tasks {
            task.zones =
                task.zones.iter().filter_map(|(col, zone)| Some((copy_of(col)?, *zone))).collect();
        }
    }

    pub fn position(&self, col: Col) -> Result<usize> {
        let position = self.cols.iter().position(|&it| it == col);
        position.ok_or_else(|| internal_datafusion_err!("column {} is not in its input", col.0))
    }

    pub fn column(&self, col: Col) -> Result<Expr> {
        let position = self.position(col)?;
        Ok(Arc::new(Column::new(self.plan.schema().field(position).name(), position)))
    }

    pub fn bind(&self, expr: &Expr) -> Result<Expr> {
        bind(expr, &self.cols, &self.plan.schema())
    }

    /// Puts an operator on top that keeps each row in its task.
    pub fn stack(self, plan: Plan, cols: Vec<Col>) -> Self {
        Self { plan, cols, finished: None, ..self }
    }

    /// Makes each task also read what its twin in `other` reads. A lone task is the twin of all.
    pub fn absorb(&mut self, other: Fragment) {
        let twins = self.tasks.iter_mut().zip(other.tasks.iter().cycle());
        twins.for_each(|(task, twin)| task.absorb(twin));
        self.work = self.work.zip(other.work).map(|(ours, theirs)| ours + theirs);
        self.lineage.absorb(other.lineage);
    }

    pub fn filter(mut self, filters: &[Expr], selectivity: f64) -> Result<Self> {
        if filters.is_empty() {
            return Ok(self);
        }
        let predicate = self.bind(&conjunction(filters.iter().cloned()))?;
        self.lineage.unrepeatable |= is_volatile(&predicate);
        self.rows *= selectivity;
        let (plan, cols) = (FilterExec::try_new(predicate, self.plan.clone())?, self.cols.clone());
        Ok(self.stack(Arc::new(plan), cols))
    }

    /// Sorts the rows of each task, and keeps the first `fetch` of them.
    pub fn sort(self, keys: Vec<PhysicalSortExpr>, fetch: Option<usize>) -> Result<Self> {
        let bound =
            keys.iter().map(|it| Ok(PhysicalSortExpr::new(self.bind(&it.expr)?, it.options)));
        let keys = LexOrdering::new(bound.collect::<Result<Vec<_>>>()?);
        let keys = keys.ok_or_else(|| internal_datafusion_err!("a sort without keys"))?;
        let (plan, cols) =
            (SortExec::new(keys, self.plan.clone()).with_fetch(fetch), self.cols.clone());
        Ok(Self { ordered: false, ..self.stack(Arc::new(plan), cols) })
    }

    /// Keeps the columns in `kept`, and adds computed ones with the given names.
    pub fn project(mut self, kept: &Cols, computed: Vec<(Col, Expr, String)>) -> Result<Self> {
        let kept =
            self.cols.iter().copied().filter(|col| kept.contains(col)).unique().collect_vec();
        if computed.is_empty() && kept.len() == self.cols.len() {
            return Ok(self);
        }
        let schema = self.plan.schema();
        let mut exprs = Vec::new();
        for &col in &kept {
            exprs.push((self.column(col)?, schema.field(self.position(col)?).name().clone()));
        }
        for (_, expr, name) in &computed {
            self.lineage.unrepeatable |= is_volatile(expr);
            exprs.push((self.bind(expr)?, name.clone()));
        }
        let plan = ProjectionExec::try_new(exprs, self.plan.clone())?;
        Ok(self.stack(
            Arc::new(plan),
            kept.into_iter().chain(computed.iter().map(|it| it.0)).collect(),
        ))
    }

    /// Gives exactly `cols`, named as in `names`, for a DataFusion node that reads by position.
    pub fn arrange(self, cols: &[Col], names: &Schema) -> Result<Self> {
        let names = || names.fields().iter().map(|field| field.name().clone());
        if self.cols == cols
            && names().eq(self.plan.schema().fields().iter().map(|it| it.name().clone()))
        {
            return Ok(self);
        }
        let exprs: Vec<_> = cols.iter().map(|&col| self.column(col)).try_collect()?;
        let plan = ProjectionExec::try_new(exprs.into_iter().zip(names()), self.plan.clone())?;
        Ok(self.stack(Arc::new(plan), cols.to_vec()))
    }
}
