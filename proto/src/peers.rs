//! Calls to executors. There is no other way to make one, so each passes a circuit breaker.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow_flight::decode::{DecodedPayload, FlightDataDecoder};
use arrow_flight::error::FlightError;
use arrow_flight::flight_service_client::FlightServiceClient;
use arrow_flight::{Action, FlightData, Ticket};
use dashmap::DashMap;
use futures::future::ready;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use parking_lot::Mutex;
use prost::Message;
use tokio::runtime::Handle;
use tokio::time::Instant;
use tonic::{Status, Streaming};
use tower::Layer;

use crate::breaker::{Breaker, BreakerLayer, Circuit};
use crate::trust::{Signed, Trust};
use crate::{
    Attempt, ExecutorId, Fetch, FetchFailed, Holder, Piece, QueryId, Slice, StageId, Usage, net,
};

/// How long a call waits on an executor that answers no ping and that nobody has declared dead.
const PATIENCE: Duration = Duration::from_secs(4);
const NON_CRITICAL_PATIENCE: Duration = Duration::from_secs(1);
/// How long the circuit of a dead executor is remembered.
const MEMORY: Duration = Duration::from_secs(600);

pub const USAGE_ACTION: &str = "Usage";
pub const WITNESS_ACTION: &str = "Witness";
/// Follows the last batch of a fetch, so that a cut stream can never pass for a whole one.
pub const END_OF_FETCH: &[u8] = b"end";

/// A call that fails with a typed error, for the recovery ladder to act on.
pub enum Critical {}
/// A call that quietly returns nothing when it fails.
pub enum NonCritical {}

/// One connection and one circuit for each executor.
pub struct Peers {
    peers: DashMap<ExecutorId, Peer>,
    /// The verdicts that are remembered, oldest first.
    verdicts: Mutex<VecDeque<(Instant, ExecutorId)>>,
    /// Drives the connections, so that they do not wait behind query work.
    runtime: Handle,
    trust: Trust,
}

#[derive(Default)]
struct Peer {
    circuit: Arc<Circuit>,
    channel: Option<Signed>,
}

impl Peers {
    pub fn new(runtime: Handle, trust: Trust) -> Self {
        Self { peers: DashMap::new(), verdicts: Mutex::default(), runtime, trust }
    }

    pub fn call<Kind>(&self, holder: &Holder) -> Call<Kind> {
        let mut peer = self.peers.entry(holder.id).or_default();
        if peer.channel.is_none() {
            let _runtime = self.runtime.enter();
            peer.channel = self
                .trust
                .endpoint(&holder.address, PATIENCE)
                .ok()
                .map(|it| self.trust.sign(it.connect_lazy()));
        }
        let client = peer.channel.clone().map(|channel| {
            FlightServiceClient::new(BreakerLayer(peer.circuit.clone()).layer(channel))
                .max_decoding_message_size(net::MAX_MESSAGE_BYTES)
        });
        Call { holder: holder.clone(), client, kind: PhantomData }
    }

    /// Passes on the scheduler's verdict that an executor is dead.
    pub fn condemn(&self, id: ExecutorId) {
        let mut verdicts = self.verdicts.lock();
        while let Some((_, forgotten)) = verdicts.pop_front_if(|(at, _)| at.elapsed() >= MEMORY) {
            self.peers.remove(&forgotten);
        }
        verdicts.push_back((Instant::now(), id));
        let mut peer = self.peers.entry(id).or_default();
        peer.circuit.condemn();
        peer.channel = None;
    }

    /// How many executors are not called, for now, because a call failed. The dead do not count.
    pub fn open_circuits(&self) -> usize {
        self.peers.iter().filter(|peer| peer.circuit.is_open()).count()
    }

    /// Condemns and forgets the executors that a new registration or a new scheduler does not know.
    pub fn keep_only(&self, is_known: impl Fn(ExecutorId) -> bool) {
        self.peers.retain(|&id, peer| {
            let is_kept = is_known(id);
            if !is_kept {
                peer.circuit.condemn();
            }
            is_kept
        });
    }
}

