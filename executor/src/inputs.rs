//! Reads a task's inputs: this executor's own outputs without a copy, the rest over the network.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::RecordBatch;
use ebbtide_engine::task::Inputs;
use ebbtide_proto::{Attempt, Failure, FetchFailed, Fingerprint, Locations, Place, Slice, StageId};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use crate::Node;
use crate::query::Query;

type Batches = BoxStream<'static, Result<RecordBatch, FetchFailed>>;

pub struct TaskInputs {
    node: Arc<Node>,
    query: Arc<Query>,
    locations: Arc<[Locations]>,
    fetched_bytes: Arc<AtomicU64>,
}

impl TaskInputs {
    pub fn new(node: Arc<Node>, query: Arc<Query>, locations: Arc<[Locations]>) -> Self {
        Self { node, query, locations, fetched_bytes: Arc::default() }
    }

    pub fn fetched_bytes(&self) -> u64 {
        self.fetched_bytes.load(Relaxed)
    }

    fn is_here(&self, place: &Place) -> bool {
        place.executor().is_some_and(|id| Some(id) == *self.node.id.lock())
    }

    fn local(&self, place: Place, stage: StageId, outputs: Vec<Attempt>, slice: Slice) -> Batches {
        let outputs: Option<Vec<_>> =
            outputs.iter().map(|&it| self.query.output(stage.fingerprint, it)).collect();
        let Some(outputs) = outputs else {
            return stream::iter([Err(FetchFailed::new(place, "it no longer has the output"))])
                .boxed();
        };
        let batches = outputs.into_iter().flat_map(move |output| output.read(&slice));
        let batches = batches.map(move |it| {
            it.map(|(_, batch)| batch).map_err(|error| FetchFailed::new(place.clone(), error))
        });
        stream::iter(batches).boxed()
    }

    fn remote(&self, place: Place, stage: StageId, outputs: Vec<Attempt>, slice: Slice) -> Batches {
        let total = self.fetched_bytes.clone();
        let count = move |fetched: ebbtide_proto::peers::Fetched| {
            total.fetch_add(fetched.wire_bytes as u64, Relaxed);
            fetched.batch
        };
        self.node.fetcher.fetch(place, stage, outputs, slice).map_ok(count).boxed()
    }
}

impl Inputs for TaskInputs {
    fn read(
        &self,
        stage: Fingerprint,
        tasks: Range<u32>,
        slice: Slice,
    ) -> BoxStream<'static, Result<RecordBatch, Failure>> {
        let unknown = Locations::default();
        let locations =
            self.locations.iter().find(|it| it.stage.fingerprint == stage).unwrap_or(&unknown);
        let mut places = match locations.by_place(tasks) {
            Ok(places) => places,
            Err(failed) => return stream::iter([Err(failed.into())]).boxed(),
        };
        // Readers start at different holders, and ask them first, so that their answers are on the way.
        let turn = slice.part as usize % places.len().max(1);
        places.rotate_left(turn);
        places.sort_by_key(|(place, _)| self.is_here(place));
        let streams = places.into_iter().map(|(place, outputs)| match self.is_here(&place) {
            true => self.local(place, locations.stage, outputs, slice.clone()),
            false => self.remote(place, locations.stage, outputs, slice.clone()),
        });
        let mut streams: Vec<_> = streams.collect();
        match streams.len() {
            1 => streams.remove(0).err_into().boxed(),
            _ => stream::iter(streams)
                .flatten_unordered(self.node.engine.store.fetches_at_once)
                .err_into()
                .boxed(),
        }
    }
}
