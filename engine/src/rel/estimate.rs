//! Guesses at sizes, from footers alone. They choose what runs first; measurements decide the rest.

use std::collections::BTreeMap;

use datafusion::common::JoinType;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr, Literal, NotExpr,
};
use datafusion::physical_expr::{split_conjunction, utils::collect_columns};
use datafusion::physical_plan::aggregates::AggregateExec;

use super::{Aggregate, Columns, InnerJoins, Join, Rel, Scan};
use crate::expr::{Col, Expr, as_col, known_scalar};
use crate::numbers::as_number;

/// The share of rows that pass a test about which nothing is known.
const UNKNOWN: f64 = 0.3;
const RARE: f64 = 0.1;

#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub rows: f64,
    /// The share of the unfiltered rows that these are.
    pub kept: f64,
}

impl Estimate {
    pub fn whole(rows: f64) -> Self {
        Self { rows, kept: 1.0 }
    }

    pub fn filtered(self, share: f64) -> Self {
        Self { rows: self.rows * share, kept: self.kept * share }
    }

    pub fn capped(self, rows: Option<usize>) -> Self {
        self.filtered(rows.map_or(1.0, |rows| (rows as f64 / self.rows.max(1.0)).min(1.0)))
    }

    fn unfiltered(self) -> f64 {
        self.rows / self.kept.max(f64::MIN_POSITIVE)
    }
}

pub fn scan(scan: &Scan, columns: &Columns) -> Estimate {
    let unpruned: u64 =
        scan.table.splits.iter().flat_map(|split| &split.groups).map(|group| group.rows).sum();
    let filtered =
        Estimate::whole(scan.table.rows as f64).filtered(selectivity(&scan.filters, columns));
    filtered.capped(Some(unpruned as usize))
}

/// Joins are taken to follow foreign keys: the largest input sets the size, and each filter cuts it.
pub fn inner_joins(joins: &InnerJoins, columns: &Columns) -> Estimate {
    let estimates = joins.inputs.iter().map(|input| input.estimate);
    let rows = match joins.equal.is_empty() {
        true => {
            estimates.clone().map(Estimate::unfiltered).product::<f64>().min(f64::from(f32::MAX))
        }
        false => estimates.clone().map(Estimate::unfiltered).fold(0.0, f64::max),
    };
    let kept: f64 = estimates.map(|estimate| estimate.kept).product();
    Estimate::whole(rows).filtered(kept * selectivity(&joins.filters, columns))
}

pub fn join(left: Estimate, right: Estimate, join: &Join) -> Estimate {
    match join.kind {
        JoinType::LeftSemi => {
            left.filtered(right.kept.max(right.rows / left.unfiltered().max(1.0)).min(1.0))
        }
        JoinType::LeftAnti | JoinType::LeftMark => left,
        _ => Estimate { rows: left.rows.max(right.rows * left.kept), kept: left.kept },
    }
}

pub fn aggregate(input: &Rel, aggregate: &AggregateExec, columns: &Columns) -> Estimate {
    let groups = groups(input.estimate.unfiltered(), aggregate, &input.cols, columns);
    Estimate::whole(groups).capped(Some(input.estimate.rows.max(1.0) as usize))
}

/// How many groups there are among `rows` rows.
pub fn groups(rows: f64, aggregate: &AggregateExec, input: &[Col], columns: &Columns) -> f64 {
    let keys = aggregate.group_expr().expr().iter().flat_map(|(key, _)| collect_columns(key));
    let keys: super::Cols = keys.map(|column| input[column.index()]).collect();
    keys.iter().map(|&key| columns[key].distinct).product::<f64>().min(rows).max(1.0)
}

impl Aggregate {
    pub fn exec(&self) -> &AggregateExec {
        self.partial.downcast_ref().expect("imported from an aggregate")
    }
}

/// The share of rows that pass all of `filters`.
pub fn selectivity<'a>(filters: impl IntoIterator<Item = &'a Expr>, columns: &Columns) -> f64 {
    // Two bounds on one column are not independent.
    let mut ranges = BTreeMap::<Col, f64>::new();
    let mut share = 1.0;
    for filter in filters {
        match bound(filter, columns) {
            Some((col, passing)) => *ranges.entry(col).or_insert(1.0) -= 1.0 - passing,
            None => share *= of_one(filter, columns),
        }
    }
    ranges.iter().fold(share, |share, (&col, range)| share * range.max(1.0 / columns[col].distinct))
}

/// For `column < literal` and its kin, the column and the share of its range that passes.
fn bound(filter: &Expr, columns: &Columns) -> Option<(Col, f64)> {
    let comparison = filter.downcast_ref::<BinaryExpr>()?;
    let col = as_col(comparison.left())?;
    let literal = known_scalar(comparison.right()).unwrap_or_else(|| comparison.right().clone());
    let (min, max) = columns[col].range.filter(|(min, max)| min < max)?;
    let below = ((as_number(literal.downcast_ref::<Literal>()?.value())? - min) / (max - min))
        .clamp(0.0, 1.0);
    match comparison.op() {
        Operator::Lt | Operator::LtEq => Some((col, below)),
        Operator::Gt | Operator::GtEq => Some((col, 1.0 - below)),
        _ => None,
    }
}

fn of_one(filter: &Expr, columns: &Columns) -> f64 {
    let one_value =
        |expr: &Expr| as_col(expr).map_or(RARE / 2.0, |col| 1.0 / columns[col].distinct);
    let all_of = |expr: &Expr| selectivity(split_conjunction(expr), columns);
    let negated_if =
        |negated: bool, share: f64| if negated { (1.0 - share).max(RARE) } else { share };
    if let Some(binary) = filter.downcast_ref::<BinaryExpr>() {
        match binary.op() {
            Operator::Or => 1.0 - (1.0 - all_of(binary.left())) * (1.0 - all_of(binary.right())),
            Operator::Eq => one_value(binary.left()),
            Operator::NotEq => negated_if(true, one_value(binary.left())),
            _ => UNKNOWN,
        }
    } else if let Some(list) = filter.downcast_ref::<InListExpr>() {
        negated_if(list.negated(), (list.len() as f64 * one_value(list.expr())).min(1.0))
    } else if let Some(like) = filter.downcast_ref::<LikeExpr>() {
        negated_if(like.negated(), RARE)
    } else if let Some(not) = filter.downcast_ref::<NotExpr>() {
        negated_if(true, all_of(not.arg()))
    } else if filter.is::<IsNullExpr>() || filter.is::<IsNotNullExpr>() {
        negated_if(filter.is::<IsNotNullExpr>(), RARE)
    } else {
        UNKNOWN
    }
}
