//! A watch on a mock, with all the signals that it has sent.

use std::time::{Duration, Instant};

use ebbtide_executor::cloud::{self, Cloud, Machine, Signal};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt};

use super::mock::{HANG, Mock};

pub(super) const HOUR: Duration = Duration::from_secs(3600);

pub(super) struct Watching {
    pub(super) mock: Mock,
    pub(super) signals: BoxStream<'static, Signal>,
    pub(super) seen: Vec<Signal>,
    /// What has been seen and not yet picked out by `next`.
    unclaimed: Vec<Signal>,
    started: Instant,
}

impl Watching {
    /// Watches a mock that `prepare` has set up, without waiting for the first look.
    pub(super) async fn start(cloud: Cloud, prepare: impl FnOnce(&Mock)) -> Self {
        let started = Instant::now();
        let mock = Mock::start(cloud).await;
        prepare(&mock);
        let signals = cloud::watch(cloud, Some(mock.url().parse().unwrap())).unwrap();
        let mut watching = Self { mock, signals, seen: vec![], unclaimed: vec![], started };
        watching.catch_up();
        watching
    }

    /// Watches a machine in no danger, and waits for the first look.
    pub(super) async fn calm(cloud: Cloud) -> Self {
        let mut watching = Self::start(cloud, |_| ()).await;
        watching.expect(Signal::Looked).await;
        watching
    }

    fn record(&mut self, signal: Option<Signal>) {
        let signal = signal.expect("the stream is endless");
        self.seen.push(signal.clone());
        self.unclaimed.push(signal);
    }

    fn catch_up(&mut self) {
        while let Some(signal) = self.signals.next().now_or_never() {
            self.record(signal);
        }
    }

    async fn next<T>(&mut self, pick: impl Fn(&Signal) -> Option<T>) -> T {
        let give_up = tokio::time::Instant::now() + HANG;
        loop {
            if let Some(at) = self.unclaimed.iter().position(|signal| pick(signal).is_some()) {
                return pick(&self.unclaimed.remove(at)).unwrap();
            }
            match tokio::time::timeout_at(give_up, self.signals.next()).await {
                Ok(signal) => self.record(signal),
                Err(_) => panic!("the signal never came; saw {:?}", self.seen),
            }
        }
    }

    pub(super) async fn expect(&mut self, expected: Signal) {
        self.next(|signal| (*signal == expected).then_some(())).await;
    }

    pub(super) async fn machine(&mut self) -> Machine {
        self.next(|signal| match signal {
            Signal::Identified(machine) => Some(machine.clone()),
            _ => None,
        })
        .await
    }

    pub(super) async fn trouble(&mut self, part: &str) {
        self.next(|signal| is_trouble(signal, part).then_some(())).await;
    }

    pub(super) fn assert_no_trouble(&self, part: &str) {
        assert_eq!(self.seen.iter().find(|signal| is_trouble(signal, part)), None);
    }

    /// Expects a notice that had `lead` left at some time during the test, and returns its cause.
    pub(super) async fn notice(&mut self, lead: Duration) -> String {
        let (remaining, cause) = self
            .next(|signal| match signal {
                Signal::Notice { remaining, cause } => Some((*remaining, cause.clone())),
                _ => None,
            })
            .await;
        // The clouds give whole seconds.
        let least = lead.saturating_sub(self.started.elapsed() + Duration::from_secs(2));
        assert!((least..=lead).contains(&remaining), "{cause}: {remaining:?} left of {lead:?}");
        cause
    }

    /// Lets the watcher see the mock as it is now, and expects no further notice or violation.
    pub(super) async fn no_more_notices(&mut self) {
        self.mock.looked_again().await;
        self.catch_up();
        let notice = self.unclaimed.iter().find(|signal| matches!(signal, Signal::Notice { .. }));
        assert_eq!(notice, None);
        assert_eq!(self.mock.violations(), Vec::<String>::new());
    }

    pub(super) fn count(&self, signal: &Signal) -> usize {
        self.seen.iter().filter(|seen| *seen == signal).count()
    }
}

fn is_trouble(signal: &Signal, part: &str) -> bool {
    matches!(signal, Signal::Trouble(Some(trouble)) if trouble.contains(part))
}
