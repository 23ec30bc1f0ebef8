//! `ebbtide executor`.

use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use ebbtide_executor::cloud::Cloud;
use ebbtide_executor::{Executor, Settings};
use ebbtide_local::machine;

use crate::process::{self, Ports, SCHEDULER_ADDRESS, Tether};
use crate::security::TrustArgs;

const LEAST_MEMORY: ByteSize = ByteSize::mib(16);
const KEEP_FREED_MEMORY: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Args {
    /// The scheduler to register with
    #[arg(long, env = "EBBTIDE_SCHEDULER", default_value = SCHEDULER_ADDRESS, value_name = "HOST:PORT")]
    scheduler: String,
    /// Where outputs are served; port 0 takes any free port
    #[arg(long, env = "EBBTIDE_LISTEN", default_value = "127.0.0.1:0", value_name = "HOST:PORT")]
    listen: String,
    /// Where others reach this executor; required if it listens on 0.0.0.0 [default: where it listens]
    #[arg(long, env = "EBBTIDE_ADVERTISE", value_name = "HOST:PORT")]
    advertise: Option<String>,
    /// Where to serve /healthz, /readyz and /metrics [default: nowhere]
    #[arg(long, env = "EBBTIDE_HTTP", value_name = "HOST:PORT")]
    http: Option<String>,
    /// How many threads do query work [default: one for each core]
    #[arg(long, env = "EBBTIDE_CORES", value_name = "N")]
    cores: Option<NonZeroU16>,
    /// Memory for operators and outputs, such as 4GiB; at least 16MiB [default: 80% of the container's or machine's]
    #[arg(long, env = "EBBTIDE_MEMORY", value_name = "SIZE")]
    memory: Option<ByteSize>,
    /// Where to spill what does not fit in memory [default: the temporary folder]
    #[arg(long, env = "EBBTIDE_WORK_DIR", value_name = "DIR")]
    work_dir: Option<PathBuf>,
    /// Whether the machine can be taken back [default: what the cloud says, or else spot]
    #[arg(long, env = "EBBTIDE_CAPACITY")]
    capacity: Option<Capacity>,
    /// The pool in which its interruptions are counted [default: the instance type and zone, with --cloud]
    #[arg(long, env = "EBBTIDE_POOL", value_name = "NAME")]
    pool: Option<String>,
    /// How long a SIGTERM is assumed to leave
    #[arg(long, env = "EBBTIDE_GRACE", default_value = "25s", value_parser = process::duration, value_name = "TIME")]
    grace: Duration,
    /// A bucket or shared folder for outputs that must outlive their executor
    #[arg(long, env = "EBBTIDE_SPOOL", value_name = "URL")]
    spool: Option<String>,
    /// Watch this cloud's metadata service for a notice
    #[arg(long, env = "EBBTIDE_CLOUD", value_name = "aws|azure|gcp")]
    cloud: Option<Cloud>,
    /// Replaces the scheme, host and port of the cloud's metadata service
    #[arg(long, env = "EBBTIDE_METADATA_URL", requires = "cloud", value_name = "URL")]
    metadata_url: Option<url::Url>,
    /// Lets a test at this address hold the executor at known points
    #[arg(long, hide = true)]
    fault_gates: Option<String>,
    #[command(flatten)]
    trust: TrustArgs,
    #[command(flatten)]
    tether: Tether,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Capacity {
    Spot,
    OnDemand,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let memory = args.memory.unwrap_or_else(|| ByteSize(machine::memory()));
    anyhow::ensure!(
        memory >= LEAST_MEMORY,
        "--memory is {memory}, and must be at least {LEAST_MEMORY}"
    );
    // By default freed memory goes back to the kernel after a second, and the next query waits
    // while it is cleared again.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, KEEP_FREED_MEMORY.as_millis() as _);
    let ports = Ports::bind(&args.listen, args.http.as_deref()).await?;
    let addresses = ports.addresses();
    let trust = args.trust.trust(&addresses)?;
    trust.check_executor()?;
    let settings = Settings {
        scheduler: args.scheduler,
        trust,
        advertise: args.advertise,
        cores: args.cores.map_or_else(machine::cores, |cores| cores.get().into()),
        memory: memory.as_u64(),
        work_dir: process::work_dir(args.work_dir),
        on_demand: args.capacity.map(|capacity| capacity == Capacity::OnDemand),
        pool: args.pool,
        grace: args.grace,
        spool: args.spool,
        cloud: args.cloud,
        metadata_url: args.metadata_url,
        fault_gates: args.fault_gates,
    };
    let executor = Executor::new(ports.main, settings)?;
    args.tether.ready(&addresses);
    Ok(executor.run(ports.http).await?)
}
