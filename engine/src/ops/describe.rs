//! One line of EXPLAIN for each operator.

use arrow::datatypes::Schema;
use datafusion::physical_expr_common::physical_expr::fmt_sql;
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;

use super::{Node, Plan, Predicate};
use crate::wire::join::Keep;
use crate::wire::node::Op;
use crate::wire::scan::step;
use crate::wire::{Join, KeyFilter};

pub fn describe(node: &Node) -> String {
    let columns = node.schema().fields().iter().map(|field| field.name()).join(", ");
    match &node.op {
        Op::Table(table) => format!("Table: {} [{columns}]", table.name),
        Op::Scan(scan) => {
            let steps = scan.steps.iter().filter_map(|step| match step.kind.as_ref()? {
                step::Kind::Predicate(index) => node.predicates.get(*index as usize).map(predicate),
                step::Kind::KeyFilter(filter) => Some(key_filter(filter, &node.source)),
            });
            format!("Scan: {} [{columns}]{}", scan.table, tests(steps))
        }
        Op::Read(read) => {
            let zone =
                |at| format!(" in the task's range of {}", node.schema().field(at as usize).name());
            let zone = read.zoned_by.map(zone).unwrap_or_default();
            format!("Read: stage {} [{columns}]{zone}", read.stage_number)
        }
        Op::Join(op) => {
            format!("{}{}", join(op, node), tests(node.predicates.iter().map(predicate)))
        }
        Op::KeyFilter(filter) => format!("KeyFilter: {}", key_filter(filter, &node.schema())),
        Op::Write(op) => format!("Write: {} files", op.encoding.format().as_str_name()),
        Op::Union(_) => "Union".into(),
        other => format!("{other:?}"),
    }
}

fn tests(tests: impl Iterator<Item = String>) -> String {
    let tests: Vec<_> = tests.collect();
    if tests.is_empty() { String::new() } else { format!(" where {}", tests.join(", then ")) }
}

fn predicate(predicate: &Predicate) -> String {
    fmt_sql(predicate.expr.as_ref()).to_string()
}

fn key_filter(filter: &KeyFilter, schema: &Schema) -> String {
    let column = schema.field(filter.column as usize).name();
    format!("{column} in keys of stage {}", filter.stage_number)
}

fn join(op: &Join, node: &Node) -> String {
    let kind = match (op.pairs, op.build(), op.probe()) {
        (true, Keep::None, Keep::None) => "inner",
        (true, Keep::None, _) => "outer (probe side)",
        (true, _, Keep::None) => "outer (build side)",
        (true, ..) => "full",
        (_, _, Keep::Matched) => "semi (probe side)",
        (_, _, Keep::Unmatched) if op.not_in_values > 0 => "not in (probe side)",
        (_, _, Keep::Unmatched) => "anti (probe side)",
        (_, _, Keep::Marked) => "mark (probe side)",
        (_, Keep::Matched, _) => "semi (build side)",
        (_, Keep::Unmatched, _) => "anti (build side)",
        _ => "mark (build side)",
    };
    let name =
        |side: usize, key: &u32| node.children[side].schema().field(*key as usize).name().clone();
    let keys = op.build_keys.iter().zip(&op.probe_keys);
    let keys =
        keys.map(|(build, probe)| format!("{} = {}", name(0, build), name(1, probe))).join(", ");
    let how = if op.shared.is_some() { "BroadcastJoin" } else { "HashJoin" };
    match keys.is_empty() {
        true => format!("NestedLoopJoin: {kind}"),
        false => format!("{how}: {kind} on {keys}"),
    }
}

/// A few words on what a stage does: its tables and main operators, from the bottom up.
pub fn label(plan: &Plan) -> String {
    const LONGEST: usize = 80;
    fn words(plan: &Plan, all: &mut Vec<String>) {
        plan.children().into_iter().rev().for_each(|child| words(child, all));
        let word = match (plan.downcast_ref::<Node>().map(|node| &node.op), plan.name()) {
            (Some(Op::Scan(scan)), _) => &format!("scan {}", scan.table),
            (Some(Op::Join(_)), _) => "join",
            (Some(Op::Union(_)), _) => "union",
            (Some(Op::Write(_)), _) => "write",
            (_, "AggregateExec") => "aggregate",
            (_, "BoundedWindowAggExec" | "WindowAggExec") => "window",
            (_, "GlobalLimitExec") => "limit",
            (_, name) if name.starts_with("SortExec") => "sort",
            _ => return,
        };
        all.push(word.into());
    }
    let mut all = Vec::new();
    words(plan, &mut all);
    let label = all.iter().dedup().join(", ");
    label[..label.floor_char_boundary(LONGEST)].into()
}
