//! An executor, the scheduler or the planner goes without a word.

use std::sync::Arc;
use std::time::Duration;

use datafusion::common::DataFusionError;
use ebbtide_benches::answers::{Order, compare};
use ebbtide_client::Client;
use ebbtide_engine::error::{carry, failure};
use ebbtide_local::{Log, Process};
use ebbtide_proto::{Failure, FetchFailed, Place};
use futures::{StreamExt, TryStreamExt};
use nix::sys::signal::Signal::{SIGCONT, SIGKILL, SIGSTOP};
use tempfile::TempDir;
use tonic::Code;

use super::{Role, TWO_STAGES};
use crate::support::{BINARY, MANY_TASKS, Rig, Setup, bounded, own_host};

#[tokio::test]
async fn a_killed_worker_costs_exactly_its_own_outputs() {
    let mut rig = Rig::start(Setup::default()).await;
    let (mut running, hold) = rig.half_way().await;
    let victim = rig.victim(&running, Role::Worker).await;
    let held = format!(
        "select outputs from system.usage join system.executors on id = executor where address = '{victim}'"
    );
    let held: u32 = rig.value(&held).await.parse().unwrap();
    rig.signal(&victim, SIGKILL);
    assert_eq!(rig.death(&victim).await, "lost");
    drop(hold);

    rig.assert_right(&mut running).await;
    assert_eq!(rig.story(&running).await.attempts, 1);
    assert_eq!(rig.events("kind = 'recompute'").await, held);

    let mut later = rig.send(TWO_STAGES).await;
    rig.assert_right(&mut later).await;
    assert_eq!(
        rig.events(&format!("query = '{}' and kind <> 'second_attempt'", later.id)).await,
        0
    );
}

#[test]
fn a_failed_fetch_stays_typed_however_datafusion_wraps_it() {
    let failed = FetchFailed::new(Place::spool("file:///spool"), "gone");
    let shared = DataFusionError::Shared(Arc::new(carry(failed.clone()))).context("in a join");
    let wrapped = DataFusionError::from(arrow::error::ArrowError::ExternalError(Box::new(shared)));
    assert_eq!(failure(&wrapped), Failure::Fetch(failed));
}

#[tokio::test]
async fn a_killed_coordinator_is_replaced_warm() {
    let mut rig = Rig::start(Setup::default()).await;
    let (mut running, hold) = rig.half_way().await;
    let victim = rig.victim(&running, Role::Coordinator).await;
    let ran = |relation| {
        format!("select sum(tasks) from system.executors where address {relation} '{victim}'")
    };
    let tasks = format!("select tasks from system.queries where id = '{}'", running.id);
    rig.signal(&victim, SIGKILL);
    rig.until_query(&running, "attempts = 2").await;
    drop(hold);

    rig.assert_right(&mut running).await;
    assert_eq!(rig.story(&running).await.attempts, 2);
    assert_eq!(rig.events("kind = 'recompute'").await.to_string(), rig.value(&ran("=")).await);
    assert_eq!(
        rig.value(&ran("<>")).await,
        rig.value(&tasks).await,
        "the survivors ran each task once"
    );
}

#[tokio::test]
async fn rows_from_a_stream_that_was_cut_count_neither_as_whole_nor_twice() {
    let mut rig = Rig::start(Setup::default()).await;
    let (mut running, hold) = rig.half_way().await;
    let victim = rig.victim(&running, Role::Worker).await;
    let serving = rig.gates.hold({
        let victim = victim.clone();
        move |it| it.point == "serve" && it.address == victim
    });
    drop(hold);
    serving.arrival(2).await;
    rig.signal(&victim, SIGKILL);

    rig.assert_right(&mut running).await;
    assert_eq!(rig.story(&running).await.attempts, 1);
    assert!(rig.events("kind = 'task_retry' and detail like '%cannot fetch%'").await > 0);
}

#[tokio::test]
async fn rerunning_part_of_an_unrepeatable_stage_discards_all_that_came_from_it() {
    let sql = "select sum(n) from (select cast(random() * 5000 as int) as k, sum(l_quantity) as n from lineitem group by k)";
    for role in [Role::Worker, Role::Coordinator] {
        let mut rig = Rig::start(Setup::default()).await;
        let hold = rig.gates.hold(|it| it.point == "task" && it.stage == 2 && it.task > 0);
        let mut running = rig.send(sql).await;
        hold.arrival(3).await;

        let victim = rig.victim(&running, role).await;
        rig.add_executor("").await;
        rig.signal(&victim, SIGKILL);
        rig.death(&victim).await;
        drop(hold);

        rig.assert_right(&mut running).await;
        assert_eq!(rig.story(&running).await.attempts, if role == Role::Worker { 1 } else { 2 });
        assert!(rig.events("kind = 'recompute' and stage = 1").await > 0);
    }
}

