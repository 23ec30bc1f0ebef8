//! What has happened since the planner started, which the history forgets in time.

use ebbtide_proto::health::{Counters, Scrape};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};

use super::record::{Record, State};

pub struct Counts {
    ended: Counters<1>,
    retries: Counters<1>,
    seconds: Histogram,
}

impl Default for Counts {
    /// Each series starts at zero, so that a rate sees its first rise.
    fn default() -> Self {
        let seconds = Histogram::new(exponential_buckets(1.0 / 64.0, 4.0, 10));
        let counts = Self { ended: Counters::default(), retries: Counters::default(), seconds };
        for state in [State::Finished, State::Failed, State::Cancelled] {
            counts.count_ended(state, 0);
        }
        counts.count_retries(0);
        counts
    }
}

impl Counts {
    pub fn observe_end(&self, record: &Record) {
        self.count_ended(record.state, 1);
        if record.state == State::Finished {
            self.seconds.observe(record.elapsed().as_secs_f64());
        }
    }

    pub fn count_retries(&self, count: u64) {
        self.retries.get_or_create(&[("level", "query".into())]).inc_by(count);
    }

    pub fn measure(&self, scrape: &mut Scrape) {
        scrape.add("ended_queries", "Queries that have ended", &self.ended);
        scrape.add("query_seconds", "How long finished queries took", &self.seconds);
        scrape.retries(&self.retries);
    }

    fn count_ended(&self, state: State, count: u64) {
        self.ended.get_or_create(&[("state", state.name().into())]).inc_by(count);
    }
}
