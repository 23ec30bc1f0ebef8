//! Health, metrics, the planner's drain, `system.pools`, and what the page is told.

mod access;
mod departure;
mod health;
mod page;
mod pools;
mod scale;

use ebbtide_local::{Log, Process};
use nix::sys::signal::Signal;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::support::gates::Hold;
use crate::support::{BINARY, MANY_TASKS, Rig, Running, Setup, bounded, eventually};

const HTTP: &str = "--http 127.0.0.1:0";
/// Stage 1 scans and aggregates in part, and stage 2 finishes the groups.
const TWO_STAGES: &str = "select l_suppkey, count(*) from lineitem group by l_suppkey";

/// A cluster in which every role has `--http`, and the executors are in the pool `small`.
async fn watched(executors: usize, planner_flags: &str) -> Rig {
    let scheduler = &format!("--dead-after 60s {HTTP}");
    let planner = &format!("{MANY_TASKS} {HTTP} {planner_flags}");
    let executor = &format!("--pool small {HTTP}");
    Rig::start(Setup { executors, scheduler, planner, executor, ..Setup::default() }).await
}

/// One more process with `--http`.
async fn start(role: &str, flags: &str) -> Process {
    let flags = format!("--listen 127.0.0.1:0 {HTTP} {flags}");
    let flags: Vec<_> = flags.split_whitespace().map(String::from).collect();
    Process::start(BINARY.as_ref(), role, &flags, Log::Inherit).await.unwrap()
}

/// Starts a query, and stops it with a task of stage 1 on each executor.
async fn held(rig: &Rig) -> (Running, Hold) {
    let hold = rig.gates.hold_stage(1);
    let running = rig.send(TWO_STAGES).await;
    hold.arrival(rig.cluster.executors.len()).await;
    rig.until_query(&running, "state = 'running'").await;
    (running, hold)
}

async fn stop(process: &mut Process, signal: Signal) {
    process.signal(signal).unwrap();
    bounded("a process to end", process.wait()).await;
}

/// A role's `--http`.
struct Web {
    address: String,
    client: reqwest::Client,
}

impl Web {
    fn of(process: &Process) -> Self {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        Self { address: process.http_address().unwrap().into(), client }
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("http://{}{path}", self.address))
    }

    fn get(&self, path: &str) -> RequestBuilder {
        self.request(Method::GET, path)
    }

    fn sql(&self, sql: &str) -> RequestBuilder {
        self.request(Method::POST, "/api/sql").json(&json!({"sql": sql}))
    }

    fn cancel(&self, query: &str) -> RequestBuilder {
        self.request(Method::POST, &format!("/api/queries/{query}/cancel"))
    }

    async fn until_status(&self, path: &str, wanted: u16) {
        eventually(&format!("{path} to be {wanted}"), async || {
            status(self.get(path)).await == wanted
        })
        .await;
    }

    /// The value of a series, such as `ebbtide_queries{state="running"}`.
    async fn metric(&self, series: &str) -> f64 {
        let all = text(self.get("/metrics")).await;
        let value = all.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        value.unwrap_or_else(|| panic!("no {series} in\n{all}")).parse().unwrap()
    }

    async fn until_metric(&self, series: &str, is_right: impl Fn(f64) -> bool) {
        eventually(series, async || is_right(self.metric(series).await)).await;
    }
}

async fn status(request: RequestBuilder) -> u16 {
    bounded("an answer", request.send()).await.unwrap().status().as_u16()
}

async fn text(request: RequestBuilder) -> String {
    bounded("an answer", request.send()).await.unwrap().text().await.unwrap()
}

async fn answer(request: RequestBuilder) -> Value {
    let text = text(request).await;
    serde_json::from_str(&text).unwrap_or_else(|_| panic!("not JSON: {text}"))
}

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap_or_else(|| panic!("not a list: {list}"))
}