#[tokio::test]
async fn a_query_waits_for_replacements_when_every_executor_dies() {
    let mut rig = Rig::start(Setup::default()).await;
    let (mut running, hold) = rig.half_way().await;
    rig.signal_all(SIGKILL);
    rig.cluster.wait_for_alive(0).await.unwrap();
    rig.until_query(&running, "state = 'queued'").await;
    drop(hold);
    rig.add_executor("").await;

    rig.assert_right(&mut running).await;
    assert!(rig.story(&running).await.attempts >= 2);
}

#[tokio::test]
async fn the_wait_for_replacements_is_bounded_and_its_error_tells_the_story() {
    let planner = format!("{MANY_TASKS} --executor-wait 3s");
    let rig = Rig::start(Setup { planner: &planner, ..Setup::default() }).await;
    let (running, _hold) = rig.half_way().await;
    rig.signal_all(SIGKILL);

    let error = bounded("an error", running.answer).await.unwrap().unwrap_err();
    assert_eq!(error.code(), Code::Unavailable);
    assert!(
        error.to_string().contains("no executor was available for 3s; attempt 1: its coordinator"),
        "{error}"
    );
}

#[tokio::test]
async fn a_new_process_at_an_old_address_is_a_stranger() {
    let mut rig =
        Rig::start(Setup { executors: 2, executor: "--capacity on-demand", ..Setup::default() })
            .await;
    let victim = rig.add_executor(&format!("--capacity spot --listen {}:0", own_host(13))).await;
    rig.cluster.wait_for_alive(3).await.unwrap();
    let (mut running, hold) = rig.half_way().await;
    rig.signal(&victim, SIGKILL);
    rig.executor(&victim).wait().await;
    rig.add_executor(&format!("--listen {victim}")).await;
    let states =
        format!("select state from system.executors where address = '{victim}' order by state");
    crate::support::eventually("the newcomer", async || {
        rig.column(&states).await == ["alive", "dead"]
    })
    .await;
    drop(hold);

    rig.assert_right(&mut running).await;
    assert_eq!(rig.story(&running).await.attempts, 1);
    assert_eq!(rig.events("kind = 'fetch_failed'").await, 0);
    assert_eq!(rig.column(&states).await, ["alive", "dead"]);
}

#[tokio::test]
async fn a_frozen_coordinator_comes_back_as_a_stranger_and_frees_nothing() {
    let mut rig = Rig::start(Setup { scheduler: "--dead-after 3s", ..Setup::default() }).await;
    let (mut running, hold) = rig.half_way().await;
    let victim = rig.victim(&running, Role::Coordinator).await;
    rig.signal(&victim, SIGSTOP);
    assert_eq!(rig.death(&victim).await, "lost");
    rig.until_query(&running, "attempts = 2 and state = 'running'").await;
    hold.release(&victim);
    rig.signal(&victim, SIGCONT);
    rig.until(&format!("select count(*) = 2 from system.executors where address = '{victim}'"))
        .await;
    drop(hold);

    rig.assert_right(&mut running).await;
    assert_eq!(rig.story(&running).await.attempts, 2);
    rig.until_clean().await;
}

#[tokio::test]
async fn an_executor_that_nobody_can_reach_is_avoided_but_not_declared_dead() {
    let cut = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = cut.local_addr().unwrap();
    tokio::spawn(async move { while cut.accept().await.is_ok() {} });
    let mut rig = Rig::start(Setup { executors: 2, ..Setup::default() }).await;
    rig.add_executor(&format!("--advertise {address}")).await;
    rig.cluster.wait_for_alive(3).await.unwrap();
    let (mut running, hold) = rig.half_way().await;
    drop(hold);

    rig.assert_right(&mut running).await;
    assert_eq!(rig.story(&running).await.attempts, 1);
    assert!(rig.events("kind = 'fetch_failed'").await > 0);
    assert_eq!(rig.events("kind = 'dead'").await, 0);
}

#[tokio::test]
async fn a_client_that_is_reading_needs_no_executor() {
    let rig = Rig::start(Setup::default()).await;
    let sql = "select l_orderkey, l_linenumber, repeat(l_comment, 20) from lineitem";
    let mut batches = rig.client.plan(sql).await.unwrap().batches();
    let first = batches.next().await.unwrap().unwrap();
    rig.signal_all(SIGKILL);
    rig.cluster.wait_for_alive(0).await.unwrap();

    let rest: Vec<_> = batches.try_collect().await.unwrap();
    compare(&rig.expected(sql).await, &[vec![first], rest].concat(), Order::Any).unwrap();
    assert_eq!(rig.value("select attempts from system.queries").await, "1");
}

