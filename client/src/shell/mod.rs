//! `ebbtide sql`: an interactive shell, and a runner of scripts.

mod cells;
mod execute;
mod input;
mod interactive;
mod output;
mod progress;
mod script;
mod statements;
mod table;
mod terminal;

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal};
use std::path::PathBuf;

use anyhow::Context;

use crate::{Client, Credentials, DEFAULT_URL};
use execute::Session;
use output::Format;

#[derive(Clone, Debug, clap::Args)]
pub struct Args {
    /// The planner's address; grpc+tls:// for TLS
    #[arg(long, env = "EBBTIDE_URL", value_name = "grpc://HOST:PORT", default_value = DEFAULT_URL)]
    url: String,
    /// Run these statements and exit
    #[arg(short, long, env = "EBBTIDE_COMMAND", value_name = "SQL")]
    #[arg(conflicts_with = "file", allow_hyphen_values = true)]
    command: Option<String>,
    /// Run the statements in this file and exit
    #[arg(short, long, env = "EBBTIDE_FILE")]
    file: Option<PathBuf>,
    /// How to print results
    #[arg(long, env = "EBBTIDE_FORMAT", value_enum, default_value_t = Format::Table)]
    format: Format,
    #[command(flatten)]
    credentials: Credentials,
}

impl Args {
    /// Runs `sql` against `url`, and prints tables.
    pub fn command(url: String, sql: String) -> Self {
        let credentials = Credentials::default();
        Self { url, command: Some(sql), file: None, format: Format::Table, credentials }
    }

    pub fn with_credentials(self, credentials: Credentials) -> Self {
        Self { credentials, ..self }
    }
}

/// Runs the shell or a script. It blocks its thread on standard input and output, so await it
/// from `main` on a multi-threaded runtime, whose workers keep the connection alive meanwhile.
pub async fn run(args: Args) -> anyhow::Result<()> {
    let script: Option<(String, Box<dyn BufRead + Send>)> = match (args.command, args.file) {
        (Some(sql), _) => Some(("the command".into(), Box::new(io::Cursor::new(sql)))),
        (None, Some(path)) => {
            let name = path.display().to_string();
            let file = File::open(&path).with_context(|| format!("cannot read {name}"))?;
            Some((name, Box::new(BufReader::new(file))))
        }
        (None, None) if io::stdin().is_terminal() => None,
        (None, None) => Some(("standard input".into(), Box::new(BufReader::new(io::stdin())))),
    };
    let client = Client::login(&args.url, &args.credentials).await?;
    let session = Session { client, format: args.format };
    let outcome = match script {
        Some((name, reader)) => script::run(&session, &name, reader).await,
        None => interactive::run(&session).await,
    };
    match outcome {
        Err(error) if terminal::is_closed(&error) => Ok(()),
        outcome => outcome,
    }
}
