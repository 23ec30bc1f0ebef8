//! `ebbtide planner`.

use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use ebbtide_planner::{Planner, Settings};
use tokio::signal::ctrl_c;
use tokio::sync::oneshot;

use crate::process::{self, PLANNER_ADDRESS, Ports, SCHEDULER_ADDRESS, Tether, duration};
use crate::security::{LoginArgs, TrustArgs};

#[derive(clap::Args)]
pub struct Args {
    /// The scheduler to submit queries to
    #[arg(long, env = "EBBTIDE_SCHEDULER", default_value = SCHEDULER_ADDRESS, value_name = "HOST:PORT")]
    scheduler: String,
    /// Where Flight SQL clients connect
    #[arg(long, env = "EBBTIDE_LISTEN", default_value = PLANNER_ADDRESS, value_name = "HOST:PORT")]
    listen: String,
    /// Where to serve the web page, /healthz, /readyz and /metrics [default: nowhere]
    #[arg(long, env = "EBBTIDE_HTTP", value_name = "HOST:PORT")]
    http: Option<String>,
    /// Each file or folder in it is a read-only table of that name
    #[arg(long, env = "EBBTIDE_DATA", value_name = "DIR_OR_URL")]
    data: Option<String>,
    /// Where the catalog and the tables that SQL creates are kept
    #[arg(
        long,
        env = "EBBTIDE_WAREHOUSE",
        default_value = "ebbtide-warehouse",
        value_name = "DIR_OR_URL"
    )]
    warehouse: String,
    /// How long the files of a write or a query are kept after its planner falls silent
    #[arg(long, env = "EBBTIDE_LEASE", default_value = "30s", value_parser = duration, value_name = "TIME")]
    lease: Duration,
    /// Another place that SQL may read and write; may be given several times
    #[arg(long, env = "EBBTIDE_ALLOW", value_delimiter = ',', value_name = "DIR_OR_URL")]
    allow: Vec<String>,
    /// Memory for results that clients have yet to read; the rest go to disk
    #[arg(long, env = "EBBTIDE_MEMORY", default_value = "1GiB", value_name = "SIZE")]
    memory: ByteSize,
    /// Where results go that do not fit in memory [default: the temporary folder]
    #[arg(long, env = "EBBTIDE_WORK_DIR", value_name = "DIR")]
    work_dir: Option<PathBuf>,
    /// The largest result that a query may have
    #[arg(long, env = "EBBTIDE_MAX_RESULT_BYTES", default_value = "32GiB", value_name = "SIZE")]
    max_result_bytes: ByteSize,
    /// The most disk that all unread results may take together
    #[arg(long, env = "EBBTIDE_MAX_RESULT_DISK", default_value = "128GiB", value_name = "SIZE")]
    max_result_disk: ByteSize,
    /// How many queries run at once
    #[arg(long, env = "EBBTIDE_MAX_RUNNING", default_value = "64", value_name = "N")]
    max_running: NonZeroU16,
    /// How many more may wait their turn before the next is refused
    #[arg(long, env = "EBBTIDE_MAX_QUEUED", default_value = "1000", value_name = "N")]
    max_queued: u16,
    /// Stop a query whose result is not ready after this long [default: never]
    #[arg(long, env = "EBBTIDE_STATEMENT_TIMEOUT", value_parser = duration, value_name = "TIME")]
    statement_timeout: Option<Duration>,
    /// How long a query waits when there is no executor or no scheduler
    #[arg(long, env = "EBBTIDE_EXECUTOR_WAIT", default_value = "2m", value_parser = duration, value_name = "TIME")]
    executor_wait: Duration,
    /// How long a query may keep losing work without getting further
    #[arg(long, env = "EBBTIDE_RECOVERY_TIME", default_value = "15m", value_parser = duration, value_name = "TIME")]
    recovery_time: Duration,
    /// How long running queries and unread results get to finish after a SIGTERM
    #[arg(long, env = "EBBTIDE_GRACE", default_value = "25s", value_parser = duration, value_name = "TIME")]
    grace: Duration,
    /// The least input that is worth a task of its own
    #[arg(
        long,
        env = "EBBTIDE_SPLIT_BYTES",
        default_value = "2MiB",
        value_name = "SIZE",
        help_heading = "Tuning"
    )]
    split_bytes: ByteSize,
    /// The largest side of a join that is broadcast, unless a shuffle would move far more
    #[arg(
        long,
        env = "EBBTIDE_BROADCAST_BYTES",
        default_value = "32MiB",
        value_name = "SIZE",
        help_heading = "Tuning"
    )]
    broadcast_bytes: ByteSize,
    /// The most that a query may read and still run as one task; 0 turns this off
    #[arg(
        long,
        env = "EBBTIDE_SMALL_QUERY_BYTES",
        default_value = "4MiB",
        value_name = "SIZE",
        help_heading = "Tuning"
    )]
    small_query_bytes: ByteSize,
    #[command(flatten)]
    logins: LoginArgs,
    #[command(flatten)]
    trust: TrustArgs,
    #[command(flatten)]
    tether: Tether,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let (ports, stop) =
        (Ports::bind(&args.listen, args.http.as_deref()).await?, process::stop_signal()?);
    let planner = Planner::new(Settings {
        scheduler: args.scheduler,
        data: args.data,
        warehouse: args.warehouse,
        lease: args.lease,
        allow: args.allow,
        logins: args.logins.logins(&ports.addresses())?,
        // No role calls a planner, so it listens for none.
        trust: args.trust.trust(&[])?,
        memory: args.memory.as_u64(),
        work_dir: process::work_dir(args.work_dir),
        max_result_bytes: args.max_result_bytes.as_u64(),
        max_result_disk: args.max_result_disk.as_u64(),
        max_running: args.max_running.get().into(),
        max_queued: args.max_queued.into(),
        statement_timeout: args.statement_timeout,
        executor_wait: args.executor_wait,
        recovery_time: args.recovery_time,
        grace: args.grace,
        split_bytes: args.split_bytes.as_u64(),
        broadcast_bytes: args.broadcast_bytes.as_u64(),
        small_query_bytes: args.small_query_bytes.as_u64(),
    });
    let planner = planner.await?;
    args.tether.ready(&ports.addresses());
    let (drain, draining) = oneshot::channel();
    let interrupted_again = async {
        stop.await;
        _ = drain.send(());
        ctrl_c().await.inspect(|()| tracing::warn!("interrupted again, so leaving at once"))
    };
    tokio::select! {
        served = planner.serve(ports.main, ports.http, async { _ = draining.await }) => Ok(served?),
        caught = interrupted_again => Ok(caught?),
    }
}
