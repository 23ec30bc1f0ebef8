//! Runs statements as they are read, and stops at the first error.

use std::io::BufRead;

use anyhow::Context;

use super::execute::Session;
use super::input::{self, HELP, Request};
use super::statements::{Splitter, Statement};
use super::terminal;

const BYTE_ORDER_MARK: char = '\u{feff}';

pub(super) async fn run(
    session: &Session,
    name: &str,
    mut reader: impl BufRead,
) -> anyhow::Result<()> {
    let mut splitter = Splitter::default();
    let mut line = String::new();
    while reader.read_line(&mut line).with_context(|| format!("cannot read {name}"))? > 0 {
        // Files that were concatenated have a mark in the middle too.
        let text =
            if splitter.is_midway() { &line } else { line.trim_start_matches(BYTE_ORDER_MARK) };
        match input::interpret(&mut splitter, text)? {
            Request::Run(statements) => {
                for statement in statements {
                    execute(session, name, statement).await?;
                }
            }
            Request::Help => unless_closed(terminal::print(HELP))?,
            Request::Quit => return Ok(()),
        }
        line.clear();
    }
    match splitter.finish() {
        Some(statement) => execute(session, name, statement).await,
        None => Ok(()),
    }
}

async fn execute(session: &Session, name: &str, statement: Statement) -> anyhow::Result<()> {
    let outcome = unless_closed(session.execute(&statement.sql).await);
    // The planner counts lines from the start of the statement.
    match statement.line {
        1 => outcome,
        line => outcome.with_context(|| format!("in the statement at line {line} of {name}")),
    }
}

/// A reader that has had enough ends one statement's output. The next may be a write, and must run.
fn unless_closed(outcome: anyhow::Result<()>) -> anyhow::Result<()> {
    outcome.or_else(|error| if terminal::is_closed(&error) { Ok(()) } else { Err(error) })
}
