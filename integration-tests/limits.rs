//! Bounded memory, many users, and the stated limits.

use ebbtide_benches::answers::Order;
use tempfile::TempDir;
use tonic::Code;

use crate::support::{MANY_TASKS, Rig, Setup, bounded};

const ENDLESS: &str = "select count(*) from generate_series(1, 1000000000000) t(v) where v % 7 = 1";
const GROUPS: &str = "select l_partkey, count(*) from lineitem group by 1";

#[tokio::test]
async fn a_join_that_does_not_fit_runs_in_pieces() {
    // As one task, with each side about twice the executor's memory.
    let rig = Rig::start(Setup {
        executors: 1,
        planner: "--small-query-bytes 1GiB",
        executor: "--memory 16MiB",
        ..Setup::default()
    })
    .await;
    let wide = |key: &str| {
        format!("(select {key} as k, l_linenumber as n, repeat(l_comment, 8) as pad from lineitem)")
    };
    let (a, b) = (wide("l_orderkey"), wide("nullif(l_orderkey * 2, 64)"));
    let sums = "count(*), count(a.k), count(b.k), sum(length(a.pad)), sum(length(b.pad))";
    let mut queries = ["inner", "left", "right", "full"]
        .map(|kind| {
            format!("select {sums} from {a} a {kind} join {b} b on a.k = b.k and a.n <= b.n")
        })
        .to_vec();
    for test in ["exists", "not exists", "a.n = 7 or exists"] {
        queries.push(format!("select count(*), sum(n) from {a} a where {test} (select 1 from {b} b where a.k = b.k and a.pad < b.pad)"));
    }
    for (row, set) in [
        ("a.pad", "nullif(pad, '')"),
        ("nullif(a.pad, '')", "case when k < 79000 then pad || 'x' end"),
    ] {
        queries.push(format!(
            "select count(*) from {a} a where {row} not in (select {set} from {b} b where n < 7)"
        ));
    }
    let long = |side| format!("select k, n, pad, k * 0.5 as half from {side}");
    let (floats, more_floats) = (long(&a), long(&b));
    queries.extend([
        format!("select {sums} from ({floats}) a join ({more_floats}) b on a.half = b.half"),
        format!("select count(*) from ({floats} except {more_floats})"),
        format!("select count(*) from {a} a where (k, pad) not in (select k, pad from {b} b)"),
        format!("select count(*) from {a} a where n = 7 or pad not in (select pad from {b} b where a.k = b.k)"),
        format!("select count(*), max(pad) from nation left join {b} b on b.k < n_nationkey and pad > n_name"),
    ]);
    for sql in queries {
        assert_eq!(rig.disagreement(&sql, Order::Any).await, None);
    }
    rig.until_clean().await;
}

#[tokio::test]
async fn groups_that_do_not_fit_are_passed_on_or_spilled() {
    let rows =
        "(select l_orderkey, l_linenumber, l_tax, repeat(l_comment, 8) as pad from lineitem)";
    let twice = format!("(select * from {rows} union all select * from {rows})");
    for planner in ["--small-query-bytes 1GiB", "--small-query-bytes 0 --split-bytes 1GiB"] {
        let setup = Setup { executors: 1, planner, executor: "--memory 16MiB", ..Setup::default() };
        let rig = Rig::start(setup).await;
        for keys in ["pad", "upper(pad), l_linenumber", "rollup (l_linenumber, pad)"] {
            let groups =
                format!("select count(*) as n, avg(l_tax) as tax from {twice} group by {keys}");
            let sql = format!("select n, count(*), sum(tax) from ({groups}) group by n");
            assert_eq!(rig.disagreement(&sql, Order::Any).await, None);
        }
        rig.until_clean().await;
    }
}

