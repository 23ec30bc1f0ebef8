//! Reads DataFusion's one-partition plan as relational algebra.
//!
//! A node that is not known here is kept whole and runs as one task, so an unknown node can make a
//! query slow but never wrong.

mod join;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::FieldRef;
use datafusion::common::{JoinType, NullEquality, Result, internal_datafusion_err};
use datafusion::physical_expr::split_conjunction;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use datafusion::physical_plan::materialized_cte::{MaterializedCteExec, MaterializedCteScanExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::scalar_subquery::ScalarSubqueryExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::unnest::UnnestExec;
use itertools::Itertools;

use super::estimate::{self, Estimate, selectivity};
use super::repeats::Repeats;
use super::shapes::{partial_aggregate, reads_work_table, window_keys};
use super::{Aggregate, Col, ColumnInfo, Columns, Kind, Opaque, Rel, Scan, Shared, Sort, Spread};
use crate::expr::{Expr, as_col, lift};
use crate::ops::{Node, Plan};
use crate::wire::node::Op;

/// The size assumed of a leaf that is not a table.
const UNKNOWN_ROWS: f64 = 1000.0;

pub fn import(plan: &Plan) -> Result<(Rel, Columns)> {
    let mut importer = Importer { repeats: Repeats::find(plan)?, ..Importer::default() };
    Ok((importer.rel(plan)?, importer.columns))
}

#[derive(Default)]
struct Importer {
    columns: Columns,
    repeats: Repeats,
    /// By the number of the repeated subplan.
    repeated: HashMap<usize, Arc<Shared>>,
    /// By the id of the CTE.
    materialized: HashMap<u64, Arc<Shared>>,
    ids: usize,
}

impl Importer {
    fn rel(&mut self, plan: &Plan) -> Result<Rel> {
        let Some(number) = self.repeats.number(plan) else { return self.node(plan) };
        if !self.repeated.contains_key(&number) {
            let shared = self.node(plan).map(|rel| self.share(rel))?;
            self.repeated.insert(number, shared);
        }
        Ok(self.use_shared(self.repeated[&number].clone()))
    }

    fn node(&mut self, plan: &Plan) -> Result<Rel> {
        if reads_work_table(plan) {
            self.opaque(plan, |_| Ok(Spread::Not))
        } else if let Some(Node { op: Op::Table(table), .. }) = plan.downcast_ref() {
            Ok(self.scan(plan, table))
        } else if let Some(Node { op: Op::Write(write), .. }) = plan.downcast_ref() {
            self.opaque(plan, |_| {
                Ok(if write.one_file { Spread::Not } else { Spread::Unrepeatably })
            })
        } else if let Some(filter) =
            plan.downcast_ref::<FilterExec>().filter(|it| it.fetch().is_none())
        {
            let mut input = self.rel(filter.input())?;
            let filters = conjuncts(&self.lift(filter.predicate(), &mut input)?);
            Ok(select(self.filter(input, filters), filter.projection().as_deref()))
        } else if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
            let (input, schema) = (self.rel(projection.input())?, plan.schema());
            let exprs =
                projection.expr().iter().map(|it| &it.expr).zip(schema.fields().iter().cloned());
            let (input, cols) = self.compute(input, exprs.collect())?;
            Ok(Rel { cols, ..input })
        } else if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
            let not_in = join.null_aware.then_some(join.null_aware_value_keys.max(1));
            let rel = self.join(
                plan,
                join.join_type,
                join.on(),
                join.filter(),
                join.null_equality,
                not_in,
            )?;
            Ok(select(rel, join.projection.as_deref()))
        } else if let Some(join) = plan.downcast_ref::<NestedLoopJoinExec>() {
            let rel = self.join(
                plan,
                *join.join_type(),
                &[],
                join.filter(),
                NullEquality::NullEqualsNothing,
                None,
            )?;
            Ok(select(rel, join.projection().as_deref()))
        } else if plan.is::<CrossJoinExec>() {
            self.join(plan, JoinType::Inner, &[], None, NullEquality::NullEqualsNothing, None)
        } else if let Some(partial) = partial_aggregate(plan) {
            self.aggregate(plan, partial)
        } else if let Some(sort) = plan.downcast_ref::<SortExec>() {
            let input = self.rel(sort.input())?;
            let (input, cols) =
                self.keys(input, sort.input(), sort.expr().iter().map(|key| &key.expr))?;
            let keys = cols.into_iter().zip(sort.expr().iter().map(|key| key.options)).collect();
            let estimate = input.estimate.capped(sort.fetch());
            Ok(wrap(input, estimate, |input| Kind::Sort(input, Sort { keys, fetch: sort.fetch() })))
        } else if let Some(limit) = plan.downcast_ref::<GlobalLimitExec>() {
            let (input, skip, fetch) = (self.rel(limit.input())?, limit.skip(), limit.fetch());
            let estimate = input.estimate.capped(fetch);
            Ok(wrap(input, estimate, |input| Kind::Limit { input, skip, fetch }))
        } else if plan.is::<LocalLimitExec>() || plan.is::<RepartitionExec>() {
            self.rel(plan.children()[0])
        } else if plan.is::<UnionExec>() {
            let inputs = self.children(plan)?;
            let rows = inputs.iter().map(|input| input.estimate.rows).sum();
            let cols = self.fresh(plan.schema().fields(), rows);
            Ok(Rel {
                cols: cols.clone(),
                estimate: Estimate::whole(rows),
                kind: Kind::Union(inputs, cols),
            })
        } else if let Some(scalars) = plan.downcast_ref::<ScalarSubqueryExec>() {
            let subqueries =
                scalars.subqueries().iter().map(|it| Ok((self.rel(&it.plan)?, it.index)));
            let subqueries = subqueries.collect::<Result<_>>()?;
            let input = self.rel(scalars.input())?;
            let estimate = input.estimate;
            Ok(wrap(input, estimate, |input| {
                Kind::WithScalars(input, subqueries, scalars.results().clone())
            }))
        } else if let Some(cte) = plan.downcast_ref::<MaterializedCteExec>() {
            let shared = self.rel(cte.body()).map(|rel| self.share(rel))?;
            self.materialized.insert(cte.buffer().id(), shared);
            self.rel(plan.children()[1])
        } else if let Some(scan) = plan.downcast_ref::<MaterializedCteScanExec>() {
            let shared = self.materialized.get(&scan.id()).cloned();
            Ok(self.use_shared(
                shared
                    .ok_or_else(|| internal_datafusion_err!("a CTE is read before it is made"))?,
            ))
        } else if let Some(keys) = window_keys(plan).filter(|keys| !keys.is_empty()) {
            self.opaque(plan, |cols| {
                Ok(Spread::By(keys.iter().map(|key| lift(key, cols)).try_collect()?))
            })
        } else {
            self.opaque(plan, |_| {
                Ok(if plan.is::<UnnestExec>() { Spread::Freely } else { Spread::Not })
            })
        }
    }

    fn lift(&mut self, expr: &Expr, input: &mut Rel) -> Result<Expr> {
        super::file_functions::resolve(lift(expr, &input.cols)?, input, &mut self.columns)
    }

    fn children(&mut self, plan: &Plan) -> Result<Vec<Rel>> {
        plan.children().into_iter().map(|child| self.rel(child)).collect()
    }

    fn fresh<'a>(
        &mut self,
        fields: impl IntoIterator<Item = &'a FieldRef>,
        distinct: f64,
    ) -> Vec<Col> {
        let info = |field: &FieldRef| {
            let width = crate::numbers::width(field.data_type(), None);
            ColumnInfo { field: field.clone(), distinct: distinct.max(1.0), range: None, width }
        };
        fields.into_iter().map(|field| self.columns.add(info(field))).collect()
    }

    fn scan(&mut self, plan: &Plan, table: &crate::wire::Table) -> Rel {
        let schema = plan.schema();
        let infos = schema.fields().iter().zip(&table.columns).map(|(field, column)| ColumnInfo {
            field: field.clone(),
            distinct: column.distinct,
            range: column.min.zip(column.max),
            width: crate::numbers::width(field.data_type(), Some(column.width)),
        });
        let cols: Vec<_> = infos.map(|info| self.columns.add(info)).collect();
        let scan = Scan { table: table.clone(), cols: cols.clone(), filters: Vec::new() };
        Rel { cols, estimate: estimate::scan(&scan, &self.columns), kind: Kind::Scan(scan) }
    }

    fn filter(&self, mut input: Rel, filters: Vec<Expr>) -> Rel {
        let estimate = input.estimate.filtered(selectivity(&filters, &self.columns));
        match &mut input.kind {
            // Such a test must see each row once, so it cannot be moved or run on a dictionary.
            _ if filters.iter().any(is_volatile) => {
                wrap(input, estimate, |input| Kind::Filter(input, filters))
            }
            Kind::Scan(scan) => {
                scan.filters.extend(filters);
                Rel { estimate: estimate::scan(scan, &self.columns), ..input }
            }
            Kind::InnerJoins(joins) => {
                joins.filters.extend(filters);
                Rel { estimate, ..input }
            }
            _ => wrap(input, estimate, |input| Kind::Filter(input, filters)),
        }
    }

    /// Makes a column of each expression that is not one already. `input` keeps its `cols`.
    fn compute(
        &mut self,
        mut input: Rel,
        exprs: Vec<(&Expr, FieldRef)>,
    ) -> Result<(Rel, Vec<Col>)> {
        let (mut cols, mut computed) = (Vec::new(), Vec::new());
        for (expr, field) in exprs {
            let expr = self.lift(expr, &mut input)?;
            cols.push(as_col(&expr).unwrap_or_else(|| {
                let sources = crate::expr::columns([&expr]);
                let distinct =
                    sources.iter().map(|&col| self.columns[col].distinct).product::<f64>();
                let col = self.fresh([&field], distinct.min(input.estimate.rows))[0];
                computed.push((col, expr));
                col
            }));
        }
        let estimate = input.estimate;
        Ok((
            if computed.is_empty() {
                input
            } else {
                wrap(input, estimate, |it| Kind::Project(it, computed))
            },
            cols,
        ))
    }

    fn keys<'a>(
        &mut self,
        input: Rel,
        of: &Plan,
        keys: impl Iterator<Item = &'a Expr>,
    ) -> Result<(Rel, Vec<Col>)> {
        let keys = keys.map(|key| Ok((key, key.return_field(&of.schema())?)));
        self.compute(input, keys.collect::<Result<_>>()?)
    }

    fn aggregate(&mut self, plan: &Plan, partial: &Plan) -> Result<Rel> {
        let mut aggregate = Aggregate {
            partial: partial.clone(),
            output: Vec::new(),
            keys: Vec::new(),
            states: Vec::new(),
        };
        let input = self.rel(aggregate.exec().input())?;
        let estimate = estimate::aggregate(&input, aggregate.exec(), &self.columns);
        aggregate.output = self.fresh(plan.schema().fields(), estimate.rows);
        let grouping = aggregate.exec().group_expr().clone();
        let states = &partial.schema().fields().clone()[grouping.num_group_exprs()..];
        aggregate.states = self.fresh(states, estimate.rows);
        for ((key, _), &output) in grouping.expr().iter().zip(&aggregate.output) {
            if let Some(position) = as_col(key).filter(|_| grouping.is_single()) {
                let source = input.cols[position.0];
                let field = self.columns[output].field.clone();
                self.columns.all[output.0] = ColumnInfo { field, ..self.columns[source].clone() };
                aggregate.keys.push((output, source));
            }
        }
        Ok(Rel {
            cols: aggregate.output.clone(),
            estimate,
            kind: Kind::Aggregate(input.into(), aggregate),
        })
    }

    fn opaque(
        &mut self,
        plan: &Plan,
        spread: impl FnOnce(&[Col]) -> Result<Spread>,
    ) -> Result<Rel> {
        let inputs = self.children(plan)?;
        let rows =
            inputs.iter().map(|input| input.estimate.rows).reduce(f64::max).unwrap_or(UNKNOWN_ROWS);
        let spread = spread(inputs.first().map_or(&[], |input| &input.cols))?;
        let output = self.fresh(plan.schema().fields(), rows);
        self.ids += 1;
        let opaque = Opaque { id: self.ids, node: plan.clone(), output: output.clone(), spread };
        Ok(Rel {
            cols: output,
            estimate: Estimate::whole(rows),
            kind: Kind::Opaque(inputs, opaque),
        })
    }

    fn share(&mut self, rel: Rel) -> Arc<Shared> {
        self.ids += 1;
        Arc::new(Shared { id: self.ids, rel })
    }

    fn use_shared(&mut self, shared: Arc<Shared>) -> Rel {
        let infos = shared.rel.cols.iter().map(|&col| self.columns[col].clone()).collect_vec();
        let cols = infos.into_iter().map(|info| self.columns.add(info)).collect_vec();
        Rel { cols: cols.clone(), estimate: shared.rel.estimate, kind: Kind::Shared(shared, cols) }
    }
}

fn wrap(input: Rel, estimate: Estimate, kind: impl FnOnce(Box<Rel>) -> Kind) -> Rel {
    Rel { cols: input.cols.clone(), estimate, kind: kind(input.into()) }
}

fn select(rel: Rel, positions: Option<&[usize]>) -> Rel {
    let cols =
        positions.map(|positions| positions.iter().map(|&position| rel.cols[position]).collect());
    Rel { cols: cols.unwrap_or(rel.cols), ..rel }
}

fn conjuncts(predicate: &Expr) -> Vec<Expr> {
    split_conjunction(predicate).into_iter().cloned().collect()
}
