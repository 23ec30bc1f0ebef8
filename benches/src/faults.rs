//! `ebbtide bench faults`: how much one fault, half way through a query, slows it down.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use ebbtide_client::Client;
use ebbtide_local::system::System;
use futures::TryStreamExt;
use nix::sys::signal::Signal;
use tokio::time::timeout;

use crate::answers::compare;
use crate::tpch::{data, queries};
use ebbtide_local::{Cluster, Spec};

/// One more than this machine's two cores in the published figures, so that survivors can fill it.
const EXECUTORS: usize = 3;
const PATIENCE: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
pub struct Args {
    /// The TPC-H scale factor
    #[arg(long, env = "EBBTIDE_SCALE", default_value = "10", value_parser = data::parse_scale)]
    scale: f64,
    /// A folder that has the TPC-H tables [default: generated on first use]
    #[arg(long, env = "EBBTIDE_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// Which TPC-H queries to interrupt
    #[arg(long, env = "EBBTIDE_QUERIES", value_delimiter = ',', default_value = "21,9")]
    #[arg(value_parser = clap::value_parser!(u8).range(1..=22))]
    queries: Vec<u8>,
    /// Which faults to inject [default: all]
    #[arg(long, env = "EBBTIDE_FAULTS", value_delimiter = ',')]
    faults: Vec<Fault>,
    /// How many times to inject each; the run with the median ratio is shown
    #[arg(long, env = "EBBTIDE_RUNS", default_value = "3", value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
enum Fault {
    WorkerWarned,
    CoordinatorWarned,
    WorkerKilled,
    CoordinatorKilled,
    WorkerFrozen,
    AllReplaced,
    SchedulerRestarted,
}

struct Run {
    calm: f64,
    faulted: f64,
    story: Story,
}

#[derive(serde::Deserialize)]
struct Story {
    attempts: u64,
    moves: u64,
    reruns: u64,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let folder = args.data.clone().unwrap_or_else(|| data::default_dir(args.scale));
    data::provide(folder.clone(), args.scale).await?;
    let quiet = || ["--log", "error"].map(String::from).to_vec();
    let mut spec = Spec {
        data: Some(folder.display().to_string()),
        executors: EXECUTORS,
        scheduler_args: quiet(),
        planner_args: quiet(),
        executor_args: [quiet(), ["--cores", "1", "--grace", "30s"].map(String::from).into()]
            .concat(),
        ..Spec::new(std::env::current_exe()?)
    };
    spec.share_machine(EXECUTORS);
    let all = <Fault as clap::ValueEnum>::value_variants();
    println!("query  fault                 calm s  with it   ratio  attempts  moves  reruns");
    for &number in &args.queries {
        for &fault in if args.faults.is_empty() { all } else { &args.faults } {
            let mut runs = Vec::new();
            for _ in 0..args.runs {
                let run =
                    timeout(PATIENCE, interrupt(spec.clone(), number.into(), args.scale, fault))
                        .await?;
                runs.push(run.with_context(|| format!("Q{number} with {fault:?}"))?);
            }
            runs.sort_by(|a, b| (a.faulted / a.calm).total_cmp(&(b.faulted / b.calm)));
            let Run { calm, faulted, story: Story { attempts, moves, reruns } } =
                &runs[runs.len() / 2];
            let (name, ratio) = (format!("{fault:?}"), faulted / calm);
            println!(
                "Q{number:<5} {name:<20} {calm:>7.2} {faulted:>8.2} {ratio:>7.2} {attempts:>9} {moves:>6} {reruns:>7}"
            );
        }
    }
    Ok(())
}

/// On a fresh cluster: a warm-up, a calm run, and a run with the fault.
async fn interrupt(spec: Spec, number: usize, scale: f64, fault: Fault) -> anyhow::Result<Run> {
    let mut cluster = Cluster::start(spec).await?;
    let client = cluster.client().await?;
    let (sql, (reference, order)) =
        (&queries::query(number, scale), queries::reference_query(number, scale));
    let expected = client.query(&reference).await?;
    let started = Instant::now();
    client.query(sql).await?;
    let calm = started.elapsed();

    let started = Instant::now();
    let query = client.plan(sql).await?;
    let id = query.id().to_owned();
    let answer =
        async { anyhow::Ok((query.batches().try_collect::<Vec<_>>().await?, started.elapsed())) };
    let disturb = async {
        tokio::time::sleep_until((started + calm / 2).into()).await;
        inject(&mut cluster, &client, &id, fault).await
    };
    let ((actual, faulted), warned) = tokio::try_join!(answer, disturb)?;
    compare(&expected, &actual, order)?;
    if let Some(warned) = warned {
        let status = cluster.executors[warned].wait().await;
        ensure!(status.success(), "the warned executor ended with {status}");
    }
    let story = format!("select attempts, moves, reruns from system.queries where id = '{id}'");
    let story = System(client).rows(&story).await?.pop().context("the query is not listed")?;
    Ok(Run { calm: calm.as_secs_f64(), faulted: faulted.as_secs_f64(), story })
}

/// Returns which executor was warned, if one was.
async fn inject(
    cluster: &mut Cluster,
    client: &Client,
    query: &str,
    fault: Fault,
) -> anyhow::Result<Option<usize>> {
    use Fault::*;
    let signal = match fault {
        WorkerWarned | CoordinatorWarned => Signal::SIGTERM,
        WorkerKilled | CoordinatorKilled => Signal::SIGKILL,
        WorkerFrozen => Signal::SIGSTOP,
        SchedulerRestarted => return cluster.restart_scheduler().await.map(|()| None),
        AllReplaced => {
            cluster.executors.iter().try_for_each(|executor| executor.signal(Signal::SIGKILL))?;
            for _ in 0..EXECUTORS {
                cluster.add_executor(&[]).await?;
            }
            return Ok(None);
        }
    };
    let sql = format!(
        "select address as value from system.executors e join system.queries q on e.id = q.coordinator where q.id = '{query}'"
    );
    let coordinator = System(client.clone()).values(&sql).await?.pop().context("no coordinator")?;
    let wanted = matches!(fault, CoordinatorWarned | CoordinatorKilled);
    let victim = cluster
        .executors
        .iter()
        .position(|it| (it.address() == coordinator) == wanted)
        .context("no such executor")?;
    cluster.executors[victim].signal(signal)?;
    Ok((signal == Signal::SIGTERM).then_some(victim))
}
