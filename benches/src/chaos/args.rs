//! The flags of `ebbtide chaos`.

use std::num::{NonZero, NonZeroU16};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::builder::{BoolishValueParser, RangedU64ValueParser};
use ebbtide_client::Credentials;

use super::fault::Kind;
use crate::metadata::Cloud;
use crate::tpch::data;

const LONGEST: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten, next_help_heading = "Workload")]
    pub(super) workload: WorkloadArgs,
    #[command(flatten, next_help_heading = "Schedule")]
    pub(super) schedule: ScheduleArgs,
    #[command(flatten, next_help_heading = "Its own cluster")]
    pub(super) local: LocalArgs,
    #[command(flatten, next_help_heading = "A real cluster")]
    pub(super) real: RealArgs,
    #[command(flatten, next_help_heading = "Report")]
    pub(super) report: ReportArgs,
}

#[derive(clap::Args)]
pub(super) struct WorkloadArgs {
    /// The scale of TPC-H
    #[arg(long, env = "EBBTIDE_SCALE", default_value = "0.5", value_parser = data::parse_scale)]
    pub scale: f64,
    /// The tables of its own cluster [default: TPC-H, generated in your cache folder]
    #[arg(long, env = "EBBTIDE_DATA", value_name = "DIR")]
    pub data: Option<PathBuf>,
    /// The TPC-H queries to run, such as 1,6 [default: all 22]
    #[arg(long, env = "EBBTIDE_QUERIES", value_name = "N,...", value_delimiter = ',')]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=22))]
    pub queries: Vec<usize>,
    /// Run the queries in these files, or folders of .sql files, instead of TPC-H's
    #[arg(short, long, env = "EBBTIDE_FILE", num_args = 1.., conflicts_with = "queries")]
    pub file: Vec<PathBuf>,
    /// How many clients send queries at once
    #[arg(long, env = "EBBTIDE_CLIENTS", default_value = "4", value_name = "N")]
    pub clients: NonZeroU16,
    /// A query that takes longer has hung [default: 2m, or 1h with --url]
    #[arg(long, env = "EBBTIDE_TIMEOUT", value_parser = time, value_name = "TIME")]
    pub timeout: Option<Duration>,
}

#[derive(clap::Args)]
pub(super) struct ScheduleArgs {
    /// Fixes the order of queries, and each fault's kind, time and pick of victim [default: random]
    #[arg(long, env = "EBBTIDE_SEED", value_name = "N")]
    pub seed: Option<u64>,
    /// The least time for the calm run, which comes first
    #[arg(long, env = "EBBTIDE_CALM", default_value = "8s", value_parser = time, value_name = "TIME")]
    pub calm: Duration,
    /// End the faults after this long [default: 45s, if nothing else ends them]
    #[arg(long, env = "EBBTIDE_DURATION", value_parser = time, value_name = "TIME")]
    pub duration: Option<Duration>,
    /// End the faults once this many queries have run under them
    #[arg(long, env = "EBBTIDE_COUNT", value_name = "N")]
    pub count: Option<NonZero<usize>>,
    /// End after this many faults [default: 3 with --url]
    #[arg(long, env = "EBBTIDE_MAX_FAULTS", value_name = "N")]
    pub max_faults: Option<NonZero<usize>>,
    /// The mean time between faults [default: 3s, or 30s with --url]
    #[arg(long, env = "EBBTIDE_EVERY", value_parser = time, value_name = "TIME")]
    pub every: Option<Duration>,
    /// The most faults in play at once [default: two for each executor, or 1 with --url]
    #[arg(long, env = "EBBTIDE_MAX_AT_ONCE", value_name = "N")]
    pub max_at_once: Option<NonZeroU16>,
}

#[derive(clap::Args)]
pub(super) struct LocalArgs {
    /// The faults to inject; one named twice comes twice as often [default: all but the network's]
    #[arg(long, env = "EBBTIDE_FAULTS", value_name = "KIND,...", value_delimiter = ',')]
    #[arg(conflicts_with = "url")]
    pub faults: Vec<Kind>,
    /// The times from a notice or SIGTERM until the kill, used in turn
    #[arg(long, env = "EBBTIDE_LEAD", default_value = "0s,1s,10s,30s,2m", value_delimiter = ',')]
    #[arg(value_parser = time, value_name = "TIME,...", conflicts_with = "url")]
    pub lead: Vec<Duration>,
    /// How long a freeze or a network fault lasts
    #[arg(long, env = "EBBTIDE_HOLD", default_value = "5s", value_parser = time, value_name = "TIME")]
    pub hold: Duration,
    /// The share of packets that `loss` drops, from 0.01 to 100
    #[arg(long, env = "EBBTIDE_LOSS", default_value = "2", value_parser = percent, value_name = "PERCENT")]
    pub loss: f64,
    /// How long after an executor has gone its replacement starts
    #[arg(long, env = "EBBTIDE_REPLACE_AFTER", default_value = "1s", value_parser = time, value_name = "TIME")]
    pub replace_after: Duration,
    /// How many executors to start
    #[arg(long, env = "EBBTIDE_EXECUTORS", default_value = "4", value_name = "N")]
    pub executors: NonZeroU16,
    /// The clouds whose metadata protocols the executors watch, in turn
    #[arg(long, env = "EBBTIDE_CLOUDS", default_value = "aws,azure,gcp", value_delimiter = ',')]
    #[arg(value_name = "CLOUD,...")]
    pub clouds: Vec<Cloud>,
    /// More flags for the scheduler, such as "--dead-after 1s"
    #[arg(long, env = "EBBTIDE_SCHEDULER_FLAGS", allow_hyphen_values = true, value_name = "FLAGS")]
    pub scheduler_flags: Option<String>,
    /// More flags for the planner
    #[arg(long, env = "EBBTIDE_PLANNER_FLAGS", allow_hyphen_values = true, value_name = "FLAGS")]
    pub planner_flags: Option<String>,
    /// More flags for each executor, such as "--memory 512MiB"
    #[arg(long, env = "EBBTIDE_EXECUTOR_FLAGS", allow_hyphen_values = true, value_name = "FLAGS")]
    pub executor_flags: Option<String>,
    /// Set when it has run itself again in a new network namespace
    #[arg(long, hide = true)]
    pub in_namespace: bool,
}

