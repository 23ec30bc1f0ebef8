//! What holds on all three clouds.

use std::time::Duration;

use ebbtide_executor::cloud::{self, Cloud, Machine, Signal};
use futures::StreamExt;
use futures::future::join_all;

use super::mock::{Fault, HANG, Mock};
use super::watching::{HOUR, Watching};

const CLOUDS: [Cloud; 3] = [Cloud::Aws, Cloud::Azure, Cloud::Gcp];

async fn on_every_cloud(test: impl AsyncFn(Cloud)) {
    join_all(CLOUDS.map(|cloud| test(cloud))).await;
}

/// What is left after `reclaim(lead)`.
fn left(cloud: Cloud, lead: Duration) -> Duration {
    if cloud == Cloud::Gcp { Duration::from_secs(30) } else { lead }
}

#[tokio::test]
async fn a_notice_is_sent_once_with_its_deadline() {
    on_every_cloud(async |cloud| {
        let mut watching = Watching::calm(cloud).await;
        watching.mock.reclaim(HOUR);
        watching.notice(left(cloud, HOUR)).await;
        watching.no_more_notices().await;
        assert_eq!(watching.count(&Signal::Looked), 1);
    })
    .await;
}

#[tokio::test]
async fn only_an_earlier_deadline_is_sent_again() {
    join_all([Cloud::Aws, Cloud::Azure].map(async |cloud| {
        let mut watching = Watching::start(cloud, |mock| mock.reclaim(2 * HOUR)).await;
        watching.notice(2 * HOUR).await;
        watching.mock.reclaim(3 * HOUR);
        watching.no_more_notices().await;
        watching.mock.reclaim(HOUR);
        watching.notice(HOUR).await;
    }))
    .await;
}

#[tokio::test]
async fn a_doomed_machine_hears_its_notice_before_the_first_look_ends() {
    on_every_cloud(async |cloud| {
        let mut watching = Watching::start(cloud, |mock| mock.reclaim(HOUR)).await;
        watching.expect(Signal::Looked).await;
        let mut before = watching.seen.iter().take_while(|signal| **signal != Signal::Looked);
        assert!(before.any(|signal| matches!(signal, Signal::Notice { .. })), "{cloud}");
    })
    .await;
}

#[tokio::test]
async fn events_that_leave_the_machine_running_start_nothing() {
    on_every_cloud(async |cloud| {
        let mut watching = Watching::calm(cloud).await;
        watching.mock.distract();
        watching.no_more_notices().await;
        watching.mock.reclaim(HOUR);
        watching.notice(left(cloud, HOUR)).await;
    })
    .await;
}

#[tokio::test]
async fn the_machine_is_identified() {
    on_every_cloud(async |cloud| {
        let (pool, instance) = match cloud {
            Cloud::Aws => ("m7g.large/eu-west-1b", "i-0abc"),
            Cloud::Azure => ("Standard_D4s_v5/2", "analytics/workers_1"),
            Cloud::Gcp => ("e2-small/us-east1-b", "us-east1-b/worker-1"),
        };
        let expected = Machine { spot: Some(true), pool: pool.into(), instance: instance.into() };
        assert_eq!(Watching::calm(cloud).await.machine().await, expected);
    })
    .await;
}

