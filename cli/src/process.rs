//! What the three roles have in common as processes.

use std::io::Write;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use ebbtide_proto::net::{Listener, NetError};
use tokio::signal::unix::{SignalKind, signal};

pub const SCHEDULER_ADDRESS: &str = "127.0.0.1:50051";
pub const PLANNER_ADDRESS: &str = "127.0.0.1:50050";

#[derive(clap::Args)]
pub struct Tether {
    /// Exit when standard input closes, so as not to outlive a launcher
    #[arg(long, hide = true)]
    exit_with_stdin: bool,
}

impl Tether {
    /// Says on standard output, for a launcher to read, that the role is ready at `addresses`.
    pub fn ready(&self, addresses: &[SocketAddr]) {
        for (what, address) in ["listening", "http"].iter().zip(addresses) {
            drop(writeln!(std::io::stdout(), "{what} on {address}"));
        }
        if self.exit_with_stdin {
            std::thread::spawn(|| {
                drop(std::io::copy(&mut std::io::stdin(), &mut std::io::sink()));
                std::process::exit(0);
            });
        }
    }
}

/// What `--listen` and `--http` name.
pub struct Ports {
    pub main: Listener,
    pub http: Option<Listener>,
}

impl Ports {
    pub async fn bind(main: &str, http: Option<&str>) -> Result<Self, NetError> {
        let main = Listener::bind(main).await?;
        let http = match http {
            Some(address) => Some(Listener::bind(address).await?),
            None => None,
        };
        Ok(Self { main, http })
    }

    pub fn addresses(&self) -> Vec<SocketAddr> {
        std::iter::once(&self.main).chain(&self.http).map(|it| it.address).collect()
    }
}

/// Resolves on SIGTERM or Ctrl-C. Both are caught from the moment of this call.
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Drops `work` on SIGTERM or Ctrl-C, so that its processes and temporary folders go too.
pub async fn until_stopped(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    tokio::select! {
        () = stop_signal()? => anyhow::bail!("interrupted"),
        ended = work => ended,
    }
}

/// Reads a time such as `30s`. One that would overflow a clock means for ever, as a century does.
pub fn duration(text: &str) -> Result<Duration, humantime::DurationError> {
    const CENTURY: Duration = Duration::from_hours(100 * 365 * 24);
    Ok(humantime::parse_duration(text)?.min(CENTURY))
}

pub fn work_dir(flag: Option<PathBuf>) -> PathBuf {
    flag.unwrap_or_else(std::env::temp_dir)
}
