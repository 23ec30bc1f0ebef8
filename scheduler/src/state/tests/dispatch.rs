//! Who coordinates, and which task runs where, when nothing fails.

use ebbtide_proto::StagePlan;
use ebbtide_proto::event::Kind;
use ebbtide_proto::to_executor::Body;
use ebbtide_recovery::directory;

use super::harness::Shape::*;
use super::harness::{Cluster, SECOND};

/// How many outputs a plan gives the place of.
fn listed(plan: &StagePlan) -> usize {
    directory::updated(&[], &plan.inputs).iter().map(|it| it.outputs.len()).sum()
}

#[test]
fn coordinators_are_on_demand_first_and_hinted_last() {
    let mut cluster = Cluster::new(1);
    cluster.join(2, |it| (it.machine.on_demand, it.rebalance) = (true, true));
    cluster.join(3, |it| it.machine.on_demand = true);
    for (round, expected) in [(0, 3), (2, 1), (4, 2)] {
        for query in [round, round + 1] {
            cluster.submit(query, &[Scan(1)]);
            assert_eq!(cluster.coordinator(query), Some(expected));
        }
        cluster.warn(expected, 30);
    }
}

#[test]
fn a_later_query_gets_its_share_of_the_slots() {
    let mut cluster = Cluster::new(4);
    cluster.submit(1, &[Scan(100)]);
    cluster.submit(2, &[Scan(100)]);
    (1..=4).for_each(|executor| cluster.finish_on(executor));
    assert_eq!((cluster.state(1).running, cluster.state(2).running), (2, 2));
}

#[test]
fn an_express_task_runs_on_its_coordinator_without_a_slot() {
    let mut cluster = Cluster::new(2);
    cluster.submit(1, &[Scan(100)]);
    cluster.submit(2, &[Express]);
    let express = cluster.running[2];
    assert_eq!(Some(express.on), cluster.coordinator(2));

    cluster.finish(express);
    assert!(cluster.result(2).is_some());
    assert_eq!(cluster.running.len(), 2);
}

#[test]
fn locations_travel_once_for_each_executor_and_stage() {
    let mut cluster = Cluster::new(2);
    cluster.submit(1, &[Scan(8), Wide(8)]);
    cluster.assert_delivers_in_attempt(1);
    for executor in [1, 2] {
        let plans = cluster.orders(executor).filter_map(|order| match order {
            Body::StagePlan(plan) => Some(listed(plan)),
            _ => None,
        });
        assert_eq!(plans.collect::<Vec<usize>>(), [0, 8]);
    }
}

#[test]
fn after_a_move_an_executor_is_sent_only_what_moved() {
    let mut cluster = Cluster::new(2);
    cluster.submit(1, &[Scan(40), Wide(8)]);
    (0..39).for_each(|_| cluster.finish_on(1));
    cluster.finish_on(2);
    cluster.warn(2, 30);
    cluster.end_copy(None);
    cluster.assert_delivers_in_attempt(1);
    let plans = cluster.orders(1).filter_map(|order| match order {
        Body::StagePlan(plan) => Some(listed(plan)),
        _ => None,
    });
    assert_eq!(plans.collect::<Vec<_>>(), [0, 40, 1]);
}

#[test]
fn an_executor_that_has_gone_quiet_gets_no_task_until_it_is_heard() {
    let mut cluster = Cluster::new(2);
    cluster.up.remove(&1);
    cluster.pass(2 * SECOND);
    cluster.submit(1, &[Scan(2)]);
    assert_eq!((cluster.coordinator(1), cluster.running.len()), (Some(2), 1));
    cluster.up.insert(1);
    cluster.pass(SECOND / 10);
    assert_eq!(cluster.running.len(), 2);
}

#[test]
fn a_stage_with_no_tasks_is_done_at_once() {
    let mut cluster = Cluster::new(1);
    cluster.submit(1, &[Scan(0), Wide(1), Narrow(0)]);
    cluster.assert_delivers_in_attempt(1);
}

#[test]
fn a_straggler_gets_a_second_attempt_only_if_another_executor_has_room() {
    let mut cluster = Cluster::new(0);
    cluster.join(1, |it| it.cores = 2);
    cluster.submit(1, &[Scan(2)]);
    cluster.finish_on(1);
    cluster.pass(60 * SECOND);
    assert_eq!(cluster.count(Kind::SecondAttempt), 0);
    cluster.join(2, |_| {});
    cluster.pass(SECOND);
    assert_eq!((cluster.count(Kind::SecondAttempt), cluster.running.len()), (1, 2));
}
