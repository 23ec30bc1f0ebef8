//! How long executors lived in each pool, and how they ended.
//!
//! Planners all hear of the same executors, and a restarted one hears of the last hour's deaths
//! again. So an executor stays in the ledger by its id, where noting it twice changes nothing, until
//! nobody can hear of it any more. Only then is it added to its day's sums.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub const HOUR: u64 = 3600;
const DAY: u64 = 24 * HOUR;
/// How many days the rates cover.
const DAYS: usize = 30;
/// A death is listed by the scheduler for an hour, and then by a planner that heard it for another.
/// The third hour allows for planners' clocks.
const NOTED_WITHIN: u64 = HOUR;
const SETTLED_AFTER: u64 = 3 * HOUR;

/// Times are seconds since the Unix epoch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ledger {
    executors: BTreeMap<String, Stay>,
    /// By the day's number since the epoch.
    days: BTreeMap<u64, Vec<(Pool, Sums)>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Pool {
    /// Empty if neither a flag nor a cloud named it.
    pub name: String,
    pub on_demand: bool,
}

/// One executor's time in the cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stay {
    pub pool: Pool,
    pub seconds: u64,
    pub end: Option<End>,
    /// When it was last known to live, or first known to be dead.
    pub seen: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum End {
    Drained,
    Reclaimed,
    Lost,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sums {
    pub executors: u64,
    pub seconds: u64,
    pub drained: u64,
    pub reclaimed: u64,
    pub lost: u64,
    pub last_interruption: Option<u64>,
}

#[derive(Default)]
pub struct Rates {
    pub sums: Sums,
    /// Interruptions on each day, today's last.
    pub daily: [u64; DAYS],
}

impl Ledger {
    pub fn note(&mut self, executor: String, stay: Stay, now: u64) {
        let is_news = self.executors.get(&executor).is_none_or(|known| {
            known.end.is_none() && (stay.end.is_some() || stay.seconds >= known.seconds)
        });
        if is_news && now < stay.seen + NOTED_WITHIN {
            self.executors.insert(executor, stay);
        }
    }

    /// Notes what another copy knows of recent executors.
    pub fn absorb(&mut self, other: Self, now: u64) {
        other.executors.into_iter().for_each(|(executor, stay)| self.note(executor, stay, now));
    }

    /// Call it only once the living have been noted, or they would be counted again.
    pub fn settle(&mut self, now: u64) {
        for (_, stay) in self.executors.extract_if(.., |_, it| it.seen + SETTLED_AFTER < now) {
            let day = self.days.entry(stay.seen / DAY).or_default();
            match day.iter_mut().find(|(pool, _)| *pool == stay.pool) {
                Some((_, sums)) => sums.add(stay.sums()),
                None => day.push((stay.pool.clone(), stay.sums())),
            }
        }
        self.days.retain(|day, _| day + DAYS as u64 > now / DAY);
    }

    pub fn has_interruptions(&self, now: u64) -> bool {
        self.rates(now).values().any(|rates| rates.sums.interruptions() > 0)
    }

    pub fn rates(&self, now: u64) -> BTreeMap<Pool, Rates> {
        let recent = self.executors.values().map(|it| (it.seen / DAY, &it.pool, it.sums()));
        let settled = self
            .days
            .iter()
            .flat_map(|(&day, pools)| pools.iter().map(move |(pool, sums)| (day, pool, *sums)));
        let mut pools = BTreeMap::<&Pool, Rates>::new();
        for (day, pool, sums) in recent.chain(settled) {
            let age = (now / DAY).saturating_sub(day) as usize;
            if age < DAYS {
                let rates = pools.entry(pool).or_default();
                rates.sums.add(sums);
                rates.daily[DAYS - 1 - age] += sums.interruptions();
            }
        }
        pools.into_iter().map(|(pool, rates)| (pool.clone(), rates)).collect()
    }
}

impl Stay {
    fn sums(&self) -> Sums {
        let ended = |end| u64::from(self.end == Some(end));
        Sums {
            executors: 1,
            seconds: self.seconds,
            drained: ended(End::Drained),
            reclaimed: ended(End::Reclaimed),
            lost: ended(End::Lost),
            last_interruption: self.end.map(|_| self.seen),
        }
    }
}

impl Sums {
    pub fn interruptions(&self) -> u64 {
        self.drained + self.reclaimed + self.lost
    }

    pub fn hours(&self) -> f64 {
        self.seconds as f64 / HOUR as f64
    }

    /// For each hour that an executor ran.
    pub fn interruptions_per_hour(&self) -> Option<f64> {
        (self.seconds > 0).then(|| self.interruptions() as f64 / self.hours())
    }

    fn add(&mut self, other: Self) {
        self.executors += other.executors;
        self.seconds += other.seconds;
        self.drained += other.drained;
        self.reclaimed += other.reclaimed;
        self.lost += other.lost;
        self.last_interruption = self.last_interruption.max(other.last_interruption);
    }
}
