//! Queries take the tuned path: what EXPLAIN ANALYZE shows of their stages.

use crate::support::{MANY_TASKS, Rig, Setup};

async fn stages(planner: &str, sql: &str) -> Vec<String> {
    let rig = Rig::start(Setup { planner, executors: 2, ..Setup::default() }).await;
    let batches = rig.query(&format!("explain analyze {sql}")).await.unwrap();
    let plans = arrow::array::AsArray::as_string::<i32>(batches[0].column(1));
    plans.iter().flatten().map(String::from).collect()
}

const JOIN: &str = "select o_orderpriority, sum(l_quantity) from lineitem join orders on l_orderkey = o_orderkey \
                    where o_orderdate < date '1992-03-01' group by 1";

#[tokio::test]
async fn a_small_side_is_broadcast_filters_the_scan_and_fuses_with_the_partial_aggregate() {
    let stages = stages(MANY_TASKS, JOIN).await;
    assert_eq!(stages.len(), 3, "{stages:#?}");
    assert!(stages[0].contains("Scan: orders"), "{stages:#?}");
    for part in
        ["Partial", "BroadcastJoin: inner", "Scan: lineitem", "l_orderkey in keys of stage 1"]
    {
        assert!(stages[1].contains(part), "no {part} in {}", stages[1]);
    }
}

#[tokio::test]
async fn a_side_that_measures_large_is_shuffled() {
    let join = "select p_type, l_quantity from lineitem join part on l_partkey = p_partkey";
    let stages = stages(&format!("{MANY_TASKS} --broadcast-bytes 1KiB"), join).await.join("\n");
    assert!(
        stages.contains("by the hash of l_partkey") && !stages.contains("BroadcastJoin"),
        "{stages}"
    );
}

#[tokio::test]
async fn sides_that_are_clustered_alike_are_neither_shuffled_nor_broadcast() {
    let stages = stages(&format!("{MANY_TASKS} --broadcast-bytes 1KiB"), JOIN).await;
    assert_eq!(stages.len(), 3, "{stages:#?}");
    for part in ["Partial", "in the task's range of o_orderkey", "Scan: lineitem"] {
        assert!(stages[1].contains(part), "no {part} in {}", stages[1]);
    }
}

#[tokio::test]
async fn a_left_join_is_inner_if_a_later_join_drops_the_rows_that_it_pads() {
    for (key, is_outer) in [("o_orderkey", false), ("c_nationkey", true)] {
        let sql = format!(
            "select c_name, o_clerk, n_name from customer left join orders on c_custkey = o_custkey \
             join nation on {key} = n_nationkey"
        );
        let stages = stages(MANY_TASKS, &sql).await.join("\n");
        assert_eq!(stages.contains("outer"), is_outer, "{stages}");
    }
}

#[tokio::test]
async fn few_groups_are_aggregated_before_a_join() {
    let sql = "select n_name, sum(c_acctbal) from customer join nation on c_nationkey = n_nationkey group by 1";
    let stages = stages("", sql).await.join("\n");
    let (_, joined) = stages.split_once("Join").unwrap();
    assert!(joined.contains("mode=Partial, gby=[c_nationkey"), "{stages}");
}

#[tokio::test]
async fn rows_are_sorted_into_many_groups_for_a_function_that_takes_them_singly() {
    let sql = "select l_partkey, string_agg(l_shipmode, ',' order by l_orderkey) from lineitem group by 1";
    let stages = stages(MANY_TASKS, sql).await.join("\n");
    assert!(
        stages.contains("SortExec: expr=[l_partkey") && !stages.contains("Partial"),
        "{stages}"
    );
    assert_eq!(stages.matches("SortExec").count(), 1, "{stages}");
}

#[tokio::test]
async fn a_small_query_is_one_task() {
    let stages = stages("", JOIN).await;
    assert!(stages.len() == 1 && stages[0].starts_with("1 task: 5 rows"), "{stages:#?}");
}

#[tokio::test]
async fn an_aggregation_that_stands_twice_runs_once() {
    let stages =
        stages(MANY_TASKS, &ebbtide_benches::tpch::queries::query(15, 1.0)).await.join("\n");
    assert_eq!(stages.matches("Scan: lineitem").count(), 1, "{stages}");
}

#[tokio::test]
async fn groups_that_the_files_already_keep_apart_are_not_shuffled() {
    let stages = stages(MANY_TASKS, "select l_orderkey, sum(l_tax) from lineitem group by 1").await;
    assert!(stages.len() == 1 && !stages[0].starts_with("1 task"), "{stages:#?}");
}

#[tokio::test]
async fn a_large_sort_is_divided_by_range() {
    let stages = stages(MANY_TASKS, "select l_comment from lineitem order by 1").await.join("\n");
    assert!(stages.contains("ranges of l_comment"), "{stages}");
}

#[tokio::test]
async fn what_cannot_be_split_says_so() {
    let stages = stages(MANY_TASKS, "select rank() over (order by o_totalprice) from orders")
        .await
        .join("\n");
    assert!(stages.contains("1 task (BoundedWindowAggExec cannot be split)"), "{stages}");
}
