//! Runs one statement, and prints its result and its time.

use std::time::Instant;

use anyhow::anyhow;
use futures::TryStreamExt;

use super::cells::escape_controls;
use super::output::{Format, Printer};
use super::progress;
use super::terminal::note;
use crate::{Client, Error};

pub(super) struct Session {
    pub(super) client: Client,
    pub(super) format: Format,
}

impl Session {
    /// Dropping the future cancels the query.
    pub(super) async fn execute(&self, sql: &str) -> anyhow::Result<()> {
        let started = Instant::now();
        let query = self.client.plan(sql).await.map_err(printable)?;
        let reports = query.progress();
        let mut printer = Printer::new(self.format, &query.schema());
        let has_columns = !query.schema().fields().is_empty();
        let mut batches = query.batches();

        // The planner has the whole result before it sends the first batch.
        let mut next = progress::show_during(reports, batches.try_next()).await;
        let mut rows = 0;
        while let Some(batch) = next.map_err(printable)? {
            rows += batch.num_rows();
            printer.write(&batch)?;
            next = batches.try_next().await;
        }
        let seconds = started.elapsed().as_secs_f64();
        printer.finish()?;
        match rows {
            0 if !has_columns => note(format_args!("done in {seconds:.3} s")),
            1 => note(format_args!("1 row in {seconds:.3} s")),
            _ => note(format_args!("{rows} rows in {seconds:.3} s")),
        }
        Ok(())
    }
}

/// An error can quote data, such as a string that would not cast.
fn printable(error: Error) -> anyhow::Error {
    anyhow!(escape_controls(&error.to_string()).into_owned())
}
