//! Reads the planner's `system` tables.

use std::time::Duration;

use anyhow::Context;
use arrow::json::ArrayWriter;
use ebbtide_client::Client;
use serde::Deserialize;
use serde::de::DeserializeOwned;

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct System(pub Client);

/// A row of `system.executors`.
#[derive(Clone, Deserialize)]
pub struct Member {
    pub id: String,
    pub address: String,
    pub state: String,
    pub capacity: String,
    pub reason: Option<String>,
    pub pool: Option<String>,
    pub instance: Option<String>,
    pub busy_seconds: f64,
}

impl Member {
    pub fn is_alive(&self) -> bool {
        self.state == "alive"
    }

    pub fn is_dead(&self) -> bool {
        self.state == "dead"
    }

    pub fn is_spot(&self) -> bool {
        self.capacity == "spot"
    }
}

impl System {
    /// Each row as a struct with the columns' names.
    pub async fn rows<Row: DeserializeOwned>(&self, sql: &str) -> anyhow::Result<Vec<Row>> {
        let answer = tokio::time::timeout(PATIENCE, self.0.query(sql)).await;
        let mut json = ArrayWriter::new(Vec::new());
        for batch in answer.context("the planner does not answer")?? {
            json.write(&batch)?;
        }
        json.finish()?;
        serde_json::from_slice(&json.into_inner()).context("cannot read a system table")
    }

    pub async fn members(&self) -> anyhow::Result<Vec<Member>> {
        let columns = "id, address, state, capacity, reason, pool, instance, busy_seconds";
        self.rows(&format!("select {columns} from system.executors")).await
    }

    /// The one text column of `select … as value`.
    pub async fn values(&self, sql: &str) -> anyhow::Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Row {
            value: String,
        }
        Ok(self.rows(sql).await?.into_iter().map(|row: Row| row.value).collect())
    }
}
