//! The watch loop that all clouds share: when each question is asked, and what follows.
//!
//! Every question has a loop of its own, so that none can delay another.

use std::collections::BTreeSet;
use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use reqwest::StatusCode;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::detector::Question;
use super::detector::{Detector, Notice};
use super::digest::Digest;
use super::service::Failure;
use super::{Cloud, Machine, Signal};

const PERIOD: Duration = Duration::from_secs(1);
/// A look that takes longer is reported as trouble, though its answer still counts.
const SLOW: Duration = Duration::from_secs(2);
/// How long `Looked` waits for the other questions once the notice has been looked for.
const STRAGGLERS: Duration = Duration::from_millis(300);
/// A reader that falls this far behind pauses the watch.
const BACKLOG: usize = 256;

impl Question {
    const ALL: [Self; 4] = [Self::Notice, Self::PlannedStop, Self::Rebalance, Self::Identity];

    fn subject(self) -> &'static str {
        match self {
            Self::Notice => "a notice",
            Self::PlannedStop => "a planned stop",
            Self::Rebalance => "a rebalance recommendation",
            Self::Identity => "the machine's identity",
        }
    }

    /// The pause after backing off once more. The notice yields least, to stay within 2 s.
    fn back_off(self, pause: Duration) -> Duration {
        (pause * 2).min(if self == Self::Notice { PERIOD * 3 / 2 } else { PERIOD * 8 })
    }
}

enum Answer {
    Notice(Option<Notice>),
    Rebalance(bool),
    Identity(Machine),
}

/// A signal on its way to the reader. A notice keeps its deadline, as it may wait in the queue.
enum Queued {
    Notice { deadline: Instant, cause: String },
    Other(Signal),
}

pub(super) fn signals(cloud: Cloud, detector: Box<dyn Detector>) -> BoxStream<'static, Signal> {
    let start = async move {
        let (queue, mut reader) = mpsc::channel(BACKLOG);
        let watcher = Watcher {
            cloud,
            detector,
            queue,
            digest: Mutex::default(),
            looked: Default::default(),
        };
        let task = AbortOnDropHandle::new(tokio::spawn(watcher.run()));
        stream::poll_fn(move |context| {
            let _lives_with_the_stream = &task;
            reader.poll_recv(context)
        })
    };
    let signal = |queued| match queued {
        Queued::Notice { deadline, cause } => {
            Signal::Notice { remaining: deadline.saturating_duration_since(Instant::now()), cause }
        }
        Queued::Other(signal) => signal,
    };
    start.flatten_stream().map(signal).boxed()
}

struct Watcher {
    cloud: Cloud,
    detector: Box<dyn Detector>,
    queue: mpsc::Sender<Queued>,
    digest: Mutex<Digest>,
    /// The questions that have been answered, or have failed, at least once.
    looked: watch::Sender<BTreeSet<Question>>,
}

impl Watcher {
    async fn run(self) {
        tokio::join!(
            self.repeat(Question::Notice),
            self.repeat(Question::PlannedStop),
            self.repeat(Question::Rebalance),
            self.repeat(Question::Identity),
            self.long_poll(),
            self.announce_first_look(),
        );
    }

