//! Aggregates in place where each group is already in one task, and otherwise in two stages.
//!
//! ```text
//! Aggregate by k            stage 1: partial aggregate of the scan, into buckets by the hash of k
//!   Scan             =>     then: final aggregate of each run of buckets
//! ```

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::aggregates::AggregateMode::{Final, Partial, PartialReduce, Single};
use itertools::Itertools;

use super::early_aggregate::EarlyAggregate;
use super::fragment::Fragment;
use super::opaque::with_required_order;
use super::rules::{Ask, Stager};
use crate::expr::{Col, Cols, column, lift};
use crate::ops::Plan;
use crate::rel::{Aggregate, Rel, estimate, is_plain};

/// With this many groups, a batch has only a few rows of each.
const MANY_GROUPS: f64 = 1000.0;

impl Stager {
    pub async fn aggregate(
        &self,
        input: &Rel,
        aggregate: &Aggregate,
        ask: Ask,
    ) -> Result<Fragment> {
        let exec = aggregate.exec();
        let source_of =
            |col| aggregate.keys.iter().find(|(key, _)| *key == col).map(|(_, source)| *source);
        let key_filters =
            ask.key_filters.iter().filter_map(|it| Some(it.on(source_of(it.col)?))).collect_vec();
        let ask = Ask { key_filters: key_filters.clone(), ..ask.all_of(input) };
        let early = EarlyAggregate::of(aggregate, &input.cols);
        let fragment = self.plan_below(early.as_ref(), input, ask).await?;
        // A scan may skip a filter for some rows, and half a group could make a later expression fail.
        let rows = fragment.rows;
        let mut fragment = Fragment { rows, ..self.filter_keys(fragment, key_filters)? };
        let groups = estimate::groups(rows, exec, &input.cols, &self.columns);
        let early = early.filter(|it| it.is_in(&fragment));
        if early.is_none() && groups >= MANY_GROUPS && self.takes_groups_singly(aggregate) {
            fragment = self.sort_into_groups(fragment, aggregate, &input.cols).await?;
        }
        let (mut fragment, grouping, whole, first) = match early {
            Some(early) => {
                (early.arrange(fragment)?, exec.group_expr().as_final(), Final, PartialReduce)
            }
            None => (
                fragment.arrange(&input.cols, &exec.input().schema())?,
                exec.group_expr().clone(),
                Single,
                Partial,
            ),
        };
        let arguments = exec.aggr_expr().iter().flat_map(|function| function.expressions());
        let mut exprs = arguments
            .chain(exec.group_expr().input_exprs())
            .chain(exec.filter_expr().iter().flatten().cloned());
        fragment.lineage.unrepeatable |= exprs.any(|expr| is_volatile(&expr));

        let step = |mode, input: Plan| {
            let (functions, filters) = (exec.aggr_expr().to_vec(), exec.filter_expr().to_vec());
            AggregateExec::try_new(
                mode,
                grouping.clone(),
                functions,
                filters,
                input,
                exec.input_schema(),
            )
        };
        let sources: Cols = aggregate.keys.iter().map(|(_, source)| *source).collect();
        let mut result = if fragment.keeps_together(&sources) {
            let plan = with_required_order(Arc::new(step(whole, fragment.plan.clone())?))?;
            fragment.keep_only(&aggregate.keys);
            fragment.stack(plan, aggregate.output.clone())
        } else {
            let partial = step(first, fragment.plan.clone())?;
            // The partial step may have turned functions round to share an order.
            let functions = partial.aggr_expr().to_vec();
            let partial = with_required_order(Arc::new(partial))?;
            let (keys, width) =
                (exec.group_expr().num_group_exprs(), partial.schema().fields().len());
            fragment.rows = rows.min(groups * fragment.tasks.len() as f64);
            let partial = fragment.stack(partial, aggregate.output.clone());
            let states = if keys == 0 {
                self.gather(partial).await?
            } else {
                let buckets = self.buckets_for(partial.bytes(&self.columns));
                let finished =
                    self.scatter(partial, &(0..keys).collect_vec(), buckets, width).await?;
                let states = self.read_buckets(
                    &finished,
                    Vec::new(),
                    self.parts_for(finished.bytes, buckets),
                );
                Fragment {
                    together: vec![aggregate.output[..keys].iter().copied().collect()],
                    ..states
                }
            };
            let (grouping, filters) = (exec.group_expr().as_final(), exec.filter_expr().to_vec());
            let last = AggregateExec::try_new(
                Final,
                grouping,
                functions,
                filters,
                states.plan.clone(),
                exec.input_schema(),
            )?;
            states.stack(Arc::new(last), aggregate.output.clone())
        };
        result.rows = result.rows.min(groups);
        result.ordered = false;
        result.lineage.unrepeatable |=
            !exec.aggr_expr().iter().all(|function| is_repeatable(function));
        Ok(result)
    }

    /// Whether a function is called once for each group of each batch, and the keys can be sorted by.
    fn takes_groups_singly(&self, aggregate: &Aggregate) -> bool {
        let exec = aggregate.exec();
        let is_sortable = |(_, key): &(Col, Col)| is_plain(self.columns[*key].field.data_type());
        exec.aggr_expr().iter().any(|function| !function.groups_accumulator_supported())
            && aggregate.keys.len() == exec.group_expr().num_group_exprs()
            && aggregate.keys.iter().all(is_sortable)
    }

    /// Puts each group's rows side by side in one task, in the order that the functions ask for.
    async fn sort_into_groups(
        &self,
        fragment: Fragment,
        aggregate: &Aggregate,
        input: &[Col],
    ) -> Result<Fragment> {
        let keys = aggregate.keys.iter().map(|(_, key)| column(*key)).collect_vec();
        let fragment = fragment.project(&input.iter().copied().collect(), Vec::new())?;
        let fragment = self.bring_together(fragment, &keys).await?;
        let mut order = keys.into_iter().map(PhysicalSortExpr::new_default).collect_vec();
        let functions = aggregate.exec().aggr_expr().iter();
        for key in functions.map(|it| it.order_bys()).find(|it| !it.is_empty()).unwrap_or(&[]) {
            order.push(PhysicalSortExpr::new(lift(&key.expr, input)?, key.options));
        }
        fragment.sort(order, None)
    }
}

/// Whether a function's result is known not to depend on the order of its rows.
///
/// Partial states never count as different: each task of the final step reads one attempt of its
/// own groups, and any attempt is a true account of them.
fn is_repeatable(function: &AggregateFunctionExpr) -> bool {
    let is_exact = !function.field().data_type().is_floating();
    match function.fun().name() {
        "count" | "min" | "max" | "bool_and" | "bool_or" | "bit_and" | "bit_or" | "bit_xor" => true,
        "sum" | "avg" => is_exact,
        _ => false,
    }
}
