//! Turns `input_file_name()` and `file_row_index()` into columns that the scan below them makes.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::physical_expr::ScalarFunctionExpr;
use datafusion::physical_expr::expressions::Column;

use super::{ColumnInfo, Columns, Kind, Rel, Scan};
use crate::expr::Expr;
use crate::ops::scan::{FILE_NAME, ROW_INDEX};
use crate::wire;

/// `expr` reads column numbers. A call with no scan right below it stays, and fails when it runs.
pub fn resolve(expr: Expr, input: &mut Rel, columns: &mut Columns) -> Result<Expr> {
    let Some(scan) = scan_below(input) else { return Ok(expr) };
    let resolved = expr.transform_up(|expr| {
        let (name, data_type, distinct) = match expr.downcast_ref().map(ScalarFunctionExpr::name) {
            Some("input_file_name") => (FILE_NAME, DataType::Utf8, scan.table.splits.len() as f64),
            Some("file_row_index") => (ROW_INDEX, DataType::Int64, scan.table.rows as f64),
            _ => return Ok(Transformed::no(expr)),
        };
        let known = scan.cols.iter().copied().find(|&col| columns[col].field.name() == name);
        let col = known.unwrap_or_else(|| {
            let (width, distinct) = (crate::numbers::width(&data_type, None), distinct.max(1.0));
            let field = Arc::new(Field::new(name, data_type, true));
            let col = columns.add(ColumnInfo { field, distinct, range: None, width });
            scan.cols.push(col);
            scan.table.columns.push(wire::table::Column { distinct, ..Default::default() });
            col
        });
        Ok(Transformed::yes(Arc::new(Column::new(name, col.0)) as Expr))
    });
    Ok(resolved?.data)
}

fn scan_below(rel: &mut Rel) -> Option<&mut Scan> {
    match &mut rel.kind {
        Kind::Scan(scan) => Some(scan),
        Kind::Filter(input, _) | Kind::Project(input, _) => scan_below(input),
        _ => None,
    }
}
