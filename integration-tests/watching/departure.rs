//! The planner's drain, and the bound on the results that it holds.

use futures::{StreamExt, TryStreamExt};
use nix::sys::signal::Signal;
use tokio::net::TcpStream;
use tonic::Code;

use super::{TWO_STAGES, Web, held, status, watched};
use crate::support::{Rig, Running, bounded, eventually};

/// Far longer than a test waits, so that a planner which sits it out is seen to hang.
const LONG_GRACE: &str = "--grace 10m";
/// About 50 MB, which is more than the buffers between planner and client hold.
const LARGE: &str = "select repeat(l_comment, 16) from lineitem";

async fn begin_drain(rig: &Rig) {
    rig.cluster.planner.signal(Signal::SIGTERM).unwrap();
    let is_closed = async || TcpStream::connect(rig.cluster.planner.address()).await.is_err();
    eventually("the port to close", is_closed).await;
}

async fn assert_leaves(rig: &mut Rig) {
    assert!(bounded("the planner to leave", rig.cluster.planner.wait()).await.success());
}

#[tokio::test]
async fn an_idle_planner_leaves_at_once_though_clients_are_connected() {
    let mut rig = watched(0, LONG_GRACE).await;
    let planner = &rig.cluster.planner;
    let ports = [planner.address(), planner.http_address().unwrap()];
    let _silent = futures::future::try_join_all(ports.map(TcpStream::connect)).await.unwrap();
    assert_eq!(rig.value("select count(*) from system.executors").await, "0");
    begin_drain(&rig).await;
    assert_leaves(&mut rig).await;
}

#[tokio::test]
async fn a_running_query_finishes_while_the_planner_is_not_ready() {
    let mut rig = watched(1, LONG_GRACE).await;
    let (mut running, hold) = held(&rig).await;
    begin_drain(&rig).await;
    let web = Web::of(&rig.cluster.planner);
    assert_eq!(status(web.get("/readyz")).await, 503);
    assert_eq!(status(web.get("/healthz")).await, 200);
    drop(hold);
    rig.assert_right(&mut running).await;
    assert_leaves(&mut rig).await;
}

#[tokio::test]
async fn a_ticket_from_before_the_drain_is_honoured() {
    let mut rig = watched(1, LONG_GRACE).await;
    let ticket = rig.client.plan(TWO_STAGES).await.unwrap();
    begin_drain(&rig).await;
    let (id, answer) = (ticket.id().into(), tokio::spawn(ticket.batches().try_collect()));
    rig.assert_right(&mut Running { id, sql: TWO_STAGES.into(), answer }).await;
    assert_leaves(&mut rig).await;
}

#[tokio::test]
async fn a_ticket_that_the_page_has_cancelled_holds_up_no_drain() {
    let mut rig = watched(0, LONG_GRACE).await;
    let ticket = rig.client.plan(TWO_STAGES).await.unwrap();
    assert_eq!(status(Web::of(&rig.cluster.planner).cancel(ticket.id())).await, 200);
    begin_drain(&rig).await;
    assert_leaves(&mut rig).await;
}

#[tokio::test]
async fn an_unread_result_is_kept_until_its_last_row() {
    let mut rig = watched(1, LONG_GRACE).await;
    let expected = rig.value("select count(*) from lineitem").await;
    let mut batches = rig.client.plan(LARGE).await.unwrap().batches();
    let mut rows = batches.next().await.unwrap().unwrap().num_rows();
    begin_drain(&rig).await;
    assert_eq!(status(Web::of(&rig.cluster.planner).get("/readyz")).await, 503);
    while let Some(batch) = bounded("a batch", batches.try_next()).await.unwrap() {
        rows += batch.num_rows();
    }
    assert_eq!(rows.to_string(), expected);
    assert_leaves(&mut rig).await;
}

#[tokio::test]
async fn a_query_that_outlasts_the_grace_gets_an_error() {
    let mut rig = watched(1, "--grace 4s").await;
    let (running, _hold) = held(&rig).await;
    begin_drain(&rig).await;
    let is_refused = async || {
        let answer = rig.query("select count(*) from system.queries").await;
        answer.is_err_and(|error| error.code() == Code::Unavailable)
    };
    eventually("new statements to be refused", is_refused).await;
    assert_leaves(&mut rig).await;
    assert!(bounded("the query", running.answer).await.unwrap().is_err());
}

#[tokio::test]
async fn ctrl_c_ends_a_drain() {
    let mut rig = watched(1, LONG_GRACE).await;
    let _held = held(&rig).await;
    begin_drain(&rig).await;
    rig.cluster.planner.signal(Signal::SIGINT).unwrap();
    assert_leaves(&mut rig).await;
}

#[tokio::test]
async fn unread_results_share_one_bound_on_disk() {
    let rig = watched(1, "--memory 1MiB --max-result-disk 80MiB").await;
    let web = Web::of(&rig.cluster.planner);
    let mut unread = rig.client.plan(LARGE).await.unwrap().batches();
    unread.next().await.unwrap().unwrap();
    let refusal = rig.query(LARGE).await.unwrap_err();
    assert_eq!(refusal.code(), Code::ResourceExhausted);
    assert!(refusal.to_string().contains("--max-result-disk"), "{refusal}");

    drop(unread);
    web.until_metric("ebbtide_result_disk_bytes", |bytes| bytes == 0.0).await;
    rig.query(LARGE).await.unwrap();
}
