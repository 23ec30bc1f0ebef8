//! The SQL box: runs one statement as a client's would be, and gives its first rows as text.

use std::time::Instant;

use arrow::array::RecordBatch;
use arrow::error::ArrowError;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use axum::extract::State;
use axum::{Extension, Json};
use ebbtide_engine::error::query_error;
use ebbtide_proto::QueryError;
use ebbtide_proto::query_error::Kind;
use http::StatusCode;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::json;

use super::{Answer, Refusal, Site};
use crate::history::clip;
use crate::logins::User;
use crate::session::Session;
use crate::tracked::{Outcome, Tracked};

const ROWS: usize = 1000;
/// A wide result shows fewer rows.
const CELLS: usize = 10_000;
const CELL_BYTES: usize = 4000;

#[derive(Deserialize)]
pub struct Statement {
    sql: String,
}

/// A browser that goes away drops this future, which cancels the query.
pub async fn run(
    State(site): State<Site>,
    Extension(user): Extension<User>,
    Json(Statement { sql }): Json<Statement>,
) -> Answer {
    let (session, began) = (Session::new(user), Instant::now());
    let compile = site.compiler.compile(&session, &sql, Vec::new());
    let tracked = Tracked::open(&site.cluster, &session, &sql, compile).await?;
    let id = tracked.id();
    let Outcome { schema, batches, count, visit: _visit } = tracked.run().await?;

    let (limit, mut rows) = (ROWS.min(CELLS.div_ceil(schema.fields().len().max(1))), Vec::new());
    for batch in batches {
        let batch = batch?;
        let wanted = batch.slice(0, batch.num_rows().min(limit - rows.len()));
        rows.extend(as_text(&wanted).map_err(|error| query_error(&error.into()))?);
        if rows.len() == limit {
            break;
        }
    }
    let columns = schema.fields().iter().map(|field| {
        let kind = field.data_type();
        json!({"name": field.name(), "type": kind.to_string(), "numeric": kind.is_numeric()})
    });
    Ok(Json(json!({
        "query": site.cluster.history.watch(id).map(|_| id.to_string()),
        "columns": columns.collect_vec(),
        "rows": rows,
        "count": count,
        "seconds": began.elapsed().as_secs_f64(),
    })))
}

/// As text, since a JavaScript number cannot hold every integer or decimal.
fn as_text(batch: &RecordBatch) -> Result<Vec<Vec<Option<String>>>, ArrowError> {
    let mut rows = vec![Vec::new(); batch.num_rows()];
    for column in batch.columns() {
        let options = FormatOptions::new().with_null("NULL");
        let (formatter, nulls) =
            (ArrayFormatter::try_new(column, &options)?, column.logical_nulls());
        for (index, row) in rows.iter_mut().enumerate() {
            let text = formatter.value(index).try_to_string()?;
            let text = if text.len() > CELL_BYTES {
                format!("{}…", clip(&text, CELL_BYTES))
            } else {
                text
            };
            row.push(nulls.as_ref().is_none_or(|nulls| nulls.is_valid(index)).then_some(text));
        }
    }
    Ok(rows)
}

impl From<QueryError> for Refusal {
    fn from(error: QueryError) -> Self {
        let status = match error.kind() {
            Kind::Internal => StatusCode::INTERNAL_SERVER_ERROR,
            Kind::Exhausted | Kind::Unavailable | Kind::TimedOut => StatusCode::SERVICE_UNAVAILABLE,
            Kind::Denied => StatusCode::FORBIDDEN,
            _ => StatusCode::BAD_REQUEST,
        };
        Self(status, error.message)
    }
}
