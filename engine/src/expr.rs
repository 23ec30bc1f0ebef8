//! Expressions whose columns are query-wide numbers, and their way to and from positions.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::metadata::FieldMetadata;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, LambdaVariable, Literal};
use datafusion::physical_expr::scalar_subquery::ScalarSubqueryExpr;
use datafusion::physical_expr::utils::collect_columns;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Col(pub usize);

impl Col {
    /// For a column that nothing refers to.
    pub const UNNAMED: Self = Self(usize::MAX);
}

pub type Cols = BTreeSet<Col>;

pub type Expr = Arc<dyn PhysicalExpr>;

/// A lambda's variables are numbered on from its input's columns. Here they start above them all.
const FIRST_VARIABLE: usize = 1 << 24;

/// From positions in `cols` to column numbers.
pub fn lift(expr: &Expr, cols: &[Col]) -> Result<Expr> {
    renumber(expr, cols.len(), FIRST_VARIABLE, |column| {
        cols.get(column.index()).map(|col| Column::new(column.name(), col.0))
    })
}

/// From column numbers to positions in `cols`, whose fields are `schema`.
pub fn bind(expr: &Expr, cols: &[Col], schema: &Schema) -> Result<Expr> {
    renumber(expr, FIRST_VARIABLE, cols.len(), |column| {
        let position = cols.iter().position(|col| col.0 == column.index())?;
        Some(Column::new(schema.field(position).name(), position))
    })
}

fn renumber(
    expr: &Expr,
    from: usize,
    to: usize,
    new: impl Fn(&Column) -> Option<Column>,
) -> Result<Expr> {
    let renumbered = expr.clone().transform_up(|expr| {
        Ok(if let Some(column) = expr.downcast_ref::<Column>() {
            let missing = || internal_datafusion_err!("the column {column} is not in its input");
            Transformed::yes(Arc::new(new(column).ok_or_else(missing)?) as Expr)
        } else if let Some(variable) = expr.downcast_ref::<LambdaVariable>() {
            let index = (variable.index() + to).saturating_sub(from);
            Transformed::yes(Arc::new(LambdaVariable::new(index, variable.field().clone())) as Expr)
        } else {
            known_scalar(&expr).map_or(Transformed::no(expr), Transformed::yes)
        })
    });
    Ok(renumbered?.data)
}

/// The value of a scalar subquery that has run.
pub fn known_scalar(expr: &Expr) -> Option<Expr> {
    let subquery = expr.downcast_ref::<ScalarSubqueryExpr>()?;
    let value = subquery.results().get(subquery.index())?;
    let field = subquery.return_field(&Schema::empty()).ok()?;
    let metadata = Some(FieldMetadata::from(field.as_ref())).filter(|it| !it.is_empty());
    Some(Arc::new(Literal::new_with_metadata(value, metadata)))
}

pub fn columns<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Cols {
    exprs.into_iter().flat_map(collect_columns).map(|column| Col(column.index())).collect()
}

pub fn as_col(expr: &Expr) -> Option<Col> {
    expr.downcast_ref::<Column>().map(|column| Col(column.index()))
}

pub fn column(col: Col) -> Expr {
    Arc::new(Column::new("", col.0))
}

pub fn equal(left: Col, right: Col) -> Expr {
    Arc::new(BinaryExpr::new(column(left), Operator::Eq, column(right)))
}