#[tokio::test]
async fn an_on_demand_machine_is_not_taken_for_spot() {
    on_every_cloud(async |cloud| {
        let (item, body) = match cloud {
            Cloud::Aws => ("instance-life-cycle", "on-demand"),
            Cloud::Azure => ("compute", r#"{"priority": "Regular"}"#),
            Cloud::Gcp => ("preemptible", "FALSE"),
        };
        let mut watching = Watching::start(cloud, |mock| mock.set(item, body)).await;
        assert_eq!(watching.machine().await.spot, Some(false), "{cloud}");
    })
    .await;
}

/// Makes all fail but what is needed to see a notice.
fn fail_the_rest(cloud: Cloud, mock: &Mock, fault: Fault) {
    let rest: &[&str] = match cloud {
        Cloud::Aws => &["-id", "-type", "-zone", "-life-cycle", "-state", "rebalance"],
        Cloud::Azure => &["compute"],
        Cloud::Gcp => &["name", "zone", "-type", "preemptible", "maintenance-event"],
    };
    rest.iter().for_each(|end| mock.fail_at(end, fault));
}

#[tokio::test]
async fn optional_items_may_be_absent() {
    on_every_cloud(async |cloud| {
        let prepare = |mock: &Mock| fail_the_rest(cloud, mock, Fault::Status(404));
        let mut watching = Watching::start(cloud, prepare).await;
        assert_eq!(watching.machine().await.spot, None);
        watching.no_more_notices().await;
        watching.assert_no_trouble("404");
    })
    .await;
}

#[tokio::test]
async fn a_notice_arrives_while_everything_else_hangs() {
    on_every_cloud(async |cloud| {
        let prepare = |mock: &Mock| fail_the_rest(cloud, mock, Fault::Hang);
        let mut watching = Watching::start(cloud, prepare).await;
        watching.expect(Signal::Looked).await;
        watching.mock.reclaim(HOUR);
        watching.notice(left(cloud, HOUR)).await;
    })
    .await;
}

#[tokio::test]
async fn a_broken_service_is_reported_starts_nothing_and_is_heard_once_it_works() {
    let faults = [
        (Fault::Status(500), "500"),
        (Fault::Status(503), "503"),
        (Fault::Status(429), "429"),
        (Fault::Hang, "no timely answer"),
        (Fault::Garbage, "its answer is not"),
        (Fault::Endless, "larger than"),
        (Fault::Redirect, "307"),
    ];
    join_all(faults.map(|(fault, report)| {
        on_every_cloud(async move |cloud| {
            let mut watching = Watching::start(cloud, |mock| mock.fail(fault)).await;
            watching.trouble(report).await;
            watching.mock.recover();
            watching.expect(Signal::Trouble(None)).await;
            assert_eq!(watching.machine().await.spot, Some(true), "{cloud} after {fault:?}");
            watching.no_more_notices().await;
            watching.mock.reclaim(HOUR);
            watching.notice(left(cloud, HOUR)).await;
        })
    }))
    .await;
}

#[tokio::test]
async fn lasting_trouble_is_not_repeated() {
    let mut watching = Watching::calm(Cloud::Aws).await;
    watching.mock.fail_at("instance-action", Fault::Status(500));
    watching.trouble("500").await;
    watching.no_more_notices().await;
    assert!(watching.seen.windows(2).all(|pair| pair[0] != pair[1]), "{:?}", watching.seen);
}

#[tokio::test]
async fn an_absent_service_is_reported_and_ends_the_first_look() {
    // Bound but not listening: connections are refused, and no other test can take the port.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    on_every_cloud(async |cloud| {
        let signals = cloud::watch(cloud, Some(url.parse().unwrap())).unwrap();
        let first = signals.take_while(|signal| std::future::ready(*signal != Signal::Looked));
        let first: Vec<_> = tokio::time::timeout(HANG, first.collect()).await.unwrap();
        assert!(matches!(first[..], [Signal::Trouble(Some(_)), ..]), "{first:?}");
    })
    .await;
}

#[tokio::test]
async fn the_metadata_url_gives_only_scheme_host_and_port() {
    let mock = Mock::start(Cloud::Aws).await;
    let url = format!("{}/ignored?too", mock.url()).parse().unwrap();
    let mut signals = cloud::watch(Cloud::Aws, Some(url)).unwrap();
    tokio::time::timeout(HANG, signals.next()).await.unwrap();
    assert_eq!((mock.requests("ignored"), mock.violations()), (0, vec![]));

    let without_scheme = "localhost:80".parse().unwrap();
    assert!(cloud::watch(Cloud::Aws, Some(without_scheme)).is_err());
}

#[test]
fn clouds_are_named_as_on_the_command_line() {
    assert_eq!(["aws", "azure", "gcp"].map(|name| name.parse::<Cloud>().unwrap()), CLOUDS);
    assert!("ec2".parse::<Cloud>().unwrap_err().to_string().contains("aws, azure or gcp"));
}
