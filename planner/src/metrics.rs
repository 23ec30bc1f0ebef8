//! A planner's readiness and metrics.

use ebbtide_proto::health::{Scrape, Vitals};

use crate::Cluster;
use crate::history::State;

impl Vitals for Cluster {
    fn readiness(&self) -> Result<(), &'static str> {
        match (self.departure.has_begun(), self.link.is_up()) {
            (true, _) => Err("draining"),
            (_, false) => Err("not connected to a scheduler"),
            _ => Ok(()),
        }
    }

    fn measure(&self, scrape: &mut Scrape) {
        let open = [State::Queued, State::Running].map(|it| (it.name(), self.history.count(it)));
        scrape.gauges("queries", "Queries that have not ended", "state", open);
        self.history.counts.measure(scrape);
        let (memory, disk) = (self.store.reserved_bytes(), self.store.spilled_bytes());
        scrape.gauge("result_memory_bytes", "Unread results in memory", memory);
        scrape.gauge("result_disk_bytes", "Unread results on disk", disk);
        scrape.circuits(&self.fetcher.peers);
    }
}
