//! `ebbtide chaos`: a workload under injected faults, checked against a calm run.

/// Tells the user, on standard error. A closed terminal must not stop the clean-up.
macro_rules! say {
    ($($words:tt)*) => {{
        use std::io::Write;
        let _ = writeln!(std::io::stderr(), $($words)*);
    }};
}

mod args;
mod clients;
mod clock;
mod fault;
mod leaks;
mod local;
mod observer;
mod phases;
mod real;
mod report;
mod schedule;
mod storm;
mod target;
mod workload;

use anyhow::{Context, ensure};
use chrono::Utc;

pub use args::Args;
use clock::Ending;
use fault::Kind;
use local::Local;
use real::Real;
use report::Report;
use schedule::Schedule;
use target::Target;

use ebbtide_local::network;

/// Fails if a check of the report does, after writing the report.
pub async fn run(args: Args) -> anyhow::Result<()> {
    let (schedule, started) = (Schedule::new(&args), Utc::now());
    let (workload, queries) = workload::load(&args.workload)?;
    ensure!(!args.real.dry_run || args.real.url.is_some(), "--dry-run needs --url");
    if schedule.kinds.iter().any(|kind| kind.needs_network()) && !args.local.in_namespace {
        ensure!(
            !schedule.kinds.contains(&Kind::Notice),
            "`notice` cannot be mixed with network faults, as its metadata service is on loopback: use `sigterm`"
        );
        return network::move_into_namespace("--in-namespace");
    }
    let default_folder = || {
        format!("ebbtide-chaos-{}-{}", started.format("%Y%m%d-%H%M%S"), std::process::id()).into()
    };
    let folder = std::path::absolute(args.report.report.clone().unwrap_or_else(default_folder))?;
    let make_folder = || {
        std::fs::create_dir_all(&folder)
            .with_context(|| format!("cannot write the report in {}", folder.display()))
    };

    let (target, ending) = match args.real.url.as_ref().zip(args.real.provider) {
        Some((url, provider)) => {
            let real = Real::connect(url, provider, &args.real, schedule.at_once).await?;
            if !real.agree(&schedule, &workload, &args.real)? {
                return Ok(());
            }
            make_folder()?;
            (Target::Real(Box::new(real)), Ending::on_signals()?)
        }
        None => {
            let spec = local::spec(&args, &folder).await?;
            make_folder()?;
            let ending = Ending::on_signals()?;
            (Target::Local(Box::new(Local::start(spec, &args.local).await?)), ending)
        }
    };
    let (cluster, clients) = (target.describe(), args.workload.clients.get().into());
    let setting =
        format!("{workload}, from {}, on {cluster}", counted(clients, "client", "clients"));
    say!("{setting}. Seed {}.", schedule.seed);
    let record = phases::run(&target, queries, clients, &schedule, &ending).await?;
    drop(target);

    let report = Report::new(record, setting, started, schedule.seed, &args.report);
    report.publish(&folder)?;
    let failed = report.failed_checks();
    ensure!(failed.is_empty(), "the chaos run failed these checks: {}", failed.join(", "));
    Ok(())
}

fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}
