//! Notices: what moves where, and when an executor may go.

use ebbtide_proto::event::Kind;
use ebbtide_proto::to_executor::Body;

use super::harness::Shape::*;
use super::harness::{Cluster, SECOND};

/// Executor 1 has a spool, and holds every output of stage 1. Stage 2 is running there.
fn holding() -> Cluster {
    let mut cluster = Cluster::new(0);
    cluster.join(1, |it| (it.machine.pool, it.spool) = ("a".into(), Some("spool".into())));
    cluster.submit(1, &[Scan(3), Wide(1)]);
    cluster.finish_stage(1);
    cluster
}

fn sweeps(cluster: &Cluster, number: u64) -> usize {
    cluster.orders(number).filter(|it| matches!(it, Body::SweepSpool(_))).count()
}

#[test]
fn the_costliest_outputs_move_first() {
    let mut cluster = holding();
    cluster.warn(1, 30);
    let tasks: Vec<_> = cluster.copies[0].1.outputs.iter().map(|it| it.task).collect();
    assert_eq!(tasks, [2, 1, 0]);
}

#[test]
fn homes_are_on_demand_then_another_pool_then_any_unhinted_peer_then_the_spool() {
    let mut cluster = holding();
    cluster.join(2, |it| (it.machine.on_demand, it.rebalance) = (true, true));
    cluster.join(3, |it| it.machine.pool = "a".into());
    cluster.join(4, |it| it.machine.pool = "b".into());
    cluster.join(5, |it| (it.machine.on_demand, it.machine.pool) = (true, "a".into()));
    cluster.warn(1, 30);
    for home in [5, 4, 3] {
        assert_eq!(cluster.copies[0].0, home);
        cluster.end_copy(Some("full"));
    }
    assert_eq!((cluster.copies[0].0, &cluster.copies[0].1.from), (1, &None));
}

#[test]
fn it_is_released_once_its_outputs_have_moved_and_nothing_is_rerun() {
    let mut cluster = Cluster::new(2);
    cluster.submit(1, &[Scan(2), Wide(1)]);
    cluster.finish_on(2);
    cluster.warn(2, 30);
    assert!(!cluster.is_released(2));
    cluster.end_copy(None);
    assert!(cluster.is_released(2));

    cluster.kill(2);
    cluster.assert_delivers_in_attempt(1);
    assert_eq!(cluster.count(Kind::Recompute) + cluster.count(Kind::TaskRetry), 0);
}

#[test]
fn a_move_that_lands_on_a_released_home_does_not_count() {
    let mut cluster = Cluster::new(2);
    cluster.submit(1, &[Scan(2), Wide(1)]);
    cluster.finish_on(2);
    cluster.join(3, |it| it.machine.on_demand = true);
    cluster.warn(2, 30);
    cluster.warn(3, 30);
    assert!(cluster.is_released(3));
    cluster.end_copy(None);
    assert!(!cluster.is_released(2));

    cluster.kill(3);
    cluster.pass(SECOND / 10);
    cluster.end_copy(None);
    cluster.kill(2);
    cluster.assert_delivers_in_attempt(1);
    assert_eq!(cluster.count(Kind::Recompute), 0);
}

#[test]
fn one_failed_checkpoint_pauses_checkpoints_and_does_not_end_them() {
    let mut cluster = holding();
    cluster.pass(60 * SECOND);
    cluster.end_copy(Some("slow down"));
    cluster.pass(9 * SECOND);
    assert!(cluster.copies.is_empty());
    cluster.pass(4 * SECOND);
    cluster.end_copy(None);
    assert_eq!(cluster.count(Kind::Checkpoint), 3);
}

#[test]
fn a_sweep_is_repeated_after_a_late_checkpoint_and_after_its_sweeper_dies() {
    let mut cluster = holding();
    cluster.pass(60 * SECOND);
    cluster.end_query(1);
    cluster.end_copy(None);
    assert_eq!(sweeps(&cluster, 1), 2);
    cluster.kill(1);
    cluster.join(2, |it| it.spool = Some("spool".into()));
    assert_eq!(sweeps(&cluster, 2), 2);
}

#[test]
fn what_a_released_executor_still_writes_to_the_spool_is_swept() {
    let mut cluster = holding();
    cluster.warn(1, 30);
    cluster.join(2, |it| it.spool = Some("spool".into()));
    cluster.end_query(1);
    assert!(cluster.is_released(1));
    let before = sweeps(&cluster, 2);
    cluster.end_copy(None);
    assert_eq!(sweeps(&cluster, 2), before + 1);
}

#[test]
fn a_query_that_ended_under_an_earlier_scheduler_is_swept() {
    let mut cluster = Cluster::new(0);
    cluster.end_query(1);
    cluster.join(1, |it| it.spool = Some("spool".into()));
    assert_eq!(sweeps(&cluster, 1), 1);
}
