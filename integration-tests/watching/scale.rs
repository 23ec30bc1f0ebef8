//! The page with many executors and a long history.

use ebbtide_proto::dialer::SchedulerDialer;
use ebbtide_proto::from_executor::Body;
use ebbtide_proto::trust::Trust;
use ebbtide_proto::{ExecutorId, FromExecutor, Holder, Machine, Notice, Register, VERSION};
use futures::{StreamExt, stream};
use tokio::task::JoinSet;

use super::{HTTP, TWO_STAGES, Web, text};
use crate::support::{MANY_TASKS, Rig, Setup};

const POOLS: usize = 12;
/// No answer to the page may be larger, whatever the cluster's size.
const ANSWER_BYTES: usize = 32 << 10;

/// A cluster with `queries` past queries, whose scheduler lists `executors` more than its real one.
/// These only register, and a tenth of them have had a notice. They leave with the `JoinSet`.
async fn crowded(executors: usize, queries: usize) -> (Rig, JoinSet<()>) {
    let planner = &format!("{MANY_TASKS} {HTTP}");
    let setup = Setup { executors: 1, scheduler: "--dead-after 1h", planner, ..Setup::default() };
    let rig = Rig::start(setup).await;
    let ask = async |number| {
        drop(rig.query(&format!("select n_name, {number} from nation")).await.unwrap())
    };
    stream::iter(1..queries).for_each_concurrent(4, ask).await;
    rig.query(TWO_STAGES).await.unwrap();

    let mut dialer =
        SchedulerDialer::new(rig.cluster.scheduler.address(), &Trust::default()).unwrap();
    let (mut scheduler, mut crowd) = (dialer.dial().await, JoinSet::new());
    for number in 0..executors {
        let register = Register {
            holder: Holder {
                id: ExecutorId::fresh(),
                address: format!("127.1.{}.{}:1", number / 256, number % 256),
            },
            version: VERSION.into(),
            cores: 8,
            memory: 32 << 30,
            machine: Machine { pool: format!("pool-{}", number % POOLS), ..Machine::default() },
            ..Register::default()
        };
        let notice = Notice { remaining_millis: 600_000, cause: "a test".into() };
        let said = [Body::Register(register)]
            .into_iter()
            .chain((number % 10 == 0).then_some(Body::Notice(notice)));
        let said = stream::iter(said).map(|body| FromExecutor { body: Some(body) });
        let orders = scheduler.work(said.chain(stream::pending())).await.unwrap().into_inner();
        crowd.spawn(orders.for_each(async |_| {}));
    }
    rig.until(&format!("select count(*) > {executors} from system.executors")).await;
    (rig, crowd)
}

async fn assert_answers_are_small(rig: &Rig) {
    let web = Web::of(&rig.cluster.planner);
    for path in ["/api/overview", "/api/executors", "/api/queries"] {
        let bytes = text(web.get(path)).await.len();
        assert!((1000..ANSWER_BYTES).contains(&bytes), "{path} has {bytes} bytes");
    }
}

#[tokio::test]
async fn answers_do_not_grow_with_the_cluster_or_the_history() {
    let (rig, _crowd) = crowded(300, 120).await;
    assert_answers_are_small(&rig).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "a measurement; needs Chromium and Playwright"]
async fn measure_the_page_with_1000_executors_and_10000_queries() {
    let (rig, _crowd) = crowded(1000, 10_000).await;
    assert_answers_are_small(&rig).await;
    let mut measure = tokio::process::Command::new("python3");
    measure.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../benches/page.py"));
    measure.arg(format!("http://{}/", rig.cluster.planner.http_address().unwrap()));
    assert!(measure.status().await.unwrap().success());
}
