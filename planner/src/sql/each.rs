//! `executemany`: one `INSERT` for each row of parameters, all in one commit.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Expr, LogicalPlan, Union, cast, ident};
use ebbtide_engine::error::refuse;
use ebbtide_proto::QueryError;
use ebbtide_proto::query_error::Kind;
use futures::{StreamExt, stream};

use super::command::Command;
use super::types::plain;
use super::update::{Rows, Target, Update};
use super::upload::Upload;
use super::{Compiler, Statement, parameters};
use crate::session::Session;
use crate::syntax::parse;
use crate::warehouse::{Landing, Mode};

/// For a statement that has to be planned once for each row.
const MAX_PLANNED_ROWS: usize = 1000;

impl Compiler {
    /// One update that runs `sql` for each row of `batches`, and commits once.
    pub async fn update_each(
        &self,
        session: &Session,
        sql: &str,
        batches: Vec<RecordBatch>,
    ) -> Result<Statement, QueryError> {
        let compile = async {
            let (context, command) = self.plan(session, sql, None).await?;
            let Command::Write(
                query,
                target @ Target::Table(Landing { mode: Mode::Append, read: None, .. }),
            ) = command
            else {
                let message =
                    "only an INSERT INTO that does not read its own table takes many rows";
                return Err(refuse(Kind::Unsupported, format!("{message} of parameters")));
            };
            let rows = match as_upload(&query, &batches)? {
                Some(upload) => Rows::Upload(upload),
                None => Rows::Query(context.pin(&as_union(query, &batches)?).await?),
            };
            Ok(Statement::update(Update::Write(rows, target), context))
        };
        compile.await.map_err(|error| parse::explain(&error, sql))
    }
}

/// `VALUES (?, ? + 1)` is a projection of the parameters, however many rows they have.
fn as_upload(query: &LogicalPlan, batches: &[RecordBatch]) -> Result<Option<Upload>> {
    let (LogicalPlan::Projection(top), Some(first)) = (query, batches.first()) else {
        return Ok(None);
    };
    let LogicalPlan::Values(values) = &*top.input else { return Ok(None) };
    let (places, sent) = (parameters::schema(query)?, first.schema_ref().fields());
    let is_plain = places.fields().len() == sent.len()
        && !sent.is_empty()
        && !sent.iter().any(|it| matches!(it.data_type(), DataType::Union(..)));
    let ([row], true) = (&values.values[..], is_plain) else { return Ok(None) };

    let named = places.fields().iter().zip(sent);
    let named = named.map(|(place, sent)| Field::new(place.name(), plain(sent.data_type()), true));
    let schema = Arc::new(Schema::new(named.collect::<Vec<_>>()));
    let as_column = |expr: Expr| {
        let Expr::Placeholder(place) = &expr else { return Ok(Transformed::no(expr)) };
        let sent = schema.field_with_name(&place.id)?.data_type();
        // As for one row: text and nulls take the type of their place, and a number keeps its own.
        Ok(Transformed::yes(match &place.field {
            Some(place_type) if sent.is_string() || sent.is_null() => {
                cast(ident(&place.id), place_type.data_type().clone())
            }
            _ => ident(&place.id),
        }))
    };
    let row = row.iter().zip(values.schema.fields());
    let row =
        row.map(|(value, field)| Ok(value.clone().transform(as_column)?.data.alias(field.name())));
    let steps = vec![row.collect::<Result<_>>()?, top.expr.clone()];
    let batches = stream::iter(batches.to_vec()).map(Ok).boxed();
    Ok(Some(Upload { schema, batches, steps }))
}

fn as_union(query: LogicalPlan, batches: &[RecordBatch]) -> Result<LogicalPlan> {
    let count: usize = batches.iter().map(RecordBatch::num_rows).sum();
    if count > MAX_PLANNED_ROWS {
        let message = format!(
            "this statement takes at most {MAX_PLANNED_ROWS} rows of parameters, not {count}: \
             an INSERT of one row of VALUES takes any number"
        );
        return Err(refuse(Kind::Exhausted, message));
    }
    let rows = batches.iter().flat_map(|it| (0..it.num_rows()).map(|row| it.slice(row, 1)));
    let bind = |row| Ok(Arc::new(parameters::bind(query.clone(), parameters::values(&[row])?)?));
    Ok(LogicalPlan::Union(Union::try_new_with_loose_types(rows.map(bind).collect::<Result<_>>()?)?))
}
