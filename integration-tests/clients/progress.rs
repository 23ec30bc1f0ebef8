//! Polling a query, and cancelling it.

use arrow_flight::sql::{ActionCancelQueryRequest, ActionCancelQueryResult, Any, ProstMessageExt};
use arrow_flight::{Action, CancelFlightInfoRequest, CancelStatus, FlightClient, PollInfo};
use futures::TryStreamExt;
use prost::Message;
use tonic::Code;

use super::{ENDLESS, code, connect, fetch, plain_flight, small_rig, statement, texts};
use crate::support::bounded;

async fn poll_until(
    flight: &mut FlightClient,
    mut poll: PollInfo,
    condition: impl Fn(&PollInfo) -> bool,
) -> PollInfo {
    let polls = async {
        while !condition(&poll) {
            poll = flight.poll_flight_info(poll.flight_descriptor.clone().unwrap()).await.unwrap();
        }
    };
    bounded("a poll", polls).await;
    poll
}

#[tokio::test]
async fn polls_report_progress_and_then_the_endpoint() {
    let rig = small_rig().await;
    let mut client = connect(&rig).await;
    let mut flight = plain_flight(&client);
    let hold = rig.gates.hold_stage(2);
    let sql = "select l_returnflag, count(*) from lineitem group by 1 order by 1";
    let first = flight.poll_flight_info(statement(sql)).await.unwrap();
    let midway = poll_until(&mut flight, first, |poll| poll.progress > Some(0.0)).await;
    assert!(midway.progress < Some(1.0) && midway.info.as_ref().unwrap().endpoint.is_empty());

    drop(hold);
    let last = poll_until(&mut flight, midway, |poll| poll.flight_descriptor.is_none()).await;
    assert_eq!(last.progress, Some(1.0));
    let rows = fetch(&mut client, last.info.unwrap()).await.unwrap();
    assert_eq!(texts(&rows, "l_returnflag"), ["A", "N", "R"]);
}

#[tokio::test]
async fn a_polled_query_can_be_cancelled() {
    let rig = small_rig().await;
    let mut flight = plain_flight(&connect(&rig).await);
    let poll = flight.poll_flight_info(statement(ENDLESS)).await.unwrap();
    let cancel = CancelFlightInfoRequest::new(poll.info.unwrap());
    assert_eq!(flight.cancel_flight_info(cancel).await.unwrap().status(), CancelStatus::Cancelled);
    let next = flight.poll_flight_info(poll.flight_descriptor.unwrap()).await;
    assert_eq!(code(next), Code::Cancelled);
    rig.until_clean().await;
}

#[tokio::test]
async fn a_query_that_is_no_longer_polled_is_cancelled() {
    let rig = small_rig().await;
    let mut flight = plain_flight(&connect(&rig).await);
    let _hold = rig.gates.hold_stage(1);
    let poll = flight.poll_flight_info(statement("select sum(l_tax) from lineitem")).await.unwrap();
    assert!(poll.expiration_time.is_some());
    rig.until("select state = 'cancelled' from system.queries").await;
}

#[tokio::test]
async fn a_cancel_ends_the_fetch_that_waits_for_the_query() {
    let rig = small_rig().await;
    let mut client = connect(&rig).await;
    let mut flight = plain_flight(&client);
    let info = client.execute(ENDLESS.into(), None).await.unwrap();
    let cancel = async {
        rig.until("select state = 'running' from system.queries").await;
        flight.cancel_flight_info(CancelFlightInfoRequest::new(info.clone())).await.unwrap()
    };
    let (fetched, cancelled) = tokio::join!(fetch(&mut client, info.clone()), cancel);
    assert_eq!((code(fetched), cancelled.status()), (Code::Cancelled, CancelStatus::Cancelled));
    assert_eq!(rig.value("select state from system.queries").await, "cancelled");
    rig.until_clean().await;
}

#[tokio::test]
async fn the_older_cancel_stops_a_query_that_has_not_started_but_not_one_that_has_ended() {
    let rig = small_rig().await;
    let mut client = connect(&rig).await;
    let mut flight = plain_flight(&client);
    let waiting = client.execute(ENDLESS.into(), None).await.unwrap();
    let ended = client.execute("select 1".into(), None).await.unwrap();
    fetch(&mut client, ended.clone()).await.unwrap();
    for (info, expected) in
        [(&waiting, CancelStatus::Cancelled), (&ended, CancelStatus::NotCancellable)]
    {
        let request = ActionCancelQueryRequest { info: info.encode_to_vec().into() };
        let action = Action::new("CancelQuery", request.as_any().encode_to_vec());
        let answer = flight.do_action(action).await.unwrap().try_next().await.unwrap().unwrap();
        let answer: ActionCancelQueryResult =
            Any::decode(answer).unwrap().unpack().unwrap().unwrap();
        assert_eq!(answer.result, expected as i32);
    }
    assert_eq!(code(fetch(&mut client, waiting).await), Code::Cancelled);
}

#[tokio::test]
async fn a_cancel_that_comes_too_late_leaves_the_result() {
    let rig = small_rig().await;
    let mut client = connect(&rig).await;
    let info = client.execute("create table t as select 1 as n".into(), None).await.unwrap();
    let cancel = CancelFlightInfoRequest::new(info.clone());
    let answer = plain_flight(&client).cancel_flight_info(cancel).await.unwrap();
    assert_eq!(answer.status(), CancelStatus::NotCancellable);
    assert_eq!(texts(&fetch(&mut client, info).await.unwrap(), "count"), ["1"]);
}