#[derive(clap::Args)]
pub(super) struct RealArgs {
    /// Interrupt the executors of this planner's cluster [default: start a cluster]
    #[arg(long, env = "EBBTIDE_URL", requires = "provider", value_name = "grpc://HOST:PORT")]
    pub url: Option<String>,
    /// Whose tool sends the interruptions
    #[arg(long, env = "EBBTIDE_PROVIDER", requires = "url")]
    pub provider: Option<Provider>,
    /// aws: the IAM role that the Fault Injection Service assumes
    #[arg(long, env = "EBBTIDE_FIS_ROLE", required_if_eq("provider", "aws"), value_name = "ARN")]
    pub fis_role: Option<String>,
    /// azure: the subscription of the executors' machines
    #[arg(
        long,
        env = "EBBTIDE_SUBSCRIPTION",
        required_if_eq("provider", "azure"),
        value_name = "ID"
    )]
    pub subscription: Option<String>,
    /// gcp: the project of the executors' machines
    #[arg(long, env = "EBBTIDE_PROJECT", required_if_eq("provider", "gcp"), value_name = "ID")]
    pub project: Option<String>,
    /// kubernetes: the namespace of the executors' pods
    #[arg(
        long,
        env = "EBBTIDE_NAMESPACE",
        required_if_eq("provider", "kubernetes"),
        value_name = "NAME"
    )]
    pub namespace: Option<String>,
    /// kubernetes: the context to use [default: the current one]
    #[arg(long, env = "EBBTIDE_CONTEXT", value_name = "NAME")]
    pub context: Option<String>,
    /// kubernetes: the labels of the executors' pods
    #[arg(long, env = "EBBTIDE_SELECTOR", default_value = "app.kubernetes.io/component=executor")]
    #[arg(value_name = "LABELS")]
    pub selector: String,
    /// Interrupt on-demand executors too
    #[arg(long, env = "EBBTIDE_INCLUDE_ON_DEMAND", value_parser = BoolishValueParser::new())]
    pub include_on_demand: bool,
    /// How long to wait for a victim to go, or to be replaced
    #[arg(long, env = "EBBTIDE_PATIENCE", default_value = "10m", value_parser = time, value_name = "TIME")]
    pub patience: Duration,
    /// Print the plan, and stop
    #[arg(long, env = "EBBTIDE_DRY_RUN", value_parser = BoolishValueParser::new())]
    pub dry_run: bool,
    /// Carry out the plan without asking
    #[arg(short, long, env = "EBBTIDE_YES", value_parser = BoolishValueParser::new())]
    pub yes: bool,
    #[command(flatten)]
    pub credentials: Credentials,
}

#[derive(clap::Args)]
pub(super) struct ReportArgs {
    /// The folder for the page, the JSON, the timeline and the logs [default: ebbtide-chaos-DATE-TIME-PID]
    #[arg(long, env = "EBBTIDE_REPORT", value_name = "DIR")]
    pub report: Option<PathBuf>,
    /// What a spot executor costs for an hour, in any currency
    #[arg(long, env = "EBBTIDE_SPOT_PRICE", requires = "on_demand_price", value_parser = positive)]
    #[arg(value_name = "PRICE")]
    pub spot_price: Option<f64>,
    /// What an on-demand executor costs for an hour
    #[arg(long, env = "EBBTIDE_ON_DEMAND_PRICE", requires = "spot_price", value_parser = positive)]
    #[arg(value_name = "PRICE")]
    pub on_demand_price: Option<f64>,
    /// Fail if the throughput under faults is below this share of the calm one
    #[arg(long, env = "EBBTIDE_MIN_THROUGHPUT", value_parser = percent, value_name = "PERCENT")]
    pub min_throughput: Option<f64>,
    /// Fail if a query takes over this many times its calm time, plus --allowance
    #[arg(long, env = "EBBTIDE_MAX_SLOWDOWN", value_parser = positive, value_name = "FACTOR")]
    pub max_slowdown: Option<f64>,
    /// What --max-slowdown allows on top, for a fault to be noticed
    #[arg(long, env = "EBBTIDE_ALLOWANCE", default_value = "10s", value_parser = time, value_name = "TIME")]
    pub allowance: Duration,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum Provider {
    /// A spot interruption from the Fault Injection Service
    Aws,
    /// az vm simulate-eviction, or az vmss simulate-eviction
    Azure,
    /// gcloud compute instances simulate-maintenance-event
    Gcp,
    /// kubectl delete pod
    Kubernetes,
}

fn time(text: &str) -> anyhow::Result<Duration> {
    let time = humantime::parse_duration(text)?;
    ensure!(time <= LONGEST, "the longest time is 30 days");
    Ok(time)
}

fn positive(text: &str) -> anyhow::Result<f64> {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0);
    number.context("expected a number above 0")
}

fn percent(text: &str) -> anyhow::Result<f64> {
    let number = text.trim_end_matches('%').parse().ok().filter(|it| (0.01..=100.0).contains(it));
    number.context("expected a percentage from 0.01 to 100")
}
