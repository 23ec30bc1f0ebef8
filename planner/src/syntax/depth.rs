//! Refuses a statement whose syntax tree is too deep to plan.
//!
//! The parser bounds nested brackets, but builds a chain such as `1 + 1 + ...` to any depth.

use std::ops::ControlFlow;

use datafusion::common::Result;
use datafusion::sql::parser::{CopyToSource, CopyToStatement, Statement};
use datafusion::sql::sqlparser::ast::{Expr, Query, SetExpr, TableFactor, Visit, Visitor};
use ebbtide_engine::error::refuse;
use ebbtide_proto::query_error::Kind;

const MAX_EXPRESSION_DEPTH: usize = 2000;
/// Counts each table that is named and each branch of a set operation.
const MAX_RELATIONS: usize = 2000;

pub fn check(statement: &Statement) -> Result<()> {
    let measure = &mut Measure::default();
    let measured = match statement {
        Statement::Explain(explain) => return check(&explain.statement),
        Statement::Statement(statement) => statement.visit(measure),
        Statement::CopyTo(CopyToStatement { source: CopyToSource::Query(query), .. }) => {
            query.visit(measure)
        }
        Statement::CreateExternalTable(create) => (create.columns.visit(measure).break_value())
            .or_else(|| create.order_exprs.visit(measure).break_value())
            .or_else(|| create.constraints.visit(measure).break_value())
            .map_or(ControlFlow::Continue(()), ControlFlow::Break),
        _ => return Ok(()),
    };
    measured.break_value().map_or(Ok(()), |problem| Err(refuse(Kind::Invalid, problem)))
}

#[derive(Default)]
struct Measure {
    depth: usize,
    relations: usize,
}

impl Measure {
    fn count(&mut self, relations: usize) -> ControlFlow<String> {
        self.relations += relations;
        match self.relations > MAX_RELATIONS {
            true => ControlFlow::Break(format!(
                "the statement has more than {MAX_RELATIONS} tables and branches"
            )),
            false => ControlFlow::Continue(()),
        }
    }
}

impl Visitor for Measure {
    type Break = String;

    fn pre_visit_expr(&mut self, _: &Expr) -> ControlFlow<String> {
        self.depth += 1;
        match self.depth > MAX_EXPRESSION_DEPTH {
            true => ControlFlow::Break(format!(
                "an expression is nested more than {MAX_EXPRESSION_DEPTH} deep"
            )),
            false => ControlFlow::Continue(()),
        }
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<String> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, _: &TableFactor) -> ControlFlow<String> {
        self.count(1)
    }

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<String> {
        let (mut body, mut branches) = (&*query.body, 0);
        while let SetExpr::SetOperation { left, .. } = body {
            (body, branches) = (left, branches + 1);
        }
        self.count(branches)
    }
}
