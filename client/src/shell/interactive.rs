//! The prompt: line editing, history, and Ctrl-C that cancels a query.

use std::path::PathBuf;

use anyhow::Context;
use rustyline::error::ReadlineError;
use rustyline::{Behavior, Config, DefaultEditor};

use super::execute::Session;
use super::input::{self, HELP, Request};
use super::statements::{Splitter, Statement};
use super::terminal::{self, note};

const HISTORY_ENTRIES: usize = 10_000;

pub(super) async fn run(session: &Session) -> anyhow::Result<()> {
    let mut prompt = Prompt::new().context("cannot use the terminal")?;
    let mut splitter = Splitter::default();
    note(format_args!("Connected to {}. Type \\? for help.", session.client.url));
    loop {
        let line = match prompt.read(splitter.is_midway()) {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => {
                splitter = Splitter::default();
                prompt.remember();
                continue;
            }
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(error).context("cannot read from the terminal"),
        };
        let request = input::interpret(&mut splitter, &line);
        if !splitter.is_midway() {
            prompt.remember();
        }
        let outcome = match request {
            Ok(Request::Run(statements)) => execute(session, statements).await,
            Ok(Request::Help) => terminal::print(HELP),
            Ok(Request::Quit) => return Ok(()),
            Err(error) => Err(error),
        };
        match outcome {
            Ok(()) => {}
            Err(error) if terminal::is_closed(&error) => return Err(error),
            Err(error) => note(format_args!("error: {error:#}")),
        }
    }
}

async fn execute(session: &Session, statements: Vec<Statement>) -> anyhow::Result<()> {
    for statement in statements {
        tokio::select! {
            biased;
            interrupt = tokio::signal::ctrl_c() => {
                note("\nCancelled.");
                return interrupt.context("cannot watch for Ctrl-C");
            }
            outcome = session.execute(&statement.sql) => outcome?,
        }
    }
    Ok(())
}

/// A line editor that keeps the lines of one statement as one entry of its history.
struct Prompt {
    editor: DefaultEditor,
    history_file: Option<PathBuf>,
    entry: String,
}

impl Prompt {
    fn new() -> rustyline::Result<Self> {
        // `PreferTerm` keeps the prompt out of a redirected standard output.
        let config =
            Config::builder().max_history_size(HISTORY_ENTRIES)?.behavior(Behavior::PreferTerm);
        let mut editor = DefaultEditor::with_config(config.build())?;
        let history_file = std::env::home_dir().map(|home| home.join(".ebbtide_history"));
        if let Some(file) = &history_file {
            // There is none on the first run.
            let _ = editor.load_history(file);
        }
        Ok(Self { editor, history_file, entry: String::new() })
    }

    fn read(&mut self, is_midway: bool) -> rustyline::Result<String> {
        let line = self.editor.readline(if is_midway { "      -> " } else { "ebbtide> " })? + "\n";
        self.entry.push_str(&line);
        Ok(line)
    }

    fn remember(&mut self) {
        let entry = std::mem::take(&mut self.entry);
        if let Ok(true) = self.editor.add_history_entry(entry.trim())
            && let Some(file) = &self.history_file
            && let Err(error) = self.editor.append_history(file)
        {
            note(format_args!("History will not be saved to {}: {error}", file.display()));
            self.history_file = None;
        }
    }
}
