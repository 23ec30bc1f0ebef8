//! Where a child's standard error goes, and how to learn from it why the child did not start.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, PipeReader, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::Context;
use tokio::sync::oneshot;

#[derive(Clone, Debug)]
pub enum Log {
    /// This process's standard error.
    Inherit,
    /// The end of this file.
    File(PathBuf),
}

/// The `error:` line of a child that is starting. Drop it once the child has started.
pub(crate) enum Complaint {
    HeldBack(oneshot::Receiver<String>),
    InFile { path: PathBuf, offset: u64 },
}

impl Log {
    pub(crate) fn open(self) -> anyhow::Result<(Stdio, Complaint)> {
        match self {
            Self::Inherit => {
                let (reader, writer) = io::pipe().context("cannot open a pipe")?;
                let (sender, receiver) = oneshot::channel();
                // Not a task: a busy runtime here must not stall the child's logging.
                std::thread::Builder::new()
                    .name("log-relay".into())
                    .spawn(|| relay(reader, sender))
                    .context("cannot start a thread")?;
                Ok((writer.into(), Complaint::HeldBack(receiver)))
            }
            Self::File(path) => {
                let file = append_to(&path)
                    .with_context(|| format!("cannot write the log {}", path.display()))?;
                let offset = file.metadata()?.len();
                Ok((file.into(), Complaint::InFile { path, offset }))
            }
        }
    }
}

impl Complaint {
    /// What a child that has exited gave as its reason.
    pub(crate) async fn read(self) -> Option<String> {
        match self {
            Self::HeldBack(receiver) => receiver.await.ok(),
            Self::InFile { path, offset } => {
                let log = fs::read(path).ok()?;
                let since_start = log.get(usize::try_from(offset).ok()?..)?;
                since_start.split(|&byte| byte == b'\n').find_map(error_in)
            }
        }
    }
}

fn append_to(path: &Path) -> io::Result<File> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    File::options().create(true).append(true).open(path)
}

/// Copies the child's lines, except for an error at start-up, which the launcher reports itself.
fn relay(child: PipeReader, complaint: oneshot::Sender<String>) {
    let mut lines = BufReader::new(child).split(b'\n').map_while(Result::ok);
    for mut line in lines.by_ref() {
        if !complaint.is_closed()
            && let Some(error) = error_in(&line)
        {
            let _ = complaint.send(error);
            break;
        }
        line.push(b'\n');
        let _ = io::stderr().write_all(&line);
    }
    // What follows is usage advice for a command line that the user did not type.
    lines.for_each(drop);
}

fn error_in(line: &[u8]) -> Option<String> {
    Some(String::from_utf8_lossy(line.strip_prefix(b"error: ")?).into_owned())
}
