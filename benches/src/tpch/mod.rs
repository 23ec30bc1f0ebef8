//! `ebbtide bench tpch`: makes the data, times the queries, and checks their answers.

pub mod data;
mod measure;
pub mod queries;
mod report;

use std::fs::File;
use std::io::{self, Write};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::builder::{BoolishValueParser, RangedU64ValueParser};
use ebbtide_client::{Client, Credentials};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::answers;
use ebbtide_local::{Cluster, Spec, machine};
use measure::Measurement;
use report::Report;

#[derive(Clone, clap::Args)]
pub struct Args {
    /// The scale factor; 1 is six million line items
    #[arg(long, env = "EBBTIDE_SCALE", default_value = "1", value_parser = data::parse_scale)]
    scale: f64,
    /// The folder of the tables, which are generated if it is empty [default: in your cache folder]
    #[arg(long, env = "EBBTIDE_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    /// A planner that serves the same tables [default: start a cluster]
    #[arg(long, env = "EBBTIDE_URL", value_name = "grpc://HOST:PORT")]
    url: Option<String>,
    /// How many executors to start, without --url
    #[arg(long, env = "EBBTIDE_EXECUTORS", value_name = "N", default_value = "2")]
    executors: NonZero<usize>,
    /// Cores for each executor, without --url [default: an equal share of the machine's]
    #[arg(long, env = "EBBTIDE_CORES", value_name = "N")]
    cores: Option<NonZero<usize>>,
    /// The queries to run, such as 1,6 [default: all 22]
    #[arg(long, env = "EBBTIDE_QUERIES", value_name = "N,...", value_delimiter = ',')]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=22))]
    queries: Vec<usize>,
    /// How many times to run each query
    #[arg(long, env = "EBBTIDE_RUNS", value_name = "N", default_value = "3")]
    runs: NonZero<usize>,
    /// How long one run of one query may take
    #[arg(long, env = "EBBTIDE_TIMEOUT", default_value = "1h", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// Do not check the answers against single-process DataFusion
    #[arg(long, env = "EBBTIDE_NO_CHECK", value_parser = BoolishValueParser::new())]
    no_check: bool,
    /// Write the JSON here instead of after the table; with `-` the table goes to standard error
    #[arg(long, env = "EBBTIDE_JSON", value_name = "FILE")]
    json: Option<PathBuf>,
    #[command(flatten)]
    credentials: Credentials,
}

/// Fails if a query fails or gives a wrong answer, after reporting on all of them.
pub async fn run(args: Args) -> anyhow::Result<()> {
    // A wrong path or address should not cost a whole run.
    let (mut table_output, mut json_output) = outputs(args.json.as_deref())?;
    let remote = match &args.url {
        Some(url) => Some(Client::login(url, &args.credentials).await?),
        None => None,
    };
    let dir = args.data.clone().unwrap_or_else(|| data::default_dir(args.scale));
    if remote.is_none() || !args.no_check {
        data::provide(dir.clone(), args.scale).await?;
    }

    let mut measurements = match remote {
        Some(client) => measure_all(&client, &args).await?,
        None => {
            let cluster = Cluster::start(own_cluster(&args, &dir)?).await?;
            measure_all(&cluster.client().await?, &args).await?
        }
    };
    // Only now, so that the reference competes with no timed query for cores or memory.
    if !args.no_check {
        let reference = answers::reference(&dir).await?;
        let progress = progress_bar("Checking", measurements.len())?;
        for measurement in &mut measurements {
            progress.set_message(format!("Q{}", measurement.number));
            measurement.check(&reference, args.scale).await;
            progress.inc(1);
        }
    }

    let report = Report::new(&args, &measurements);
    write(&mut table_output, &report.to_string())?;
    write(&mut json_output, &serde_json::to_string(&report)?)?;
    let bad = report.bad_queries();
    ensure!(bad.is_empty(), "failed or wrong: {}", bad.join(", "));
    Ok(())
}

async fn measure_all(client: &Client, args: &Args) -> anyhow::Result<Vec<Measurement>> {
    let numbers =
        if args.queries.is_empty() { queries::NUMBERS.collect() } else { args.queries.clone() };
    let progress = progress_bar("Running", numbers.len())?;
    let mut measurements = Vec::new();
    for number in numbers {
        progress.set_message(format!("Q{number}"));
        measurements.push(Measurement::take(client, number, args).await);
        progress.inc(1);
    }
    Ok(measurements)
}

fn own_cluster(args: &Args, dir: &Path) -> anyhow::Result<Spec> {
    let mut spec = Spec::new(std::env::current_exe().context("cannot find this program's path")?);
    spec.data = Some(dir.to_str().context("the data folder's name is not UTF-8")?.to_owned());
    spec.executors = args.executors.get();
    if std::env::var_os("EBBTIDE_LOG").is_none() {
        for role in [&mut spec.scheduler_args, &mut spec.planner_args, &mut spec.executor_args] {
            role.push("--log=warn".to_owned());
        }
    }
    spec.executor_args.push(format!("--cores={}", args.cores_per_executor()));
    spec.share_machine(spec.executors);
    Ok(spec)
}

impl Args {
    fn cores_per_executor(&self) -> usize {
        self.cores.map_or(machine::cores_each(self.executors.get()), NonZero::get)
    }
}

fn progress_bar(activity: &'static str, queries: usize) -> anyhow::Result<ProgressBar> {
    let style = ProgressStyle::with_template("{prefix} [{bar:30}] {msg}")?.progress_chars("=> ");
    let bar = ProgressBar::new(queries as u64).with_style(style).with_prefix(activity);
    Ok(bar.with_finish(ProgressFinish::AndClear))
}

type Output = Box<dyn Write + Send>;

/// Where the table goes, and where the JSON goes.
fn outputs(json: Option<&Path>) -> anyhow::Result<(Output, Output)> {
    Ok(match json {
        None => (Box::new(io::stdout()), Box::new(io::stdout())),
        Some(path) if path == Path::new("-") => (Box::new(io::stderr()), Box::new(io::stdout())),
        Some(path) => {
            let file =
                File::create(path).with_context(|| format!("cannot write {}", path.display()))?;
            (Box::new(io::stdout()), Box::new(file))
        }
    })
}

fn write(output: &mut Output, text: &str) -> anyhow::Result<()> {
    match writeln!(output, "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the report"),
    }
}
