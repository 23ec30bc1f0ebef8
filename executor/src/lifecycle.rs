//! The executor's main loop: registers, listens for notices, and ends when the drain says so.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use ebbtide_proto::dialer::SchedulerDialer;
use ebbtide_proto::from_executor::Body;
use ebbtide_proto::{ExecutorId, Holder, Machine, Nothing, Notice, Register, VERSION};
use ebbtide_recovery::drain::{Drain, Exit};
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use tokio::signal::unix::{Signal as UnixSignal, SignalKind, signal};
use tokio::time::{sleep, sleep_until, timeout};

use crate::cloud::{self, Signal};
use crate::outbox::Outbox;
use crate::session::{Ended, Session};
use crate::{Error, Node, Settings};

/// How long registration waits to hear whether the machine is already doomed.
const FIRST_LOOK: Duration = Duration::from_secs(2);
const LAST_WORD: Duration = Duration::from_secs(1);

pub struct Lifecycle {
    settings: Settings,
    dialer: Option<SchedulerDialer>,
    sigterm: UnixSignal,
    sigint: UnixSignal,
    cloud: BoxStream<'static, Signal>,
    known: Known,
}

/// What the executor has learnt about itself, and tells each scheduler that it registers with.
#[derive(Default)]
struct Known {
    drain: Drain,
    machine: Machine,
    rebalance: bool,
    trouble: Option<String>,
    /// Set while it is registered.
    outbox: Option<Outbox>,
}

impl Lifecycle {
    pub fn new(settings: Settings) -> Result<Self, Error> {
        let cloud = match settings.cloud {
            Some(cloud) => cloud::watch(cloud, settings.metadata_url.clone())?,
            None => stream::iter([Signal::Looked]).boxed(),
        };
        let machine = Machine {
            on_demand: settings.on_demand.unwrap_or(false),
            pool: settings.pool.clone().unwrap_or_default(),
            instance: String::new(),
        };
        Ok(Self {
            dialer: Some(SchedulerDialer::new(&settings.scheduler, &settings.trust)?),
            sigterm: signal(SignalKind::terminate())?,
            sigint: signal(SignalKind::interrupt())?,
            cloud: cloud.chain(stream::pending()).boxed(),
            known: Known { machine, ..Known::default() },
            settings,
        })
    }

    pub async fn run(mut self, node: &Arc<Node>) -> Result<(), Error> {
        let mut dialer = self.dialer.take().expect("a lifecycle runs once");
        let mut first_look = std::pin::pin!(sleep(FIRST_LOOK));
        let (mut looked, mut open_fetches) = (false, node.open_fetches.subscribe());
        let mut dial =
            std::pin::pin!(stream::unfold(&mut dialer, |it| async { Some((it.dial().await, it)) }));
        let (mut session, mut is_late) = (None::<Session>, false);
        loop {
            match self.known.drain.exit(Instant::now(), *open_fetches.borrow_and_update()) {
                Some(Exit::Drained) => {
                    break tracing::info!("drained: nothing here is needed any more");
                }
                Some(Exit::OutOfTime) => {
                    is_late = true;
                    break tracing::warn!("the deadline came before the drain ended");
                }
                None => {}
            }
            let deadline = self.known.drain.deadline();
            node.status.is_draining.store(deadline.is_some(), Relaxed);
            let next = match &mut session {
                Some(session) => session.serve().left_future(),
                None => std::future::pending().right_future(),
            };
            tokio::select! {
                ended = next => match ended {
                    Ended::Released => self.known.drain.released(),
                    Ended::Refused(why) => return Err(Error::Refused(why)),
                    Ended::Broken(why) => {
                        if deadline.is_none() {
                            tracing::warn!("lost the scheduler, so starting afresh: {why}");
                        }
                        self.known.drain.released();
                        (session, self.known.outbox) = (None, None);
                    }
                },
                Some(client) = dial.next(), if looked && self.known.outbox.is_none() && deadline.is_none() => {
                    let opened = Session::open(node.clone(), client, self.registration(node));
                    self.known.registered(opened.outbox());
                    session = Some(opened);
                }
                _ = self.sigterm.recv() => self.known.warn(self.settings.grace, "SIGTERM".into()),
                _ = self.sigint.recv() => match deadline {
                    Some(_) => break tracing::warn!("interrupted again, so leaving at once"),
                    None => self.known.warn(self.settings.grace, "SIGINT".into()),
                },
                Some(signal) = self.cloud.next() => {
                    looked |= signal == Signal::Looked;
                    self.known.hear(signal, &self.settings);
                }
                () = &mut first_look, if !looked => looked = true,
                _ = open_fetches.changed(), if deadline.is_some() => {}
                () = sleep_until(deadline.unwrap_or_else(Instant::now).into()), if deadline.is_some() => {}
            }
        }
        // A notice with no time left must still reach the scheduler, or the death looks unwarned
        // and counts against the running tasks. The scheduler hangs up once it has heard.
        if let Some(session) = session.as_mut().filter(|_| is_late) {
            drop(timeout(LAST_WORD, session.serve()).await);
        }
        Ok(())
    }

    fn registration(&self, node: &Node) -> Register {
        Register {
            holder: Holder { id: ExecutorId::fresh(), address: node.address.clone() },
            version: VERSION.into(),
            cores: self.settings.cores as u32,
            machine: self.known.machine.clone(),
            spool: node.spool.as_ref().map(|spool| spool.url().into()),
            rebalance: self.known.rebalance,
            memory: self.settings.memory,
        }
    }
}

impl Known {
    fn registered(&mut self, outbox: Outbox) {
        self.drain.registered();
        self.outbox = Some(outbox);
        if let Some(trouble) = self.trouble.clone() {
            self.tell(Body::MetadataTrouble(trouble));
        }
    }

    fn tell(&self, body: Body) {
        if let Some(outbox) = &self.outbox {
            outbox.send(body);
        }
    }

    fn warn(&mut self, remaining: Duration, cause: String) {
        if self.drain.warn(Instant::now() + remaining) {
            tracing::info!("draining: {cause}, with {remaining:.1?} to go");
            self.tell(Body::Notice(Notice {
                remaining_millis: remaining.as_millis() as u64,
                cause,
            }));
        }
    }

    fn hear(&mut self, signal: Signal, settings: &Settings) {
        match signal {
            Signal::Notice { remaining, cause } => self.warn(remaining, cause),
            Signal::Identified(cloud::Machine { spot, pool, instance }) => {
                let on_demand = settings.on_demand.unwrap_or(spot == Some(false));
                let pool = settings.pool.clone().unwrap_or(pool);
                self.machine = Machine { on_demand, pool, instance };
                self.tell(Body::Machine(self.machine.clone()));
            }
            Signal::Rebalance => {
                self.rebalance = true;
                self.tell(Body::Rebalance(Nothing {}));
            }
            Signal::Trouble(trouble) => {
                let news =
                    trouble.clone().unwrap_or_else(|| "the metadata service works again".into());
                tracing::warn!("{news}");
                self.trouble = trouble;
                self.tell(Body::MetadataTrouble(news));
            }
            Signal::Looked => {}
        }
    }
}