#[tokio::test]
async fn a_result_that_is_lost_half_taken_is_taken_again_whole() {
    let mut rig = Rig::start(Setup::default()).await;
    let serving = rig.gates.hold(|it| it.point == "serve");
    let mut running = rig.send("select l_orderkey, l_linenumber from lineitem").await;
    let victim = serving.arrival(1).await.address;
    rig.signal(&victim, SIGKILL);
    rig.death(&victim).await;
    drop(serving);

    rig.assert_right(&mut running).await;
    assert_eq!(rig.story(&running).await.attempts, 2);
}

#[tokio::test]
async fn a_scheduler_restart_fails_no_query() {
    let flags = format!("--dead-after 60s --listen {}:0", own_host(17));
    let mut rig = Rig::start(Setup { scheduler: &flags, ..Setup::default() }).await;
    let (mut running, hold) = rig.half_way().await;
    rig.cluster.restart_scheduler().await.unwrap();
    drop(hold);

    rig.assert_right(&mut running).await;
    assert_eq!(rig.events("kind = 'query_retry' and detail like '%scheduler%'").await, 1);
    rig.cluster.wait_for_alive(3).await.unwrap();
    rig.until_clean().await;
}

#[tokio::test]
async fn a_scheduler_that_stalls_declares_nobody_dead() {
    let rig = Rig::start(Setup { scheduler: "--dead-after 3s", ..Setup::default() }).await;
    let (mut running, hold) = rig.half_way().await;
    rig.cluster.scheduler.signal(SIGSTOP).unwrap();
    // The length of the stall is the fault itself.
    tokio::time::sleep(Duration::from_secs(4)).await;
    rig.cluster.scheduler.signal(SIGCONT).unwrap();
    drop(hold);

    rig.assert_right(&mut running).await;
    assert_eq!(rig.events("kind in ('dead', 'task_retry', 'query_retry')").await, 0);
}

#[tokio::test]
async fn a_dead_planners_queries_stop() {
    let mut rig = Rig::start(Setup::default()).await;
    let (_running, _hold) = rig.half_way().await;
    let flags = [
        "--scheduler",
        rig.cluster.scheduler.address(),
        "--listen",
        "127.0.0.1:0",
        "--log",
        "error",
    ];
    let other =
        Process::start(BINARY.as_str().as_ref(), "planner", &flags.map(String::from), Log::Inherit)
            .await
            .unwrap();
    rig.client = Client::connect(format!("grpc://{}", other.address())).await.unwrap();
    rig.until("select sum(tasks) = 3 from system.usage").await;
    rig.cluster.planner.signal(SIGKILL).unwrap();
    rig.until_clean().await;
}

#[tokio::test]
async fn a_straggler_is_overtaken_by_a_second_attempt() {
    let rig = Rig::start(Setup::default()).await;
    let slow = rig.addresses().remove(0);
    let _hold =
        rig.gates.hold(move |it| it.point == "report" && it.stage == 1 && it.address == slow);
    let mut running = rig.send(TWO_STAGES).await;

    rig.assert_right(&mut running).await;
    let story = rig.story(&running).await;
    assert!(story.second_attempts > 0 && story.reruns == 0, "{story:?}");
    rig.until_clean().await;
}

#[tokio::test]
async fn losing_every_executor_reruns_nothing_that_was_checkpointed() {
    let spool = TempDir::new().unwrap();
    let executor = format!("--spool {}", spool.path().display());
    let scheduler = "--dead-after 60s --checkpoint-after 0s";
    let mut rig = Rig::start(Setup { scheduler, executor: &executor, ..Setup::default() }).await;
    let (mut running, hold) = rig.half_way().await;
    let outputs = rig.value("select sum(outputs) from system.usage").await;
    rig.until_query(&running, &format!("checkpoints = {outputs}")).await;
    rig.signal_all(SIGKILL);
    rig.cluster.wait_for_alive(0).await.unwrap();
    drop(hold);
    rig.add_executor("").await;

    rig.assert_right(&mut running).await;
    assert_eq!(rig.events("stage = 1 and kind in ('recompute', 'task_retry')").await, 0);
    assert_eq!(rig.events("kind = 'fetch_failed'").await, 0);
}
