//! Feeds batches to groups.
//!
//! Where keys are computed, or there are several grouping sets, rows are first grouped by the
//! columns that the keys read. Keys and sets are then made for each of those groups, not each row.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, new_null_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::Result;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::{
    AggregateExec, AggregateInputMode, aggregate_expressions, evaluate_group_by,
};
use itertools::Itertools;

use super::choice;
use super::groups::{Drained, Groups, Inputs};
use super::keys::stored_type;
use crate::batch::with_schema;
use crate::expr::{Expr, as_col};

/// The groups by columns are passed on once there are this many, while they still fit in cache.
const MOST_BY_COLUMNS: usize = 1 << 15;
/// Grouping by columns goes on only if it leaves at most one row in this many.
const LEAST_GAIN: usize = 4;

pub struct Grouper {
    exec: AggregateExec,
    arguments: Vec<Vec<Expr>>,
    by_columns: Option<ByColumns>,
    groups: Groups,
    /// How many rows have gone to `groups`, counting each grouping set.
    pub rows: usize,
}

struct ByColumns {
    columns: Vec<usize>,
    groups: Groups,
    rows: usize,
}

impl Grouper {
    pub fn new(exec: &AggregateExec) -> Result<Self> {
        let (grouping, input, functions) =
            (exec.group_expr(), exec.input().schema(), exec.aggr_expr());
        let keys = grouping.input_exprs();
        let columns = keys.iter().flat_map(collect_columns).map(|it| it.index());
        let columns = columns.sorted().dedup().collect_vec();
        let types = columns.iter().map(|&it| input.field(it).data_type().clone()).collect_vec();
        let saves_work = !grouping.is_single() || keys.iter().any(|key| as_col(key).is_none());
        let is_possible =
            !keys.iter().any(is_volatile) && types.iter().all(|it| stored_type(it).is_some());
        let by_columns = (saves_work && is_possible).then(|| Groups::new(types, functions));
        let by_columns =
            by_columns.transpose()?.map(|groups| ByColumns { columns, groups, rows: 0 });
        Ok(Self {
            exec: exec.clone(),
            arguments: aggregate_expressions(functions, exec.mode(), grouping.num_group_exprs())?,
            by_columns,
            groups: Groups::new(key_types(exec), functions)?,
            rows: 0,
        })
    }

    pub fn len(&self) -> usize {
        self.groups.len()
    }

    pub fn bytes(&self) -> usize {
        self.groups.bytes() + self.by_columns.as_ref().map_or(0, |it| it.groups.bytes())
    }

    pub fn push(&mut self, batch: &RecordBatch) -> Result<()> {
        let (inputs, rows) = (self.inputs(batch)?, batch.num_rows());
        let Some(first) = &mut self.by_columns else { return self.add(batch, &inputs) };
        first.groups.add(batch.project(&first.columns)?.columns(), &inputs, rows)?;
        first.rows += rows;
        if first.groups.len() >= MOST_BY_COLUMNS {
            let pays = first.rows >= LEAST_GAIN * first.groups.len();
            self.pass_on()?;
            self.by_columns.take_if(|_| !pays);
        }
        Ok(())
    }

    /// Each row as a group of its own, in each grouping set.
    pub fn ungrouped(&self, batch: &RecordBatch) -> Result<Vec<Drained>> {
        let states = self.groups.as_states(self.inputs(batch)?)?;
        let sets = evaluate_group_by(self.exec.group_expr(), batch)?;
        Ok(sets.into_iter().map(|keys| (keys, states.clone())).collect())
    }

    /// Nothing if there is no group.
    pub fn drain(&mut self, results: bool) -> Result<Option<Drained>> {
        self.pass_on()?;
        self.rows = 0;
        (self.groups.len() > 0).then(|| self.groups.drain(results)).transpose()
    }

    fn add(&mut self, batch: &RecordBatch, inputs: &Inputs) -> Result<()> {
        for keys in evaluate_group_by(self.exec.group_expr(), batch)? {
            self.groups.add(&keys, inputs, batch.num_rows())?;
            self.rows += batch.num_rows();
        }
        Ok(())
    }

    fn pass_on(&mut self) -> Result<()> {
        let Some(first) = self.by_columns.as_mut().filter(|it| it.rows > 0) else { return Ok(()) };
        let (rows, (keys, states)) = (first.groups.len(), first.groups.drain(false)?);
        let batch = at_places(keys, &first.columns, &self.exec.input().schema(), rows)?;
        first.rows = 0;
        self.add(&batch, &Inputs::States(states))
    }

    fn inputs(&self, batch: &RecordBatch) -> Result<Inputs> {
        let rows = batch.num_rows();
        let all = self.arguments.iter().zip(self.exec.filter_expr()).map(|(arguments, filter)| {
            let filter = filter.as_ref().filter(|_| self.is_raw());
            let filter = filter.map(|it| it.evaluate(batch)?.into_array(rows)).transpose()?;
            let filter = filter.map(|passed| passed.as_boolean().clone());
            // A filter may be what keeps an argument from failing.
            let value = |argument: &Expr| match &filter {
                Some(filter) => argument.evaluate_selection(batch, filter)?.into_array(rows),
                None => choice::evaluate(argument, batch),
            };
            Ok((arguments.iter().map(value).collect::<Result<Vec<_>>>()?, filter))
        });
        let all = all.collect::<Result<Vec<_>>>()?;
        Ok(match self.is_raw() {
            true => Inputs::Raw(all),
            false => Inputs::States(all.into_iter().map(|(states, _)| states).collect()),
        })
    }

    fn is_raw(&self) -> bool {
        self.exec.mode().input_mode() == AggregateInputMode::Raw
    }
}

pub fn key_types(exec: &AggregateExec) -> Vec<DataType> {
    let keys = 0..exec.group_expr().num_group_exprs();
    keys.map(|key| exec.schema().field(key).data_type().clone()).collect()
}

/// A batch that has `columns` where `input` has them, and nothing in the other places.
fn at_places(
    columns: Vec<ArrayRef>,
    places: &[usize],
    input: &SchemaRef,
    rows: usize,
) -> Result<RecordBatch> {
    let nothing = Arc::new(Field::new("", DataType::Null, true));
    let mut fields = vec![nothing; input.fields().len()];
    let mut arrays = vec![new_null_array(&DataType::Null, rows); fields.len()];
    for (column, &place) in columns.into_iter().zip(places) {
        (fields[place], arrays[place]) = (input.fields()[place].clone(), column);
    }
    Ok(with_schema(&Schema::new(fields).into(), arrays, rows)?)
}
