//! When a query gets another attempt, and when it does not.

use ebbtide_proto::Holder;

use super::*;

const MINUTE: Duration = Duration::from_secs(60);

fn retry(now: Instant) -> Retry {
    Retry::new(Bounds { executor_wait: MINUTE, recovery_time: 10 * MINUTE }, now)
}

fn because(cause: Cause) -> Interruption {
    Interruption { cause: cause.into(), detail: cause.as_str_name().into() }
}

#[test]
fn a_query_that_gets_further_survives_any_number_of_losses() {
    let start = Instant::now();
    let mut retry = retry(start);
    for round in 1..=1000 {
        retry.started();
        retry.progressed(round.into());
        retry.interrupted(&because(Cause::CoordinatorLost), start + round * MINUTE).unwrap();
    }
    assert_eq!(retry.attempt(), 1001);
}

#[test]
fn fruitless_attempts_end_with_the_whole_story() {
    let now = Instant::now();
    let mut retry = retry(now);
    for _ in 1..FRUITLESS_ATTEMPTS {
        retry.interrupted(&because(Cause::CoordinatorLost), now).unwrap();
    }
    let error = retry.interrupted(&because(Cause::FetchesFail), now).unwrap_err();
    assert!(error.message.ends_with("attempt 9: COORDINATOR_LOST; attempt 10: FETCHES_FAIL"));
}

#[test]
fn notices_and_scheduler_restarts_are_bounded_only_by_time() {
    let now = Instant::now();
    let mut retry = retry(now);
    for _ in 0..100 {
        retry.interrupted(&because(Cause::CoordinatorLeaving), now).unwrap();
        retry.interrupted(&because(Cause::SchedulerLost), now).unwrap();
    }
    assert!(retry.set_back(now + 10 * MINUTE).is_err());
}

#[test]
fn one_long_task_outlasts_a_few_coordinators_and_not_any_number() {
    let start = Instant::now();
    let mut retry = retry(start);
    let survives = |&round: &u32| {
        let cause = if round == 2 { Cause::CoordinatorLost } else { Cause::CoordinatorLeaving };
        retry.interrupted(&because(cause), start + round * 60 * MINUTE).is_ok()
    };
    assert_eq!((1..=100).take_while(survives).count(), 10);
}

#[test]
fn redoing_the_same_tasks_under_each_new_scheduler_is_not_progress() {
    let start = Instant::now();
    let restarts_survived = |tasks_done: fn(u32) -> u64| {
        let mut retry = retry(start);
        let survives = |&round: &u32| {
            retry.progressed(tasks_done(round));
            retry.interrupted(&because(Cause::SchedulerLost), start + round * MINUTE).is_ok()
        };
        (1..=100).take_while(survives).count()
    };
    assert_eq!(restarts_survived(|_| 5), 10);
    assert_eq!(restarts_survived(u64::from), 100);
}

#[test]
fn the_wait_for_an_executor_is_not_restarted_by_an_attempt_that_never_ran() {
    let now = Instant::now();
    let mut retry = retry(now);
    retry.interrupted(&because(Cause::SchedulerLost), now + MINUTE / 2).unwrap();
    assert_eq!(retry.deadline(), Some(now + MINUTE));
    retry.started();
    assert_eq!(retry.deadline(), None);
}

#[test]
fn a_lost_result_counts_only_while_its_holder_is_alive() {
    let now = Instant::now();
    let losses_survived = |is_alive: bool| {
        let mut retry = retry(now);
        let survives = |&holder: &u128| {
            let holder = Holder { id: holder.into(), ..Holder::default() };
            let latest = holder.id;
            // The planner hears of a death only after its fetch has failed.
            let why =
                retry.lose_result(FetchFailed::new(holder, "cut"), |it| is_alive || it == latest);
            retry.interrupted(&why, now).is_ok()
        };
        (1..=100).take_while(survives).count()
    };
    assert_eq!((losses_survived(true), losses_survived(false)), (9, 100));
}

#[test]
fn fruitless_attempts_are_spaced_so_that_one_mass_death_cannot_use_them_up() {
    let now = Instant::now();
    let mut retry = retry(now);
    let mut pause_after = |cause| retry.interrupted(&because(cause), now).unwrap().as_millis();
    let pauses: Vec<_> = (0..9).map(|_| pause_after(Cause::CoordinatorLost)).collect();
    assert_eq!(pauses, [0, 20, 40, 80, 160, 320, 640, 1000, 1000]);
    assert_eq!(pause_after(Cause::CoordinatorLeaving), 0);
}
