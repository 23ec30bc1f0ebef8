//! Makes second copies of outputs: adopts a terminating peer's, or writes its own to the spool.

use std::collections::HashMap;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use ebbtide_engine::batch::byte_size;
use ebbtide_engine::exchange::Spool;
use ebbtide_proto::from_executor::Body;
use ebbtide_proto::peers::{Fetched, NonCritical};
use ebbtide_proto::{CopyEnded, CopyOutputs, Holder, QueryId, Slice};
use futures::stream::FuturesUnordered;
use futures::{StreamExt, TryStreamExt};

use crate::Node;
use crate::outbox::Outbox;
use crate::query::Query;

/// How long one copy may take before it counts as failed.
const COPY_TIME: Duration = Duration::from_secs(120);

type Copied = Result<(), Box<dyn Error + Send + Sync>>;

pub fn start(node: &Arc<Node>, query: Arc<Query>, order: CopyOutputs, outbox: Outbox) {
    let node = node.clone();
    node.network.clone().spawn(async move {
        let copy = async {
            match &order.from {
                Some(from) => query
                    .ended
                    .run_until_cancelled(adopt(&node, &query, from, &order))
                    .await
                    .unwrap_or(Ok(())),
                None => spool(&node, &query, &order).await,
            }
        };
        let copied =
            tokio::time::timeout(COPY_TIME, copy).await.unwrap_or_else(|late| Err(late.into()));
        let error = copied.err().map(|error| error.to_string());
        outbox.send(Body::CopyEnded(CopyEnded { serial: order.serial, error }));
    });
}

/// Keeps nothing unless it has fetched everything.
async fn adopt(node: &Node, query: &Query, from: &Holder, order: &CopyOutputs) -> Copied {
    node.gates.pass("adopt", 0, 0).await;
    let store = &node.engine.store;
    let mut fetched =
        node.fetcher.fetch(from.clone().into(), order.stage, order.outputs.clone(), Slice::WHOLE);
    let mut outputs = HashMap::new();
    while let Some(Fetched { piece, batch, .. }) = fetched.try_next().await? {
        let (output, bytes) = (
            outputs.entry(piece.task).or_insert_with(|| store.output(piece.buckets)),
            byte_size(&batch),
        );
        output.push(piece.bucket as usize, batch, bytes)?;
    }
    for &attempt in &order.outputs {
        query.adopt(
            order.stage.fingerprint,
            attempt,
            outputs.remove(&attempt.task).unwrap_or_else(|| store.output(0)),
        );
    }
    Ok(())
}

async fn spool(node: &Node, query: &Query, order: &CopyOutputs) -> Copied {
    let spool = node.spool.as_ref().ok_or("this executor has no spool")?;
    prove_shared(node, spool, order.stage.query, &order.witnesses).await?;
    let write = async {
        for &attempt in &order.outputs {
            let output =
                query.output(order.stage.fingerprint, attempt).ok_or("the output is gone")?;
            spool.write(order.stage, attempt, output).await?;
        }
        Ok(())
    };
    let written = write.await;
    // The scheduler's sweep may have come before these objects did. The query may also be running
    // on without this executor, so its other objects stay.
    if query.ended.is_cancelled() {
        spool.delete(order.stage, &order.outputs).await?;
        return Err("the query has ended here".into());
    }
    written
}

/// Has other executors look for a mark made just now in a spool on a disk. One that sees it is proof.
///
/// If none answers, there is nobody to differ from, and an output that proves unreadable is redone.
async fn prove_shared(node: &Node, spool: &Spool, query: QueryId, witnesses: &[Holder]) -> Copied {
    let mark = QueryId::fresh();
    let Some(folder) = spool.local_folder(query).filter(|_| !witnesses.is_empty()) else {
        return Ok(());
    };
    // In the query's folder, so that it is swept even if this executor is killed now.
    let marked = folder.join(mark.to_string());
    tokio::fs::create_dir_all(&marked).await?;
    let ask = |witness| node.fetcher.peers.call::<NonCritical>(witness).witness(query, mark);
    let mut answers: FuturesUnordered<_> = witnesses.iter().map(ask).collect();
    let mut is_shared = None;
    while is_shared != Some(true)
        && let Some(answer) = answers.next().await
    {
        is_shared = answer.or(is_shared);
    }
    tokio::fs::remove_dir(marked).await?;
    if is_shared == Some(false) {
        // No other executor's sweep would reach it. Only an empty folder can be removed so.
        drop(tokio::fs::remove_dir(folder).await);
        let refusal = format!("other executors do not see the same folder at {}", spool.url());
        tracing::warn!("not writing to the spool: {refusal}");
        return Err(refusal.into());
    }
    Ok(())
}

/// Whether this executor's spool has the mark that another has made in its own.
pub async fn witness(node: &Node, mark: &[u8]) -> bool {
    let marked = || {
        let (query, mark) = str::from_utf8(mark).ok()?.split_once('/')?;
        let (query, mark): (_, QueryId) = (query.parse().ok()?, mark.parse().ok()?);
        Some(node.spool.as_ref()?.local_folder(query)?.join(mark.to_string()))
    };
    match marked() {
        Some(folder) => tokio::fs::try_exists(folder).await.unwrap_or(false),
        None => false,
    }
}

pub fn sweep(node: &Node, query: QueryId) {
    let Some(spool) = node.spool.clone() else { return };
    node.network.spawn(async move {
        if let Err(error) = spool.sweep(query).await {
            tracing::warn!(%query, "cannot clear the spool, which a later executor will do: {error}");
        }
    });
}

pub fn sweep_abandoned(node: &Node) {
    let Some(spool) = node.spool.clone() else { return };
    node.network.spawn(async move {
        if let Err(error) = spool.sweep_abandoned().await {
            tracing::warn!("cannot clear old queries from the spool: {error}");
        }
    });
}
