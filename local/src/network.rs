//! A network of namespaces, one for each role, in which nftables drops chosen packets.
//!
//! This process is the router, in a namespace of its own, so no link or rule is ever made in the
//! machine's. No namespace has a name: each goes with its last process, however that ends.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::net::Ipv4Addr;
use std::os::unix::process::CommandExt;
use std::sync::atomic::{AtomicU16, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use crate::tool;

const ROUTER: Ipv4Addr = Ipv4Addr::new(10, 0, 0, 1);
const EXECUTORS: &str = "10.1.0.0/16";

pub struct Network {
    hosts: Mutex<HashMap<String, Weak<Host>>>,
    hosts_made: AtomicU16,
    tables_made: AtomicUsize,
}

/// A namespace with one link, to the router.
#[derive(Debug)]
pub struct Host {
    pub ip: Ipv4Addr,
    pid: u32,
    /// Keeps the namespace while no role runs in it.
    _keeper: Child,
}

/// Which packets are dropped.
#[derive(Clone, Copy)]
pub enum Packets {
    To(Ipv4Addr),
    From(Ipv4Addr),
    FromTo(Ipv4Addr, Ipv4Addr),
    AmongExecutors,
    Percent(f64),
}

/// Rules that are in force.
#[must_use]
pub struct Cut {
    table: String,
}

/// Runs this program again in a new, empty namespace, with `marker` after its arguments.
/// Returns only if it cannot.
pub fn move_into_namespace(marker: &str) -> anyhow::Result<()> {
    let mut unshare = std::process::Command::new("unshare");
    unshare.args(["--map-root-user", "--net", "--"]).arg(std::env::current_exe()?);
    let error = unshare.args(std::env::args_os().skip(1)).arg(marker).exec();
    Err(error).context("network faults need Linux, with `unshare`, `nsenter`, `ip` and `nft`")
}

impl Network {
    /// Makes a router of the namespace that [`move_into_namespace`] has led to, and of no other.
    pub async fn open() -> anyhow::Result<Self> {
        let links = tool::run(tool::command("ip").args(["link", "show", "up"]), "").await?;
        ensure!(links.trim().is_empty(), "this network namespace is in use, so it is left alone");
        nft("list tables").await?;
        ip(tool::command("ip"), "link set lo up").await?;
        std::fs::write("/proc/sys/net/ipv4/ip_forward", "1").context("cannot forward packets")?;
        Ok(Self { hosts: Mutex::default(), hosts_made: 1.into(), tables_made: 1.into() })
    }

    /// The host of this name, which is made unless something still runs on it.
    pub(crate) async fn host(&self, name: &str, is_executor: bool) -> anyhow::Result<Arc<Host>> {
        if let Some(host) = self.hosts.lock().get(name).and_then(Weak::upgrade) {
            return Ok(host);
        }
        let number = self.hosts_made.fetch_add(1, Relaxed);
        let [high, low] = number.to_be_bytes();
        let address = Ipv4Addr::new(10, if is_executor { 1 } else { 2 }, high, low);
        let host = Arc::new(Host::new(address).await.context("cannot make a network namespace")?);

        // Segments pass one by one, so that a loss takes what it would take on a wire.
        let (link, pid, singly) = (format!("ebbtide{number}"), host.pid, "gso_max_segs 1");
        let router_end = format!(
            "link add {link} {singly} type veth peer name eth0 {singly} netns {pid}
             address add {ROUTER} peer {address} dev {link}
             link set {link} up"
        );
        ip(tool::command("ip"), &router_end).await?;
        let host_end = format!(
            "link set lo up
             address add {address} peer {ROUTER} dev eth0
             link set eth0 up
             route add default via {ROUTER}"
        );
        ip(host.command("ip"), &host_end).await?;

        let mut hosts = self.hosts.lock();
        hosts.retain(|_, host| host.strong_count() > 0);
        hosts.insert(name.to_owned(), Arc::downgrade(&host));
        Ok(host)
    }

    /// Drops these packets at the router, so that no sender is told.
    pub async fn cut(&self, packets: &[Packets]) -> anyhow::Result<Cut> {
        let table = format!("ebbtide{}", self.tables_made.fetch_add(1, Relaxed));
        let rule = |packets: &Packets| format!("{} counter name dropped drop\n", packets.filter());
        let rules: String = packets.iter().map(rule).collect();
        let chain = format!("chain leaving {{\ntype filter hook postrouting priority 0\n{rules}}}");
        nft(&format!("table ip {table} {{\ncounter dropped {{}}\n{chain}\n}}")).await?;
        Ok(Cut { table })
    }
}

impl Host {
    async fn new(ip: Ipv4Addr) -> anyhow::Result<Self> {
        let mut keeper = tool::command("unshare").args(["--net", "cat"]).spawn()?;
        // Once it echoes, it is in its namespace.
        keeper.stdin.as_mut().context("no input")?.write_u8(b'\n').await?;
        keeper.stdout.as_mut().context("no output")?.read_u8().await?;
        Ok(Self { ip, pid: keeper.id().context("no process id")?, _keeper: keeper })
    }

    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = tool::command("nsenter");
        command.args(["--target", &self.pid.to_string(), "--net", "--"]).arg(program);
        command
    }
}

impl Packets {
    fn filter(self) -> String {
        match self {
            Self::To(host) => format!("ip daddr {host}"),
            Self::From(host) => format!("ip saddr {host}"),
            Self::FromTo(from, to) => format!("ip saddr {from} ip daddr {to}"),
            Self::AmongExecutors => format!("ip saddr {EXECUTORS} ip daddr {EXECUTORS}"),
            Self::Percent(percent) => format!("numgen random mod 10000 < {:.0}", percent * 100.0),
        }
    }
}

impl Cut {
    /// Lets packets pass again, and returns how many were dropped.
    pub async fn heal(self) -> anyhow::Result<u64> {
        let counter = nft(&format!("list counter ip {} dropped", self.table)).await?;
        nft(&format!("delete table ip {}", self.table)).await?;
        let count = counter.split_whitespace().skip_while(|word| *word != "packets").nth(1);
        count.and_then(|count| count.parse().ok()).context("`nft` gave no count of packets")
    }
}

async fn ip(mut command: Command, script: &str) -> anyhow::Result<String> {
    tool::run(command.args(["-batch", "-"]), &format!("{script}\n")).await
}

async fn nft(script: &str) -> anyhow::Result<String> {
    tool::run(tool::command("nft").args(["--file", "-"]), &format!("{script}\n")).await
}
