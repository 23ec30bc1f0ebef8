//! What is particular to AWS.

use std::time::Duration;

use ebbtide_executor::cloud::{Cloud, Signal};
use futures::future::join_all;
use serde_json::json;

use super::mock::Fault;
use super::watching::{HOUR, Watching};

const USUAL_LEAD: Duration = Duration::from_secs(120);

#[tokio::test]
async fn the_deadline_follows_the_action_and_its_time() {
    let cases = [
        (json!({"action": "stop", "time": "2020-01-02T08:22:00Z"}), Duration::ZERO),
        (json!({"action": "hibernate", "time": "2999-01-02T08:22:00Z"}), Duration::ZERO),
        (json!({"action": "terminate", "time": "soon"}), USUAL_LEAD),
        (json!({"action": "terminate", "time": 7}), USUAL_LEAD),
        (json!({"action": "terminate"}), USUAL_LEAD),
    ];
    join_all(cases.map(async |(action, lead)| {
        let mut watching = Watching::calm(Cloud::Aws).await;
        watching.mock.set("instance-action", &action);
        assert!(watching.notice(lead).await.contains(action["action"].as_str().unwrap()));
        watching.no_more_notices().await;
    }))
    .await;
}

#[tokio::test]
async fn a_rebalance_recommendation_is_one_hint_and_no_notice() {
    let mut watching = Watching::calm(Cloud::Aws).await;
    watching.mock.recommend_rebalance();
    watching.expect(Signal::Rebalance).await;
    watching.no_more_notices().await;
    assert_eq!(watching.count(&Signal::Rebalance), 1);
}

#[tokio::test]
async fn of_the_lifecycle_states_only_terminated_is_a_notice() {
    let mut watching = Watching::calm(Cloud::Aws).await;
    watching.mock.set("target-lifecycle-state", "Standby");
    watching.no_more_notices().await;
    watching.mock.set("target-lifecycle-state", "Terminated");
    assert!(watching.notice(USUAL_LEAD).await.contains("Auto Scaling"));
}

#[tokio::test]
async fn an_expired_token_is_replaced_without_trouble() {
    let mut watching = Watching::calm(Cloud::Aws).await;
    watching.mock.expire_tokens();
    watching.mock.reclaim(HOUR);
    watching.notice(HOUR).await;
    watching.no_more_notices().await;
    watching.assert_no_trouble("401");
}

#[tokio::test]
async fn a_service_that_takes_no_token_is_reported() {
    let mut watching = Watching::calm(Cloud::Aws).await;
    watching.mock.fail_at("instance-action", Fault::Status(401));
    watching.trouble("401").await;
}

#[tokio::test]
async fn a_hanging_token_request_names_the_hop_limit() {
    let mut watching = Watching::start(Cloud::Aws, |mock| mock.fail_at("token", Fault::Hang)).await;
    watching.trouble("hop limit 2").await;
    watching.mock.recover();
    watching.mock.reclaim(HOUR);
    watching.notice(HOUR).await;
}

#[tokio::test]
async fn a_service_that_is_off_says_how_to_turn_it_on() {
    let mut watching = Watching::start(Cloud::Aws, |mock| mock.fail(Fault::Status(403))).await;
    watching.trouble("--http-endpoint enabled").await;
}
