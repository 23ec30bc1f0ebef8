//! Finds aggregations that a plan has more than once, so that each runs once.
//!
//! Cheaper subplans are left alone: sharing one would keep key filters out of it.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::physical_expr::scalar_subquery::ScalarSubqueryExpr;
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::displayable;
use datafusion::physical_plan::materialized_cte::MaterializedCteScanExec;
use datafusion_proto::protobuf::PhysicalPlanNode;
use itertools::Itertools;

use super::shapes::{partial_aggregate, reads_work_table};
use crate::codec;
use crate::ops::Plan;
use crate::wire;

/// Each inner list is of subplans that are the same.
#[derive(Default)]
pub struct Repeats(Vec<Vec<Plan>>);

impl Repeats {
    pub fn find(plan: &Plan) -> Result<Self> {
        let mut aggregates = Vec::new();
        plan.apply(|node| {
            aggregates.extend(partial_aggregate(node).map(|_| node.clone()));
            Ok(TreeNodeRecursion::Continue)
        })?;
        if aggregates.len() < 2 {
            return Ok(Self::default());
        }
        // Text is quick to compare, but only the encoded form says everything.
        let text = |plan: &Plan| displayable(plan.as_ref()).indent(false).to_string();
        let alike =
            aggregates.into_iter().into_group_map_by(text).into_values().filter(|it| it.len() > 1);
        let mut kinds: Vec<(PhysicalPlanNode, Vec<Plan>)> = Vec::new();
        for plan in alike.flatten().filter(stands_alone) {
            let encoded = wire::parse(codec::encode(plan.clone())?)?;
            match kinds.iter_mut().find(|(known, _)| *known == encoded) {
                Some((_, same)) => same.push(plan),
                None => kinds.push((encoded, vec![plan])),
            }
        }
        Ok(Self(kinds.into_iter().map(|(_, same)| same).filter(|same| same.len() > 1).collect()))
    }

    /// The same number for each occurrence of a repeated subplan.
    pub fn number(&self, plan: &Plan) -> Option<usize> {
        self.0.iter().position(|same| same.iter().any(|it| Arc::ptr_eq(it, plan)))
    }
}

/// Whether a subplan means the same wherever it stands, and however often it runs.
fn stands_alone(plan: &Plan) -> bool {
    let depends = |node: &Plan| {
        let found = node.apply_expressions(&mut |expr| {
            let depends =
                is_volatile(expr) || expr.exists(|it| Ok(it.is::<ScalarSubqueryExpr>()))?;
            Ok(if depends { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
        });
        Ok(node.is::<MaterializedCteScanExec>() || found? == TreeNodeRecursion::Stop)
    };
    !reads_work_table(plan) && !plan.exists(depends).unwrap_or(true)
}
