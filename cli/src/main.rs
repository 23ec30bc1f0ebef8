//! `ebbtide`: every role and tool in one binary.

mod examples;
mod executor;
mod generate;
mod health;
mod local;
mod logs;
mod planner;
mod process;
mod scheduler;
mod security;
mod settings;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::builder::BoolishValueParser;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use clap_complete::Shell;

use logs::LogArgs;
use process::until_stopped;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const EVERY_COMMAND: &str = "Every command";

/// A distributed SQL engine for spot machines.
#[derive(Parser)]
#[command(name = "ebbtide", version, after_help = examples::EBBTIDE)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logs: LogArgs,
    /// Parse the flags and variables, print which are set, and start nothing
    #[arg(long, global = true, env = "EBBTIDE_PARSE_ONLY", help_heading = EVERY_COMMAND)]
    #[arg(value_parser = BoolishValueParser::new())]
    parse_only: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Start a whole cluster on this machine
    #[command(after_help = examples::LOCAL)]
    Local(local::Args),
    /// Keep the list of executors, the task queue, and where outputs live
    #[command(after_help = examples::SCHEDULER)]
    Scheduler(scheduler::Args),
    /// Run tasks, and drain when the machine is taken back
    #[command(after_help = examples::EXECUTOR)]
    Executor(executor::Args),
    /// Serve Flight SQL and the web page
    #[command(after_help = examples::PLANNER)]
    Planner(planner::Args),
    /// Run SQL: a shell, or a script with -c or -f
    #[command(after_help = examples::SQL)]
    Sql(ebbtide_client::shell::Args),
    /// Run a benchmark
    #[command(subcommand, after_help = examples::BENCH)]
    Bench(Bench),
    /// Interrupt a cluster under load, and check every answer
    #[command(after_help = examples::CHAOS)]
    Chaos(Box<ebbtide_benches::chaos::Args>),
    /// Write TPC-H's tables to a folder or a bucket
    #[command(after_help = examples::GENERATE)]
    Generate(generate::Args),
    /// Exit with status 0 if a role is ready, and otherwise 1
    #[command(after_help = examples::HEALTH)]
    Health(health::Args),
    /// Print a shell's completions
    #[command(after_help = examples::COMPLETIONS)]
    Completions {
        /// The shell to print them for
        shell: Shell,
    },
    /// Print the tables of docs/settings.md
    #[command(hide = true)]
    Settings,
}

#[derive(Subcommand)]
enum Bench {
    /// Run the 22 TPC-H queries, and check their answers
    #[command(after_help = examples::BENCH_TPCH)]
    Tpch(ebbtide_benches::tpch::Args),
    /// Measure how much each kind of fault slows a query
    #[command(after_help = examples::BENCH_FAULTS)]
    Faults(ebbtide_benches::faults::Args),
}

fn main() -> ExitCode {
    let mut parser = Cli::command();
    let matches = parser.get_matches_mut();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let ended = cli.logs.start().and_then(|()| {
        if cli.parse_only {
            print(settings::given(&parser, &matches))
        } else {
            run(cli.command, &cli.logs)
        }
    });
    match ended {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            cli.logs.report(&error);
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command, logs: &LogArgs) -> anyhow::Result<()> {
    // A scheduler, and an executor's stream to it, need one thread and are quickest without more.
    let mut builder = match command {
        Command::Scheduler(_) | Command::Executor(_) | Command::Health(_) => {
            tokio::runtime::Builder::new_current_thread()
        }
        _ => tokio::runtime::Builder::new_multi_thread(),
    };
    let runtime =
        builder.thread_stack_size(ebbtide_engine::session::STACK_BYTES).enable_all().build()?;
    let ended = runtime.block_on(async {
        match command {
            Command::Local(args) => local::run(args, logs).await,
            Command::Scheduler(args) => scheduler::run(args).await,
            Command::Executor(args) => executor::run(args).await,
            Command::Planner(args) => planner::run(args).await,
            Command::Sql(args) => ebbtide_client::shell::run(args).await,
            Command::Bench(Bench::Tpch(args)) => {
                until_stopped(ebbtide_benches::tpch::run(args)).await
            }
            Command::Bench(Bench::Faults(args)) => {
                until_stopped(ebbtide_benches::faults::run(args)).await
            }
            Command::Chaos(args) => ebbtide_benches::chaos::run(*args).await,
            Command::Generate(args) => generate::run(args).await,
            Command::Health(args) => health::run(args).await,
            Command::Completions { shell } => print(completions(shell)),
            Command::Settings => print(settings::tables(Cli::command())),
        }
    });
    runtime.shutdown_background();
    ended
}

fn completions(shell: Shell) -> Vec<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "ebbtide", &mut script);
    script
}

/// A reader that has seen enough, such as `head`, is no error.
fn print(text: impl AsRef<[u8]>) -> anyhow::Result<()> {
    match std::io::stdout().write_all(text.as_ref()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written?),
    }
}
