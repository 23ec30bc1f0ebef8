//! The gRPC shell: turns streams and a timer into inputs of the state machine, and sends its effects.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use ebbtide_proto::health;
use ebbtide_proto::net::{self, Listener};
use ebbtide_proto::scheduler_server::{self, SchedulerServer};
use ebbtide_proto::trust::Trust;
use ebbtide_proto::{
    ExecutorId, FromExecutor, FromPlanner, Register, ToExecutor, ToPlanner, VERSION, from_executor,
    from_planner,
};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use crate::metrics::Metrics;
use crate::state::{Effect, Input, PlannerId, Scheduler, Settings, TICK};

const INBOX_MESSAGES: usize = 4096;

type Outbox<T> = mpsc::Sender<Result<T, Status>>;

enum Arrival {
    Executor(Register, Outbox<ToExecutor>),
    Planner(PlannerId, Outbox<ToPlanner>),
    Input(Input),
}

pub async fn serve(
    listener: Listener,
    http: Option<Listener>,
    settings: Settings,
    trust: Trust,
) -> std::io::Result<()> {
    let (inbox, arrivals) = mpsc::channel(INBOX_MESSAGES);
    let service = SchedulerServer::new(Service { inbox, planners: AtomicU64::new(0) })
        .max_decoding_message_size(net::MAX_MESSAGE_BYTES);
    let server = trust.serve(
        listener,
        net::CONTROL_PATIENCE.max(2 * settings.dead_after),
        service,
        std::future::pending(),
    );
    let metrics = Arc::new(Metrics::new());
    let health = health::serve(http, None, health::routes(metrics.clone()), std::future::pending());
    tokio::select! {
        ended = server => ended,
        ended = health => ended,
        () = drive(Scheduler::new(settings, Instant::now()), arrivals, &metrics) => Ok(()),
    }
}

async fn drive(mut scheduler: Scheduler, mut arrivals: mpsc::Receiver<Arrival>, metrics: &Metrics) {
    let mut executors = HashMap::<ExecutorId, Outbox<ToExecutor>>::new();
    let mut planners = HashMap::<PlannerId, Outbox<ToPlanner>>::new();
    let mut ticks = tokio::time::interval(TICK);
    loop {
        let input = tokio::select! {
            _ = ticks.tick() => Input::Tick,
            Some(arrival) = arrivals.recv() => match arrival {
                Arrival::Input(input) => input,
                Arrival::Executor(register, outbox) => {
                    executors.entry(register.holder.id).or_insert(outbox);
                    Input::Register(register)
                }
                Arrival::Planner(id, outbox) => {
                    planners.insert(id, outbox);
                    Input::PlannerJoined(id)
                }
            },
        };
        match &input {
            Input::PlannerGone(id) => drop(planners.remove(id)),
            Input::Register(Register { machine, .. })
            | Input::Executor(_, from_executor::Body::Machine(machine)) => {
                metrics.meet_pool(&machine.pool)
            }
            Input::Tick => _ = metrics.gauges.send_replace(scheduler.gauges()),
            _ => {}
        }
        let is_tick = matches!(input, Input::Tick);
        let effects = scheduler.handle(input, Instant::now());
        if is_tick {
            // However long a tick takes, heartbeats get a whole period before the next.
            ticks.reset();
        }
        for effect in effects {
            match effect {
                Effect::Executor(id, body) => {
                    send(&mut executors, id, ToExecutor { body: Some(body) })
                }
                Effect::Planner(id, body) => {
                    send(&mut planners, id, ToPlanner { body: Some(body) })
                }
                Effect::Disconnect(id) => drop(executors.remove(&id)),
                Effect::Departed(member) => metrics.count_death(&member),
                Effect::Log(event) => {
                    event.log();
                    metrics.count(&event);
                }
            }
        }
    }
}

/// A peer that is too far behind loses its stream, which then ends like any other.
fn send<Id: Eq + Hash, T>(outboxes: &mut HashMap<Id, Outbox<T>>, id: Id, message: T) {
    if let Entry::Occupied(outbox) = outboxes.entry(id)
        && outbox.get().try_send(Ok(message)).is_err()
    {
        outbox.remove();
    }
}

struct Service {
    inbox: mpsc::Sender<Arrival>,
    planners: AtomicU64,
}

impl Service {
    /// Passes on `first`, then all that a peer sends, then `last` when its stream breaks.
    fn relay<T: Send + 'static>(
        &self,
        first: Arrival,
        mut stream: Streaming<T>,
        input: impl Fn(T) -> Option<Input> + Send + 'static,
        last: Input,
    ) {
        let inbox = self.inbox.clone();
        tokio::spawn(async move {
            inbox.send(first).await.ok()?;
            while let Ok(Some(message)) = stream.message().await {
                if let Some(input) = input(message) {
                    inbox.send(Arrival::Input(input)).await.ok()?;
                }
            }
            inbox.send(Arrival::Input(last)).await.ok()
        });
    }
}

#[tonic::async_trait]
impl scheduler_server::Scheduler for Service {
    type WorkStream = ReceiverStream<Result<ToExecutor, Status>>;
    type PlanStream = ReceiverStream<Result<ToPlanner, Status>>;

    async fn work(
        &self,
        request: Request<Streaming<FromExecutor>>,
    ) -> Result<Response<Self::WorkStream>, Status> {
        let mut stream = request.into_inner();
        let Some(from_executor::Body::Register(register)) = greeting(&mut stream).await?.body
        else {
            return Err(Status::invalid_argument("an executor must register first"));
        };
        check_version("executor", &register.version)?;
        let id = register.holder.id;
        let (outbox, outgoing) = mpsc::channel(net::OUTBOX_MESSAGES);
        let input = move |message: FromExecutor| Some(Input::Executor(id, message.body?));
        self.relay(Arrival::Executor(register, outbox), stream, input, Input::ExecutorGone(id));
        Ok(Response::new(outgoing.into()))
    }

    async fn plan(
        &self,
        request: Request<Streaming<FromPlanner>>,
    ) -> Result<Response<Self::PlanStream>, Status> {
        let mut stream = request.into_inner();
        let Some(from_planner::Body::HelloVersion(version)) = greeting(&mut stream).await?.body
        else {
            return Err(Status::invalid_argument("a planner must say hello first"));
        };
        check_version("planner", &version)?;
        let id = PlannerId(self.planners.fetch_add(1, Ordering::Relaxed));
        let (outbox, outgoing) = mpsc::channel(net::OUTBOX_MESSAGES);
        let input = move |message: FromPlanner| Some(Input::Planner(id, message.body?));
        self.relay(Arrival::Planner(id, outbox), stream, input, Input::PlannerGone(id));
        Ok(Response::new(outgoing.into()))
    }
}

async fn greeting<T>(stream: &mut Streaming<T>) -> Result<T, Status> {
    let first = timeout(net::CONTROL_PATIENCE, stream.message()).await.unwrap_or(Ok(None))?;
    first.ok_or_else(|| Status::invalid_argument("the stream opened with no message"))
}

fn check_version(role: &str, version: &str) -> Result<(), Status> {
    if version == VERSION {
        return Ok(());
    }
    Err(Status::failed_precondition(format!(
        "this {role} is version {version} and the scheduler is version {VERSION}: \
         run one version throughout a cluster"
    )))
}
