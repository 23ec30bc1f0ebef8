//! Runs other programs, with their arguments as a list and never through a shell.

use std::ffi::OsStr;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, ensure};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::time::timeout;

const PATIENCE: Duration = Duration::from_secs(120);

/// A child with pipes for its input and output, which is killed when it is dropped.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
    // Ctrl-C is for the launcher, which decides how its children end.
    command.process_group(0);
    // Every flag has a variable, and those that are set were meant for the launcher.
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"EBBTIDE_") && name != "EBBTIDE_LOG" {
            command.env_remove(name);
        }
    }
    command
}

/// Gives a program a few lines of input, and returns what it prints.
pub async fn run(command: &mut Command, input: &str) -> anyhow::Result<String> {
    let program = command.as_std().get_program().display().to_string();
    let child = command.stderr(Stdio::piped()).spawn();
    let mut child = child.with_context(|| format!("cannot run `{program}`; is it on the PATH?"))?;
    if let Some(mut stdin) = child.stdin.take() {
        // A program that ends without reading says why in its own words.
        let _ = stdin.write_all(input.as_bytes()).await;
    }
    let output = timeout(PATIENCE, child.wait_with_output())
        .await
        .with_context(|| format!("`{program}` had not ended after {PATIENCE:?}"))??;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`{program}` failed: {}", complaint.trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
