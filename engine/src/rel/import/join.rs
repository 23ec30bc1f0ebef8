//! Reads a join. Plain inner joins merge with their neighbours, so that they can be reordered.

use std::sync::Arc;

use arrow::datatypes::Field;
use datafusion::common::{JoinSide, JoinType, NullEquality, Result};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::joins::utils::JoinFilter;
use itertools::Itertools;

use super::{Importer, conjuncts};
use crate::expr::{Expr, lift};
use crate::ops::Plan;
use crate::rel::{InnerJoins, Join, Kind, Rel, estimate};

impl Importer {
    pub(super) fn join(
        &mut self,
        plan: &Plan,
        kind: JoinType,
        on: &[(Expr, Expr)],
        filter: Option<&JoinFilter>,
        nulls: NullEquality,
        not_in: Option<usize>,
    ) -> Result<Rel> {
        use JoinType::*;
        let sides = plan.children();
        let (left, right) = (self.rel(sides[0])?, self.rel(sides[1])?);
        let (mut left, mut left_keys) = self.keys(left, sides[0], on.iter().map(|(key, _)| key))?;
        let (mut right, mut right_keys) =
            self.keys(right, sides[1], on.iter().map(|(_, key)| key))?;
        self.columns.keys.extend(left_keys.iter().chain(&right_keys));
        let filters = filter.map(|filter| {
            let side = |side| if side == JoinSide::Left { &left } else { &right };
            let cols =
                filter.column_indices().iter().map(|it| side(it.side).cols[it.index]).collect_vec();
            lift(filter.expression(), &cols)
        });
        let filters = filters.transpose()?.as_ref().map(conjuncts).unwrap_or_default();
        let mark = matches!(kind, LeftMark | RightMark).then(|| {
            self.fresh(
                [&Arc::new(Field::new(
                    "mark",
                    arrow::datatypes::DataType::Boolean,
                    not_in.is_some(),
                ))],
                2.0,
            )[0]
        });
        let cols = match kind {
            Inner | Left | Right | Full => [&left.cols[..], &right.cols].concat(),
            LeftSemi | LeftAnti | LeftMark => left.cols.iter().copied().chain(mark).collect(),
            RightSemi | RightAnti | RightMark => right.cols.iter().copied().chain(mark).collect(),
        };
        let mirrored = matches!(kind, Right | RightSemi | RightAnti | RightMark);
        if mirrored {
            (left, right, left_keys, right_keys) = (right, left, right_keys, left_keys);
        }
        let (kind, on) = (
            if mirrored { kind.swap() } else { kind },
            left_keys.into_iter().zip(right_keys).collect(),
        );
        let join = Join { kind, on, filters, nulls, not_in, mark };
        if kind != Inner
            || !join.has_plain_keys(&self.columns)
            || join.filters.iter().any(is_volatile)
        {
            let estimate = estimate::join(left.estimate, right.estimate, &join);
            return Ok(Rel { cols, estimate, kind: Kind::Join(left.into(), right.into(), join) });
        }
        let mut joins = InnerJoins { inputs: Vec::new(), equal: join.on, filters: Vec::new() };
        self.merge(&mut joins, left);
        self.merge(&mut joins, right);
        joins.filters.extend(join.filters);
        Ok(Rel {
            cols,
            estimate: estimate::inner_joins(&joins, &self.columns),
            kind: Kind::InnerJoins(joins),
        })
    }

    fn merge(&self, joins: &mut InnerJoins, side: Rel) {
        let has_key = |rel: &Rel| joins.equal.iter().any(|&(a, b)| rel.has(a) || rel.has(b));
        match side.kind {
            Kind::InnerJoins(more) => {
                joins.equal.extend(more.equal);
                joins.filters.extend(more.filters);
                more.inputs.into_iter().for_each(|input| self.merge(joins, input));
            }
            // A null key matches nothing, so the rows that a left join pads would all be dropped.
            Kind::Join(left, right, join)
                if join.kind == JoinType::Left
                    && join.filters.is_empty()
                    && join.has_plain_keys(&self.columns)
                    && has_key(&right) =>
            {
                joins.equal.extend(join.on);
                self.merge(joins, *left);
                self.merge(joins, *right);
            }
            _ => joins.inputs.push(side),
        }
    }
}
