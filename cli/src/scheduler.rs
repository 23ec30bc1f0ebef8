//! `ebbtide scheduler`.

use std::time::Duration;

use ebbtide_scheduler::Settings;

use crate::process::{Ports, SCHEDULER_ADDRESS, Tether, duration, stop_signal};
use crate::security::TrustArgs;

#[derive(clap::Args)]
pub struct Args {
    /// Where executors and planners connect
    #[arg(long, env = "EBBTIDE_LISTEN", default_value = SCHEDULER_ADDRESS, value_name = "HOST:PORT")]
    listen: String,
    /// Where to serve /healthz, /readyz and /metrics [default: nowhere]
    #[arg(long, env = "EBBTIDE_HTTP", value_name = "HOST:PORT")]
    http: Option<String>,
    /// How long an executor may be silent before it counts as dead; at least 500ms
    #[arg(long, env = "EBBTIDE_DEAD_AFTER", default_value = "3s", value_parser = duration, value_name = "TIME")]
    dead_after: Duration,
    /// How long a query runs before executors with a spool copy its outputs there
    #[arg(long, env = "EBBTIDE_CHECKPOINT_AFTER", default_value = "1m", value_parser = duration, value_name = "TIME")]
    checkpoint_after: Duration,
    #[command(flatten)]
    trust: TrustArgs,
    #[command(flatten)]
    tether: Tether,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    anyhow::ensure!(
        args.dead_after >= Duration::from_millis(500),
        "--dead-after must be at least 500ms"
    );
    let (ports, stop) = (Ports::bind(&args.listen, args.http.as_deref()).await?, stop_signal()?);
    let trust = args.trust.trust(&ports.addresses())?;
    args.tether.ready(&ports.addresses());
    let settings =
        Settings { dead_after: args.dead_after, checkpoint_after: args.checkpoint_after };
    tokio::select! {
        served = ebbtide_scheduler::serve(ports.main, ports.http, settings, trust) => Ok(served?),
        () = stop => Ok(()),
    }
}
