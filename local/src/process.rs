//! One role as a child process that cannot outlive its launcher.

use std::path::Path;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::time::timeout;

use crate::flags::flag;
use crate::log::Log;
use crate::network::Host;
use crate::tool::command;

const PATIENCE: Duration = Duration::from_secs(60);

/// A role that is listening. Dropping it kills it.
#[derive(Debug)]
pub struct Process {
    child: Child,
    pid: u32,
    address: String,
    http_address: Option<String>,
    /// The child exits when this closes. `Child::wait` would close it, so it is kept apart.
    _lifeline: Option<ChildStdin>,
    _stdout: BufReader<ChildStdout>,
    /// Its own network namespace, if it has one.
    pub host: Option<Arc<Host>>,
}

impl Process {
    /// Runs `binary role args...`, and returns once it says where it listens.
    pub async fn start(
        binary: &Path,
        role: &str,
        args: &[String],
        log: Log,
    ) -> anyhow::Result<Self> {
        Self::spawn(command(binary), role, args, log).await
    }

    /// The same, where `command` runs the binary.
    pub(crate) async fn spawn(
        mut command: Command,
        role: &str,
        args: &[String],
        log: Log,
    ) -> anyhow::Result<Self> {
        let (stderr, complaint) = log.open()?;
        let program = command.as_std().get_program().display().to_string();
        command.arg(role).args(args).arg("--exit-with-stdin").stderr(stderr);
        let mut child = command.spawn().with_context(|| format!("cannot run {program}"))?;
        // It holds a copy of the log's pipe, whose reader waits for every copy to close.
        drop(command);
        let pid = child.id().context("the child has no process id")?;
        let lifeline = child.stdin.take();
        let mut stdout = BufReader::new(child.stdout.take().context("the child has no stdout")?);

        let serves_http = args.iter().any(|arg| flag(arg) == Some("http"));
        let listening = async {
            match addresses(&mut stdout, serves_http).await? {
                Some(addresses) => Ok(addresses),
                None => {
                    let status = child.wait().await?;
                    let complaint = complaint.read().await;
                    Err(anyhow!(complaint.unwrap_or_else(|| format!("it ended with {status}"))))
                }
            }
        };
        let (address, http_address) = timeout(PATIENCE, listening)
            .await
            .unwrap_or_else(|_| Err(anyhow!("it was not listening after {PATIENCE:?}")))
            .with_context(|| format!("the {role} did not start"))?;
        Ok(Self {
            child,
            pid,
            address,
            http_address,
            _lifeline: lifeline,
            _stdout: stdout,
            host: None,
        })
    }

    /// `HOST:PORT`, as bound.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// `HOST:PORT` of its HTTP server, as bound, if its arguments had `--http`.
    pub fn http_address(&self) -> Option<&str> {
        self.http_address.as_deref()
    }

    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Does nothing once the process has been waited for, as its id may then be another's.
    pub fn signal(&self, signal: Signal) -> anyhow::Result<()> {
        let Some(pid) = self.child.id() else { return Ok(()) };
        kill(Pid::from_raw(pid.try_into()?), signal)
            .with_context(|| format!("cannot send {signal} to process {pid}"))
    }

    /// Sends SIGKILL, and waits until the process is gone.
    pub async fn kill(&mut self) -> anyhow::Result<()> {
        self.signal(Signal::SIGKILL)?;
        timeout(PATIENCE, self.wait()).await.context("a process outlived SIGKILL")?;
        Ok(())
    }

    /// Waits for the process to end, which a healthy one never does: the caller sets the bound.
    /// It may be cancelled, and called again.
    pub async fn wait(&mut self) -> ExitStatus {
        self.child.wait().await.expect("nothing else reaps this child")
    }
}

/// Where a role says that it listens, unless it ends first.
async fn addresses(
    stdout: &mut BufReader<ChildStdout>,
    serves_http: bool,
) -> anyhow::Result<Option<(String, Option<String>)>> {
    let Some(address) = announced(stdout, "listening on ").await? else { return Ok(None) };
    if !serves_http {
        return Ok(Some((address, None)));
    }
    Ok(announced(stdout, "http on ").await?.map(|http| (address, Some(http))))
}

async fn announced(
    stdout: &mut BufReader<ChildStdout>,
    prefix: &str,
) -> anyhow::Result<Option<String>> {
    let mut line = String::new();
    if stdout.read_line(&mut line).await? == 0 {
        return Ok(None);
    }
    let address = line.trim_end().strip_prefix(prefix);
    Ok(Some(address.with_context(|| format!("it printed {line:?} for an address"))?.to_owned()))
}
