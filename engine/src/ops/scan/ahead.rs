//! Takes a task's row groups in order, and downloads those to come while one is decoded.

use std::collections::VecDeque;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::execution::memory_pool::{MemoryLimit, MemoryReservation};
use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::file::metadata::RowGroupMetaData;

use super::chunks::Chunks;
use super::constants::Constants;
use super::group::GroupReader;
use super::{Recipe, Test};
use crate::numbers::is_integer;
use crate::ops::stream::Batches;
use crate::scope::Scope;
use crate::table::bounds::Bounds;
use crate::table::{File, FileVersion, Format, leaves};
use crate::wire::Split;

/// The most that a task downloads ahead, and of how many files it asks for the footer at once.
const BYTES_AHEAD: usize = 128 << 20;
const GROUPS_AHEAD: usize = 128;
const FOOTERS_AHEAD: usize = 32;

pub struct Group {
    pub file: Arc<File>,
    pub footer: ArrowReaderMetadata,
    pub index: usize,
    pub constants: Constants,
    pub chunks: Chunks,
}

struct Ahead {
    scope: Arc<Scope>,
    groups: BoxStream<'static, Result<Group>>,
    /// The next of those, for which there was no room.
    waiting: Option<Group>,
    started: VecDeque<(Group, BoxFuture<'static, Result<()>>)>,
    /// For the started groups, and the one that is being decoded.
    reserved: MemoryReservation,
}

pub fn scan(splits: Vec<Split>, recipe: Arc<Recipe>, scope: Arc<Scope>) -> Batches {
    let files_at_once = if splits.iter().all(Split::is_local) { 1 } else { FOOTERS_AHEAD };
    let files = stream::iter(splits).map({
        let (recipe, scope) = (recipe.clone(), scope.clone());
        move |split| groups(split, recipe.clone(), scope.clone())
    });
    let groups = files.buffered(files_at_once).map_ok(|it| stream::iter(it).map(Ok)).try_flatten();
    let (groups, reserved) = (groups.fuse().boxed(), scope.reservation("a download"));
    let ahead = Ahead { scope, groups, waiting: None, started: VecDeque::new(), reserved };
    let readers = stream::try_unfold(ahead, Ahead::next)
        .map(move |group| GroupReader::new(group?, recipe.clone()).map(stream::iter));
    readers.try_flatten().boxed()
}

impl Ahead {
    async fn next(mut self) -> Result<Option<(Group, Self)>> {
        self.reserved.resize(self.started.iter().map(|it| it.0.chunks.download_bytes()).sum());
        // Nothing is gained by being ahead of a local file.
        while self.started.len() < GROUPS_AHEAD
            && !self.started.iter().any(|it| it.0.file.is_local())
        {
            let group = match self.waiting.take() {
                Some(group) => Some(group),
                None if self.started.is_empty() => self.groups.try_next().await?,
                None => self.groups.try_next().now_or_never().transpose()?.flatten(),
            };
            let Some(group) = group else { break };
            let bytes = group.chunks.download_bytes();
            if !self.started.is_empty() && !self.has_room(bytes) {
                self.waiting = Some(group);
                break;
            }
            self.reserved.grow(bytes);
            let download = group.chunks.download();
            self.started.push_back((group, download));
        }
        let Some((group, download)) = self.started.pop_front() else { return Ok(None) };
        download.await?;
        Ok(Some((group, self)))
    }

    /// A download cannot spill, so it leaves a quarter of the pool to the operators.
    fn has_room(&self, bytes: usize) -> bool {
        let pool = &self.scope.store.runtime().memory_pool;
        let is_tight = matches!(pool.memory_limit(), MemoryLimit::Finite(limit) if pool.reserved() + bytes > limit / 4 * 3);
        !is_tight && self.reserved.size() + bytes <= BYTES_AHEAD
    }
}

/// The split's row groups, but for those that key filters rule out.
async fn groups(split: Split, recipe: Arc<Recipe>, scope: Arc<Scope>) -> Result<Vec<Group>> {
    let Some(constants) = Constants::of(&split, &recipe)? else { return Ok(Vec::new()) };
    let file = scope.files.open_to_scan(FileVersion::of(&split)).await?;
    let footer = scope.files.footer(&file).await?;
    let wanted: Vec<_> = recipe.source.fields().iter().flat_map(|it| leaves(&footer, it)).collect();
    let mut groups = Vec::new();
    for index in split.groups.iter().map(|group| group.index as usize) {
        let missing = || file.version.corrupt(Format::Parquet, "a row group is missing");
        let group = footer.metadata().row_groups().get(index).ok_or_else(missing)?;
        if !recipe.tests.iter().any(|test| rules_out(test, &recipe, &footer, group)) {
            let chunks =
                Chunks::new(file.clone(), wanted.iter().map(|&it| group.column(it)).collect())?;
            let (file, footer, constants) = (file.clone(), footer.clone(), constants.clone());
            groups.push(Group { file, footer, index, constants, chunks });
        }
    }
    Ok(groups)
}

fn rules_out(
    test: &Test,
    recipe: &Recipe,
    footer: &ArrowReaderMetadata,
    group: &RowGroupMetaData,
) -> bool {
    let Test::Keys(column, keys) = test else { return false };
    let field = recipe.source.field(*column);
    let zone = || Bounds::read(footer, &[group], field)?.known_zones()?.pop()?;
    is_integer(field.data_type()) && zone().is_some_and(|zone| !keys.may_overlap(zone))
}
