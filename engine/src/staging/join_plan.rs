//! Builds the operator that joins two sides within a task.

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{JoinType, NullEquality, Result};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use itertools::Itertools;

use super::fragment::Fragment;
use crate::expr::{Col, Cols};
use crate::ops::{Node, Plan, Predicate};
use crate::rel::Join;
use crate::wire;
use crate::wire::join::Keep;
use crate::wire::node::Op;

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Left,
    Right,
}

/// The `build` side is held in memory while the other streams past. With `shared` it is one
/// share that every task reads. Otherwise tasks pair up.
pub fn stack_join(
    left: Fragment,
    right: Fragment,
    join: &Join,
    build: Side,
    shared: Option<u32>,
    output: &Cols,
) -> Result<Fragment> {
    // NOT IN decides about each of its left rows as that streams past.
    let held = if join.not_in.is_some() { Side::Right } else { build };
    let sides = match held {
        Side::Left => Sides { build: &left, probe: &right, on: join.on.clone(), kind: join.kind },
        Side::Right => {
            let on = join.on.iter().map(|&(left, right)| (right, left)).collect();
            Sides { build: &right, probe: &left, on, kind: join.kind.swap() }
        }
    };
    let (plan, cols) = sides.operator(join, shared, output)?;

    let (mut joined, other) = if build == Side::Left { (right, left) } else { (left, right) };
    if shared.is_none() {
        joined.together.clear();
    }
    joined.absorb(other);
    joined.ordered = false;
    joined.lineage.unrepeatable |= join.filters.iter().any(is_volatile);
    joined.stack(plan, cols).project(output, Vec::new())
}

/// A join as DataFusion names its kinds, where the build side is the left.
struct Sides<'a> {
    build: &'a Fragment,
    probe: &'a Fragment,
    on: Vec<(Col, Col)>,
    kind: JoinType,
}

impl Sides<'_> {
    /// The columns of both sides, and their fields.
    fn source(&self) -> (Vec<Col>, Schema) {
        let (build, probe) = (self.build.plan.schema(), self.probe.plan.schema());
        let fields = build.fields().iter().chain(probe.fields()).cloned().collect_vec();
        ([&self.build.cols[..], &self.probe.cols].concat(), Schema::new(fields))
    }

    fn operator(
        &self,
        join: &Join,
        shared: Option<u32>,
        output: &Cols,
    ) -> Result<(Plan, Vec<Col>)> {
        use JoinType::*;
        let (pairs, build, probe) = match self.kind {
            Inner => (true, Keep::None, Keep::None),
            Left => (true, Keep::Unmatched, Keep::None),
            Right => (true, Keep::None, Keep::Unmatched),
            Full => (true, Keep::Unmatched, Keep::Unmatched),
            LeftSemi => (false, Keep::Matched, Keep::None),
            RightSemi => (false, Keep::None, Keep::Matched),
            LeftAnti => (false, Keep::Unmatched, Keep::None),
            RightAnti => (false, Keep::None, Keep::Unmatched),
            LeftMark => (false, Keep::Marked, Keep::None),
            RightMark => (false, Keep::None, Keep::Marked),
        };
        let (all, source) = self.source();
        let (mut indexes, mut cols, mut fields) = (Vec::new(), Vec::new(), Vec::new());
        for (index, &col) in all.iter().enumerate().filter(|(_, col)| output.contains(col)) {
            let (ours, theirs) =
                if index < self.build.cols.len() { (build, probe) } else { (probe, build) };
            if pairs || ours != Keep::None {
                let field = source.field(index).clone();
                fields.push(if theirs == Keep::None { field } else { field.with_nullable(true) });
                indexes.push(index as u32);
                cols.push(col);
            }
        }
        if let Some(mark) = join.mark {
            fields.push(Field::new("mark", DataType::Boolean, join.not_in.is_some()));
            indexes.push(all.len() as u32);
            cols.push(mark);
        }
        let op = wire::Join {
            pairs,
            build: build.into(),
            probe: probe.into(),
            build_keys: self
                .on
                .iter()
                .map(|it| self.build.position(it.0).map(|it| it as u32))
                .try_collect()?,
            probe_keys: self
                .on
                .iter()
                .map(|it| self.probe.position(it.1).map(|it| it as u32))
                .try_collect()?,
            output: indexes,
            not_in_values: join.not_in.unwrap_or(0) as u32,
            nulls_match: join.nulls == NullEquality::NullEqualsNull,
            shared,
        };
        let predicates = join
            .filters
            .iter()
            .map(|filter| Predicate::new(filter, &all, &source))
            .try_collect()?;
        let children = vec![self.build.plan.clone(), self.probe.plan.clone()];
        let node = Node::new(Op::Join(op), Schema::new(fields).into(), children);
        Ok((node.testing(source.into(), predicates).into(), cols))
    }
}
