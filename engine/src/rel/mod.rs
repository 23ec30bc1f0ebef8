//! A query as relational algebra, the form from which stages are cut.
//!
//! Every column has one number throughout the query, so joins can be reordered and filters moved
//! without rewriting anything. Positions come back when a fragment's plan is built.

pub mod estimate;
mod failing;
mod file_functions;
mod import;
mod repeats;
mod shapes;

use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, FieldRef, Schema, SchemaRef};
use datafusion::common::{JoinType, NullEquality};
use datafusion::logical_expr::physical_planning_context::{ScalarSubqueryResults, SubqueryIndex};

use crate::expr::{self, Col, Cols, Expr};
use crate::numbers::is_integer;
use crate::ops::Plan;
use crate::wire;
use estimate::Estimate;
pub use failing::cannot_fail;
pub use import::import;

/// What is known about each column, by its number.
#[derive(Default)]
pub struct Columns {
    all: Vec<ColumnInfo>,
    /// Those that some join has as a key.
    pub keys: Cols,
}

#[derive(Clone)]
pub struct ColumnInfo {
    pub field: FieldRef,
    /// How many different values it has before any filter.
    pub distinct: f64,
    pub range: Option<(f64, f64)>,
    /// Bytes for each value in memory.
    pub width: f64,
}

impl Columns {
    pub fn schema(&self, cols: &[Col]) -> SchemaRef {
        Arc::new(Schema::new(cols.iter().map(|&col| self[col].field.clone()).collect::<Vec<_>>()))
    }

    fn add(&mut self, info: ColumnInfo) -> Col {
        self.all.push(info);
        Col(self.all.len() - 1)
    }
}

impl std::ops::Index<Col> for Columns {
    type Output = ColumnInfo;

    fn index(&self, col: Col) -> &ColumnInfo {
        &self.all[col.0]
    }
}

/// A relation, with its columns in the order that DataFusion's plan gave them.
pub struct Rel {
    pub cols: Vec<Col>,
    pub estimate: Estimate,
    pub kind: Kind,
}

pub enum Kind {
    Scan(Scan),
    Filter(Box<Rel>, Vec<Expr>),
    /// Adds computed columns.
    Project(Box<Rel>, Vec<(Col, Expr)>),
    InnerJoins(InnerJoins),
    Join(Box<Rel>, Box<Rel>, Join),
    Aggregate(Box<Rel>, Aggregate),
    Sort(Box<Rel>, Sort),
    Limit {
        input: Box<Rel>,
        skip: usize,
        fetch: Option<usize>,
    },
    Union(Vec<Rel>, Vec<Col>),
    /// Runs scalar subqueries, and then the relation that uses their values.
    WithScalars(Box<Rel>, Vec<(Rel, SubqueryIndex)>, ScalarSubqueryResults),
    /// One use of a relation that runs once for all its uses, whose columns it has as these.
    Shared(Arc<Shared>, Vec<Col>),
    Opaque(Vec<Rel>, Opaque),
}

pub struct Scan {
    pub table: wire::Table,
    /// One for each of the table's columns.
    pub cols: Vec<Col>,
    pub filters: Vec<Expr>,
}

/// Inner joins in no particular order.
pub struct InnerJoins {
    pub inputs: Vec<Rel>,
    pub equal: Vec<(Col, Col)>,
    pub filters: Vec<Expr>,
}

#[derive(Clone)]
pub struct Join {
    /// Never one of the `Right` kinds: those are imported with their sides swapped.
    pub kind: JoinType,
    pub on: Vec<(Col, Col)>,
    pub filters: Vec<Expr>,
    pub nulls: NullEquality,
    /// For `NOT IN`, how many of the keys are its values.
    pub not_in: Option<usize>,
    pub mark: Option<Col>,
}

pub struct Aggregate {
    /// DataFusion's partial aggregate, which reads its input's `cols` by position.
    pub partial: Plan,
    pub output: Vec<Col>,
    /// Output columns that are plain group keys, each with the input column that it copies.
    pub keys: Vec<(Col, Col)>,
    /// The columns of its functions' partial states.
    pub states: Vec<Col>,
}

pub struct Sort {
    pub keys: Vec<(Col, SortOptions)>,
    pub fetch: Option<usize>,
}

pub struct Shared {
    pub id: usize,
    pub rel: Rel,
}

/// A DataFusion node that is run as it is. It reads its inputs' `cols` by position.
pub struct Opaque {
    /// Tells it from other nodes that look alike.
    pub id: usize,
    pub node: Plan,
    pub output: Vec<Col>,
    pub spread: Spread,
}

/// How an opaque node's work can be divided among tasks.
pub enum Spread {
    /// It treats each row alone.
    Freely,
    /// It takes any share of the rows, and gives other rows each time.
    Unrepeatably,
    /// Rows with equal values of these must meet.
    By(Vec<Expr>),
    Not,
}

impl Rel {
    /// Whether it can give the column. That includes those which a projection only leaves out.
    pub fn has(&self, col: Col) -> bool {
        match &self.kind {
            Kind::Scan(Scan { cols, .. }) | Kind::Union(_, cols) | Kind::Shared(_, cols) => {
                cols.contains(&col)
            }
            Kind::Aggregate(_, Aggregate { output, .. })
            | Kind::Opaque(_, Opaque { output, .. }) => output.contains(&col),
            Kind::Filter(input, _) | Kind::Sort(input, _) | Kind::Limit { input, .. } => {
                input.has(col)
            }
            Kind::WithScalars(input, ..) => input.has(col),
            Kind::Project(input, computed) => {
                computed.iter().any(|(it, _)| *it == col) || input.has(col)
            }
            Kind::InnerJoins(joins) => joins.inputs.iter().any(|input| input.has(col)),
            Kind::Join(left, right, join) => {
                left.has(col)
                    || join.mark == Some(col)
                    || (join.has_right_columns() && right.has(col))
            }
        }
    }

    /// Those of `cols` that it can give.
    pub fn among(&self, cols: &Cols) -> Cols {
        cols.iter().copied().filter(|&col| self.has(col)).collect()
    }
}

/// Whether two values of the type are equal exactly when they are the same bytes.
pub fn is_plain(of: &DataType) -> bool {
    use DataType::*;
    is_integer(of)
        || matches!(of, Utf8 | LargeUtf8 | Utf8View | Binary | BinaryView | Decimal128(..))
}

impl Join {
    pub fn inner(on: Vec<(Col, Col)>, filters: Vec<Expr>) -> Self {
        let nulls = NullEquality::NullEqualsNothing;
        Self { kind: JoinType::Inner, on, filters, nulls, not_in: None, mark: None }
    }

    fn has_right_columns(&self) -> bool {
        matches!(self.kind, JoinType::Inner | JoinType::Left | JoinType::Full)
    }

    /// Whether keys match exactly when they are equal and not null, as the same bytes.
    pub fn has_plain_keys(&self, columns: &Columns) -> bool {
        let type_of = |col| columns[col].field.data_type();
        self.nulls == NullEquality::NullEqualsNothing
            && self
                .on
                .iter()
                .all(|&(left, right)| type_of(left) == type_of(right) && is_plain(type_of(left)))
    }

    /// The columns that the join itself reads.
    pub fn reads(&self) -> Cols {
        let keys = self.on.iter().flat_map(|&(left, right)| [left, right]);
        keys.chain(expr::columns(&self.filters)).collect()
    }
}
