//! Runs a DataFusion node as it is, with its input brought together as far as it needs.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_expr::LexOrdering;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::placeholder_row::PlaceholderRowExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use futures::future::try_join_all;

use super::fragment::{Fragment, Task};
use super::rules::{Ask, Stager};
use crate::ops::Plan;
use crate::rel::{Opaque, Rel, Spread};

impl Stager {
    pub async fn opaque(
        &self,
        inputs: &[Rel],
        opaque: &Opaque,
        rows: f64,
        ask: Ask,
    ) -> Result<Fragment> {
        let node = &opaque.node;
        let input = async |(input, original): (&Rel, &Plan)| {
            let fragment = self.plan(input, ask.all_of(input)).await?;
            let fragment = fragment.project(&input.cols.iter().copied().collect(), Vec::new())?;
            let fragment = match &opaque.spread {
                Spread::Freely | Spread::Unrepeatably => fragment,
                Spread::By(keys) => self.bring_together(fragment, keys).await?,
                Spread::Not => self.gather(fragment).await?,
            };
            fragment.arrange(&input.cols, &original.schema())
        };
        let inputs = try_join_all(inputs.iter().zip(node.children()).map(input)).await?;
        let plan = replace_children_if_necessary(
            node.clone(),
            inputs.iter().map(|it| it.plan.clone()).collect(),
        )?;
        let mut plan = with_required_order(plan)?;
        if plan.output_partitioning().partition_count() > 1 {
            plan = Arc::new(CoalescePartitionsExec::new(plan));
        }

        let is_constant = node.is::<EmptyExec>()
            || node.is::<PlaceholderRowExec>()
            || node.is::<DataSourceExec>();
        let mut inputs = inputs.into_iter();
        let mut fragment = match inputs.next() {
            Some(first) => first.stack(plan, opaque.output.clone()),
            None => {
                let leaf = Fragment::new(plan, opaque.output.clone(), vec![Task::default()], rows);
                Fragment { work: is_constant.then_some(0.0), ..leaf }
            }
        };
        inputs.for_each(|input| fragment.absorb(input));
        fragment.keep_only(&[]);
        fragment.lineage.origins.insert(u128::MAX - opaque.id as u128);
        fragment.lineage.unrepeatable |= !is_constant && !matches!(opaque.spread, Spread::Freely);
        if matches!(opaque.spread, Spread::Not) && !is_constant {
            fragment.lineage.undivided = Some(node.name().into());
        }
        self.filter_keys(fragment, ask.key_filters)
    }
}

/// Sorts each input of a node that is not yet in the order that the node requires.
pub fn with_required_order(plan: Plan) -> Result<Plan> {
    let mut children = Vec::new();
    for (child, required) in plan.children().into_iter().zip(plan.required_input_ordering()) {
        children.push(match required.map(|required| required.into_single()) {
            Some(order)
                if !child
                    .equivalence_properties()
                    .ordering_satisfy_requirement(order.clone())? =>
            {
                Arc::new(SortExec::new(LexOrdering::from(order), child.clone()))
            }
            _ => child.clone(),
        });
    }
    replace_children_if_necessary(plan, children)
}
