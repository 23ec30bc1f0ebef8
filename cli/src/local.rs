//! `ebbtide local`: the same processes as a real cluster, started and stopped together.

use std::io::Write;
use std::net::TcpListener;
use std::num::NonZeroU16;

use anyhow::bail;
use bytesize::ByteSize;
use ebbtide_benches::tpch::data;
use ebbtide_client::{Credentials, shell};
use ebbtide_local::{Cluster, Spec};
use tempfile::NamedTempFile;
use uuid::Uuid;

use crate::logs::LogArgs;
use crate::process::{self, PLANNER_ADDRESS};
use crate::security::LoginArgs;

const PAGE_ADDRESS: &str = "127.0.0.1:50080";

#[derive(clap::Args)]
pub struct Args {
    /// How many executors to start
    #[arg(long, env = "EBBTIDE_EXECUTORS", default_value = "2", value_name = "N")]
    executors: NonZeroU16,
    /// Each file or folder in it is a read-only table of that name
    #[arg(long, env = "EBBTIDE_DATA", conflicts_with = "tpch", value_name = "DIR_OR_URL")]
    data: Option<String>,
    /// Serve TPC-H at this scale, from 0.001 to 100000, generated once in your cache folder
    #[arg(long, env = "EBBTIDE_TPCH", value_parser = data::parse_scale, value_name = "SCALE")]
    tpch: Option<f64>,
    /// Where the catalog and the tables that SQL creates are kept
    #[arg(long, env = "EBBTIDE_WAREHOUSE", value_name = "DIR_OR_URL")]
    #[arg(default_value = "ebbtide-warehouse")]
    warehouse: String,
    /// Another place that SQL may read and write; may be given several times
    #[arg(long, env = "EBBTIDE_ALLOW", value_delimiter = ',', value_name = "DIR_OR_URL")]
    allow: Vec<String>,
    /// Where Flight SQL clients connect [default: 127.0.0.1:50050, or with -c any free port]
    #[arg(long, env = "EBBTIDE_LISTEN", value_name = "HOST:PORT")]
    listen: Option<String>,
    /// Where the web page is [default: 127.0.0.1:50080, or any free port if that is taken; with -c, nowhere]
    #[arg(long, env = "EBBTIDE_HTTP", value_name = "HOST:PORT")]
    http: Option<String>,
    /// Cores for each executor [default: an equal share of this machine's]
    #[arg(long, env = "EBBTIDE_CORES", value_name = "N")]
    cores: Option<NonZeroU16>,
    /// Memory for each executor [default: an equal share of 80% of this machine's]
    #[arg(long, env = "EBBTIDE_MEMORY", value_name = "SIZE")]
    memory: Option<ByteSize>,
    /// Where to spill what does not fit in memory [default: the temporary folder]
    #[arg(long, env = "EBBTIDE_WORK_DIR", value_name = "DIR")]
    work_dir: Option<String>,
    /// Run these statements, then stop the cluster
    #[arg(short, long, env = "EBBTIDE_COMMAND", allow_hyphen_values = true, value_name = "SQL")]
    command: Option<String>,
    #[command(flatten)]
    logins: LoginArgs,
}

pub async fn run(args: Args, logs: &LogArgs) -> anyhow::Result<()> {
    let (command, logins) = (args.command.clone(), args.logins.clone());
    let mut spec = tokio::task::block_in_place(|| args.into_spec(logs))?;
    let logins_file = require_logins(&mut spec, logins)?;
    let credentials = spec.credentials.clone();
    let mut cluster = Cluster::start(spec).await?;
    drop(logins_file);
    if let Some(sql) = command {
        let script = shell::Args::command(cluster.url(), sql).with_credentials(credentials);
        return shell::run(script).await;
    }
    let stop = process::stop_signal()?;
    welcome(&cluster);
    tokio::select! {
        () = stop => Ok(()),
        status = cluster.planner.wait() => bail!("the planner ended with {status}"),
        status = cluster.scheduler.wait() => bail!("the scheduler ended with {status}"),
    }
}

impl Args {
    fn into_spec(self, logs: &LogArgs) -> anyhow::Result<Spec> {
        let serves = self.command.is_none();
        let mut spec = Spec::new(std::env::current_exe()?);
        spec.data = self.data;
        if let Some(scale) = self.tpch {
            let folder = data::default_dir(scale);
            data::generate(&folder, scale)?;
            spec.data = Some(folder.display().to_string());
        }
        spec.warehouse = Some(self.warehouse);
        if let Some(listen) = self.listen.or_else(|| serves.then(|| PLANNER_ADDRESS.into())) {
            spec.listen = listen;
        }
        spec.planner_args.extend(flags("http", self.http.or_else(|| serves.then(page_address))));
        spec.planner_args.extend(flags("allow", self.allow));
        spec.planner_args.extend(flags("work-dir", self.work_dir.clone()));

        spec.executors = self.executors.get().into();
        spec.executor_args = flags("cores", self.cores.map(|cores| cores.to_string()));
        spec.executor_args.extend(flags("memory", self.memory.map(|it| it.as_u64().to_string())));
        spec.share_machine(spec.executors);
        spec.executor_args.extend(flags("work-dir", self.work_dir));

        spec.env = logs.environment(if serves { "info" } else { "error" });
        Ok(spec)
    }
}

fn flags(name: &str, values: impl IntoIterator<Item = String>) -> Vec<String> {
    values.into_iter().map(|value| format!("--{name}={value}")).collect()
}

fn page_address() -> String {
    TcpListener::bind(PAGE_ADDRESS).map_or("127.0.0.1:0", |_| PAGE_ADDRESS).into()
}

/// The launcher needs a login too, to see that the executors have joined. It is added to a private
/// copy of the logins file, which must last until the planner has started.
fn require_logins(spec: &mut Spec, given: LoginArgs) -> anyhow::Result<Option<NamedTempFile>> {
    if given.clone().logins(&[])?.is_open() {
        return Ok(None);
    }
    let random = || Uuid::new_v4().simple().to_string();
    let (mut file, token) = (NamedTempFile::new()?, random());
    let others = given.logins.map(std::fs::read_to_string).transpose()?.unwrap_or_default();
    writeln!(file, "{others}\n[ebbtide-local]\ntoken = '{token}'\nrole = 'admin'")?;
    spec.planner_args.push(format!("--logins={}", file.path().display()));
    spec.credentials = Credentials { token: Some(token), ..Credentials::default() };
    spec.env.extend(given.password.map(|password| ("EBBTIDE_PASSWORD".into(), password)));
    spec.env.extend(given.token.map(|token| ("EBBTIDE_TOKEN".into(), token)));
    // Without it, the scheduler's port would be a way round the logins.
    spec.env.push(("EBBTIDE_SECRET".into(), random()));
    Ok(Some(file))
}

fn welcome(cluster: &Cluster) {
    let url = cluster.url();
    let pids: Vec<_> =
        cluster.executors.iter().map(|executor| executor.pid().to_string()).collect();
    println!("Ebbtide is ready at {url}. Ctrl-C stops it.\n");
    if let Some(address) = cluster.planner.http_address() {
        println!("  Page:       http://{address}");
    }
    println!("  Shell:      ebbtide sql --url {url}");
    println!("  Python:     adbc_driver_flightsql.dbapi.connect(\"{url}\")");
    println!("  Executors:  processes {}; `kill` one to see it drain", pids.join(", "));
}
