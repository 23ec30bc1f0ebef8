//! What a platform runs beside the roles: the health check, the generator, and a reader of logs.

use std::net::TcpListener;

use ebbtide_local::{Log, Process};
use serde_json::Value;

use super::{assert_refused, output, run};
use crate::support::BINARY;

#[tokio::test]
async fn health_fails_for_a_role_that_is_not_ready_or_not_there() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let silent_address = silent.local_addr().unwrap().to_string();
    let args = ["--scheduler", &silent_address, "--http", "127.0.0.1:0"].map(str::to_owned);
    let executor = Process::start(BINARY.as_ref(), "executor", &args, Log::Inherit).await.unwrap();
    assert_refused(&["health", "--http", executor.http_address().unwrap()], "is not ready").await;
    assert_refused(&["health", "--http", &silent_address], "no answer from").await;
}

#[tokio::test]
async fn generate_fills_a_folder_with_one_scale() {
    let folder = tempfile::tempdir().unwrap();
    let data = folder.path().to_str().unwrap();
    output(&["generate", "--tpch=0.001", "--data", data]).await;
    let rows = output(&["local", "--data", data, "-c", "select count(*) from orders"]).await;
    assert!(rows.contains("1500"), "{rows}");
    assert_refused(&["generate", "--tpch=0.002", "--data", data], "holds scale 0.001").await;
}

#[tokio::test]
async fn a_fatal_error_is_json_too_whatever_the_level() {
    let (code, _, log) =
        run(&["executor", "--memory=1KiB", "--log=off", "--log-format=json"]).await;
    let line: Value = serde_json::from_str(&log).expect(&log);
    assert_eq!((code, line["level"].as_str()), (1, Some("ERROR")));
    assert!(line["message"].as_str().unwrap().contains("--memory"), "{log}");
}