pub struct Call<Kind> {
    holder: Holder,
    /// Absent if the executor's address is malformed.
    client: Option<FlightServiceClient<Breaker<Signed>>>,
    kind: PhantomData<Kind>,
}

pub struct Fetched {
    pub piece: Piece,
    pub batch: RecordBatch,
    pub wire_bytes: usize,
}

impl Call<Critical> {
    /// Streams a slice of each of `outputs`. The stream ends without an error only if it is whole.
    pub fn fetch(
        self,
        stage: StageId,
        outputs: Vec<Attempt>,
        slice: Slice,
    ) -> BoxStream<'static, Result<Fetched, FetchFailed>> {
        let Self { holder, client, .. } = self;
        let ticket =
            Ticket::new(Fetch { holder: holder.id, stage, outputs, slice }.encode_to_vec());
        let open = async move {
            let mut client = client.ok_or_else(|| Status::unavailable("a malformed address"))?;
            Ok::<_, FlightError>(batches(client.do_get(ticket).await?.into_inner()))
        };
        let explain = move |error| {
            let detail = match &error {
                FlightError::Tonic(status) => match std::error::Error::source(status) {
                    Some(source) => net::root_cause(source).to_string(),
                    None => status.message().into(),
                },
                other => other.to_string(),
            };
            FetchFailed::new(holder.clone(), detail)
        };
        stream::once(open).try_flatten().map_err(explain).boxed()
    }
}

fn batches(messages: Streaming<FlightData>) -> impl Stream<Item = Result<Fetched, FlightError>> {
    let mut is_whole = false;
    let checked = messages.map(Some).chain(stream::iter([None])).filter_map(move |message| {
        ready(match message {
            Some(Ok(message)) if message.app_metadata == END_OF_FETCH => {
                is_whole = true;
                None
            }
            _ if is_whole => None,
            Some(message) => Some(message.map_err(FlightError::from)),
            None => Some(Err(FlightError::protocol("the stream was cut short"))),
        })
    });
    FlightDataDecoder::new(checked).try_filter_map(|message| {
        let (piece, wire_bytes) =
            (Piece::decode(message.app_metadata()), message.inner.encoded_len());
        ready(match (message.payload, piece) {
            (DecodedPayload::RecordBatch(batch), Ok(piece)) => {
                Ok(Some(Fetched { piece, batch, wire_bytes }))
            }
            (DecodedPayload::RecordBatch(_), Err(error)) => {
                Err(FlightError::protocol(error.to_string()))
            }
            _ => Ok(None),
        })
    })
}

impl Call<NonCritical> {
    pub async fn usage(self) -> Option<Usage> {
        Usage::decode(self.ask(Action::new(USAGE_ACTION, "")).await?.body).ok()
    }

    /// Whether the executor sees, in its own spool, the mark that another has just made there.
    pub async fn witness(self, query: QueryId, mark: QueryId) -> Option<bool> {
        let answer = self.ask(Action::new(WITNESS_ACTION, format!("{query}/{mark}"))).await?;
        Some(answer.body.first() == Some(&1))
    }

    async fn ask(self, action: Action) -> Option<arrow_flight::Result> {
        let answer = async {
            let mut answers = self.client?.do_action(action).await.ok()?;
            answers.get_mut().message().await.ok()?
        };
        tokio::time::timeout(NON_CRITICAL_PATIENCE, answer).await.ok()?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_recent_verdicts_are_remembered() {
        let peers = Peers::new(Handle::current(), Trust::default());
        for _ in 0..1000 {
            peers.condemn(ExecutorId::fresh());
            tokio::time::advance(MEMORY / 10).await;
            assert!(peers.peers.len() <= 10);
        }
        assert_eq!((peers.peers.len(), peers.open_circuits()), (10, 0));
    }
}