#[tokio::test]
async fn outputs_and_results_spill_and_leave_no_file() {
    let work = TempDir::new().unwrap();
    let small = format!("--memory 16MiB --work-dir {}", work.path().display());
    let planner = format!("--split-bytes 256KiB --small-query-bytes 0 {small}");
    let rig =
        Rig::start(Setup { executors: 2, planner: &planner, executor: &small, ..Setup::default() })
            .await;
    let sql = "select repeat(l_comment, 12) as pad, l_orderkey, l_linenumber from lineitem order by 1, 2, 3";
    let hold = rig.gates.hold_stage(3);
    let mut running = rig.send(sql).await;
    hold.arrival(2).await;
    assert_eq!(rig.value("select bool_and(reserved_bytes < 16 << 20) and sum(spilled_bytes) > 0 from system.usage").await, "true");
    drop(hold);

    let actual = bounded(sql, &mut running.answer).await.unwrap().unwrap();
    ebbtide_benches::answers::compare(&rig.expected(sql).await, &actual, Order::Exact).unwrap();
    rig.until_clean().await;
    assert_eq!(work.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn an_executor_that_is_killed_while_a_sort_spills_leaves_no_file() {
    let work = TempDir::new().unwrap();
    let executor = format!("--memory 64MiB --work-dir {}", work.path().display());
    let mut rig = Rig::start(Setup { executors: 1, executor: &executor, ..Setup::default() }).await;
    let _endless =
        rig.send("select v from generate_series(1, 1000000000000) t(v) order by v % 7").await;
    rig.until("select sum(spilled_bytes) > 0 from system.usage").await;
    rig.cluster.executors[0].kill().await.unwrap();
    assert_eq!(work.path().read_dir().unwrap().count(), 0);
}

#[tokio::test]
async fn a_query_of_system_tables_has_the_limits_of_any_other() {
    let planner = "--max-result-bytes 1MiB --statement-timeout 1s";
    let rig = Rig::start(Setup { executors: 1, planner, ..Setup::default() }).await;
    let large = rig.query("select unnest(range(500000)) from system.executors").await.unwrap_err();
    assert!(large.to_string().contains("--max-result-bytes"), "{large}");
    let numbers = "(select unnest(range(900000)) as n from system.executors)";
    let endless = format!("select sum(a.n % (b.n + 1)) from {numbers} a, {numbers} b");
    assert_eq!(rig.query(&endless).await.unwrap_err().code(), Code::DeadlineExceeded);
}

#[tokio::test]
async fn a_time_past_any_clock_means_for_ever() {
    let planner = "--executor-wait 500000000000y --recovery-time 500000000000y";
    let rig = Rig::start(Setup { executors: 1, planner, ..Setup::default() }).await;
    assert_eq!(rig.value("select count(*) from nation").await, "25");
}

#[tokio::test]
async fn a_disk_that_takes_no_spill_fails_the_query_and_not_the_executor() {
    let work = TempDir::new().unwrap();
    let executor = format!("--memory 16MiB --work-dir {}", work.path().display());
    let rig = Rig::start(Setup { executors: 1, executor: &executor, ..Setup::default() }).await;
    work.close().unwrap();
    let error = rig.query("select repeat(l_comment, 12) from lineitem").await.unwrap_err();
    assert!(
        error.code() == Code::ResourceExhausted && error.to_string().contains("cannot spill to"),
        "{error}"
    );
    assert_eq!(rig.disagreement(GROUPS, Order::Any).await, None);
}

#[tokio::test]
async fn a_hot_key_is_split_among_tasks() {
    let planner = format!("{MANY_TASKS} --broadcast-bytes 0");
    let rig = Rig::start(Setup { planner: &planner, ..Setup::default() }).await;
    let join = |key: &str| {
        format!("select l_quantity, p_size from lineitem left join part on p_partkey = {key}")
    };
    let (even, hot) = (
        join("l_partkey + 0 * l_linenumber"),
        join("case when l_linenumber < 6 then 7 else l_partkey end"),
    );
    for sql in [&even, &hot] {
        assert_eq!(rig.disagreement(sql, Order::Any).await, None);
    }
    let tasks = rig.column("select tasks from system.queries order by id").await;
    assert!(tasks[1].parse::<u32>().unwrap() >= tasks[0].parse::<u32>().unwrap() + 4, "{tasks:?}");
}

#[tokio::test]
async fn past_the_limit_queries_queue_and_then_are_refused() {
    let planner = format!("{MANY_TASKS} --max-running 1 --max-queued 1");
    let rig = Rig::start(Setup { planner: &planner, ..Setup::default() }).await;
    let hold = rig.gates.hold_stage(1);
    let mut first = rig.send(GROUPS).await;
    hold.arrival(1).await;
    let (a, b) = (rig.send(GROUPS).await, rig.send(GROUPS).await);
    let (refused, _, mut queued) =
        bounded("a refusal", futures::future::select_all([a.answer, b.answer])).await;
    let error = refused.unwrap().unwrap_err();
    assert!(
        error.code() == Code::ResourceExhausted
            && error.to_string().contains("the planner is full"),
        "{error}"
    );
    assert_eq!(
        rig.column("select state from system.queries order by 1").await,
        ["failed", "queued", "running"]
    );
    drop(hold);

    rig.assert_right(&mut first).await;
    rig.assert_right(&mut crate::support::Running { answer: queued.remove(0), ..first }).await;
}

#[tokio::test]
async fn a_short_query_overtakes_an_endless_one_and_cancel_or_a_timeout_stops_that() {
    let rig = Rig::start(Setup { executors: 1, planner: "", ..Setup::default() }).await;
    let endless = rig.send(ENDLESS).await;
    rig.until("select sum(tasks) = 1 from system.usage").await;
    assert_eq!(rig.value("select n_name from nation where n_nationkey = 7").await, "GERMANY");
    endless.answer.abort();
    rig.until_clean().await;

    let rig = Rig::start(Setup {
        executors: 1,
        planner: "--statement-timeout 200ms",
        ..Setup::default()
    })
    .await;
    assert_eq!(rig.query(ENDLESS).await.unwrap_err().code(), Code::DeadlineExceeded);
}

#[tokio::test]
async fn a_statement_past_a_limit_is_refused_with_the_limit() {
    let rig =
        Rig::start(Setup { executors: 1, planner: "--max-result-bytes 1MiB", ..Setup::default() })
            .await;
    for (sql, limit) in [
        (format!("select '{}'", "x".repeat(1 << 20)), "the limit is 1048576"),
        (format!("select {}1{}", "(".repeat(500), ")".repeat(500)), "nested more than 50 deep"),
        (format!("select 1{}", "+1".repeat(400_000)), "nested more than 2000 deep"),
        (format!("select 1{}", " union select 1".repeat(60_000)), "more than 2000 tables"),
        ("select * from lineitem".into(), "larger than 1024.0 KB"),
    ] {
        let error = rig.client.query(&sql).await.unwrap_err().to_string();
        assert!(error.contains(limit), "{error}");
    }
    let long = format!("select count(*) from nation where n_nationkey{} > 500", " + 1".repeat(490));
    assert_eq!(rig.value(&long).await, "14");
}

#[tokio::test]
async fn a_panic_fails_only_its_own_query() {
    let rig = Rig::start(Setup::default()).await;
    let doomed = rig.gates.hold(|it| it.point == "task" && it.stage == 2 && it.task == 0);
    let running = rig.send(GROUPS).await;
    doomed.arrival(1).await;
    doomed.panic();
    let error = bounded("an error", running.answer).await.unwrap().unwrap_err();
    assert!(error.code() == Code::Internal && error.to_string().contains("panicked"), "{error}");
    drop(doomed);

    assert_eq!(rig.disagreement(GROUPS, Order::Any).await, None);
    assert_eq!(rig.value("select count(*) from system.executors where state = 'alive'").await, "3");
}

#[tokio::test]
async fn work_that_cannot_be_split_neither_starves_other_queries_nor_outlasts_a_cancel() {
    let rig = Rig::start(Setup { executors: 1, ..Setup::default() }).await;
    let pairs =
        "select count(*) from lineitem a, lineitem b where a.l_comment || b.l_comment like '%zz%'";
    for sql in [ENDLESS, pairs] {
        let endless = rig.send(sql).await;
        rig.until("select sum(tasks) = 1 from system.usage").await;
        assert_eq!(
            rig.disagreement("select count(distinct n_name) from nation", Order::Any).await,
            None
        );
        endless.answer.abort();
        rig.until_clean().await;
    }
}