    /// Asks on time even while earlier looks are open, so that a lost request costs one period.
    /// The requests' timeouts bound how many are open.
    async fn repeat(&self, question: Question) {
        let mut looks = stream::SelectAll::new();
        let (mut started, mut newest_judged) = (0_u64, 0);
        // The identity is in no hurry, and Azure allows five requests a second in all.
        let mut pause = if question == Question::Identity { PERIOD * 2 } else { PERIOD };
        let mut last_start: Option<Instant> = None;
        loop {
            let next_start = last_start.map_or_else(Instant::now, |start| start + pause);
            let (look, outcome) = tokio::select! {
                biased;
                Some(event) = looks.next() => event,
                () = sleep_until(next_start) => {
                    started += 1;
                    last_start = Some(Instant::now());
                    looks.push(self.look(question).map(move |outcome| (started, outcome)));
                    continue;
                }
            };
            // A look's first outcome is its verdict on the service, unless a newer look gave one.
            if look > newest_judged {
                newest_judged = look;
                let failure = match &outcome {
                    Some(result) => result.as_ref().err(),
                    None => Some(&Failure::Silent),
                };
                let throttled =
                    matches!(failure, Some(Failure::Status(StatusCode::TOO_MANY_REQUESTS)));
                let back_off = throttled || question == Question::Identity;
                pause = if back_off { question.back_off(pause) } else { PERIOD };
                self.judge(question, failure).await;
            }
            let Some(result) = outcome else { continue };
            let identified = matches!(result, Ok(Answer::Identity(_)));
            if let Ok(answer) = result {
                self.pass_on(answer).await;
            }
            self.looked.send_if_modified(|looked| looked.insert(question));
            if identified {
                return self.judge(question, None).await;
            }
        }
    }

    /// Yields `None` if the look turns slow, and then its result.
    fn look(&self, question: Question) -> BoxStream<'_, Option<Result<Answer, Failure>>> {
        let result = async move {
            Some(match question {
                Question::Notice => self.detector.notice().await.map(Answer::Notice),
                Question::PlannedStop => self.detector.planned_stop().await.map(Answer::Notice),
                Question::Rebalance => self.detector.rebalance().await.map(Answer::Rebalance),
                Question::Identity => self.detector.identify().await.map(Answer::Identity),
            })
        };
        stream::unfold(Some((result.boxed(), false)), |open| async {
            let (mut result, slow) = open?;
            if slow {
                return Some((result.await, None));
            }
            Some(match timeout(SLOW, &mut result).await {
                Ok(result) => (result, None),
                Err(_) => (None, Some((result, true))),
            })
        })
        .boxed()
    }

    /// Only makes a notice come sooner. A held request looks just like a dead service, so the
    /// plain looks go on, and report any trouble.
    async fn long_poll(&self) {
        loop {
            // The pause keeps a server that answers at once from being hammered.
            let pause = sleep(PERIOD);
            if let Ok(notice) = self.detector.await_notice().await {
                self.pass_on(Answer::Notice(notice)).await;
            }
            pause.await;
        }
    }

    async fn announce_first_look(&self) {
        let mut looked = self.looked.subscribe();
        let _ = looked.wait_for(|looked| looked.contains(&Question::Notice)).await;
        let all = looked.wait_for(|looked| looked.len() == Question::ALL.len());
        let _ = timeout(STRAGGLERS, all).await;
        self.send(Some(Queued::Other(Signal::Looked))).await;
    }

    async fn pass_on(&self, answer: Answer) {
        let news = match answer {
            Answer::Notice(None) | Answer::Rebalance(false) => None,
            Answer::Notice(Some(notice)) => {
                let deadline = self.digest.lock().notice(&notice, Instant::now());
                deadline.map(|deadline| Queued::Notice { deadline, cause: notice.cause })
            }
            Answer::Rebalance(true) => self.digest.lock().rebalance().map(Queued::Other),
            Answer::Identity(machine) => Some(Queued::Other(Signal::Identified(machine))),
        };
        self.send(news).await;
    }

    async fn judge(&self, question: Question, failure: Option<&Failure>) {
        let trouble = failure.map(|failure| {
            let (cloud, subject) = (self.cloud, question.subject());
            let trouble = format!("asking the {cloud} metadata service for {subject}: {failure}");
            match (failure, self.detector.explain_silence()) {
                (Failure::Silent, Some(reason)) => format!("{trouble}; {reason}"),
                _ => trouble,
            }
        });
        let news = self.digest.lock().health(question, trouble);
        self.send(news.map(Queued::Other)).await;
    }

    async fn send(&self, news: Option<Queued>) {
        if let Some(news) = news {
            // This fails only once the stream is dropped, which also ends this task.
            let _ = self.queue.send(news).await;
        }
    }
}
