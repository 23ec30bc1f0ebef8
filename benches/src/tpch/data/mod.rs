//! TPC-H's eight tables as Parquet files, at any scale.

mod bucket;
mod folder;
mod table;
mod write;

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub use bucket::Bucket;
use folder::Folder;
use table::TABLES;

/// The least leaves ten suppliers; the most is the specification's largest.
const SCALES: std::ops::RangeInclusive<f64> = 0.001..=100_000.0;

/// Reads a scale factor from the command line.
pub fn parse_scale(text: &str) -> anyhow::Result<f64> {
    let scale = text.parse().context("expected a number, such as 0.1 or 10")?;
    check_scale(scale)?;
    Ok(scale)
}

/// Where the tables of this scale are kept for the next run: `ebbtide/tpch/sfN` in the user's cache.
pub fn default_dir(scale: f64) -> PathBuf {
    let cache = std::env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .filter(|path| path.is_absolute())
        .or_else(|| Some(std::env::home_dir()?.join(".cache")))
        .unwrap_or_else(std::env::temp_dir);
    cache.join(format!("ebbtide/tpch/sf{scale}"))
}

/// Makes `<dir>/<table>.parquet` for each table, unless they are there already. Blocks, and uses
/// every core.
pub fn generate(dir: impl AsRef<Path>, scale: f64) -> anyhow::Result<()> {
    check_scale(scale)?;
    let dir = dir.as_ref();
    fill(&Folder { dir, scale })
        .with_context(|| format!("cannot put TPC-H at scale {scale} in {}", dir.display()))
}

/// Generates the tables, unless `dir` has them from here or from another generator.
pub(crate) async fn provide(dir: PathBuf, scale: f64) -> anyhow::Result<()> {
    if is_from_elsewhere(&dir) {
        return Ok(());
    }
    tokio::task::spawn_blocking(move || generate(dir, scale)).await?
}

/// Whether `dir` holds all eight tables, as files or folders, made by some other generator.
fn is_from_elsewhere(dir: &Path) -> bool {
    let has = |table: &table::Table| {
        dir.join(table.file_name()).is_file() || dir.join(table.name).is_dir()
    };
    !folder::is_ours(dir) && TABLES.iter().all(has)
}

fn check_scale(scale: f64) -> anyhow::Result<()> {
    ensure!(
        SCALES.contains(&scale),
        "the scale must be from {} to {}",
        SCALES.start(),
        SCALES.end()
    );
    Ok(())
}

fn fill(folder: &Folder<'_>) -> anyhow::Result<()> {
    let Some(draft) = folder.begin()? else { return Ok(()) };
    let scale = folder.scale;
    let template = "Generating TPC-H at scale {prefix} [{bar:30}] {percent}% {msg}";
    let progress = ProgressBar::new(TABLES.iter().map(|table| table.rows(scale)).sum())
        .with_style(ProgressStyle::with_template(template)?.progress_chars("=> "))
        .with_prefix(scale.to_string())
        .with_finish(ProgressFinish::AndClear);
    for table in &TABLES {
        progress.set_message(table.name);
        write::write(table, scale, &draft.path().join(table.file_name()), &progress)
            .with_context(|| format!("cannot write {}", table.file_name()))?;
    }
    draft.publish()
}
