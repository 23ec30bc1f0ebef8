//! The questions that every cloud is asked, and the words of its answers.

use std::time::Duration;

use async_trait::async_trait;
use chrono::{DateTime, Utc};

use super::Machine;
use super::service::Failure;

/// Most important first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Question {
    Notice,
    PlannedStop,
    Rebalance,
    Identity,
}

/// Each method asks once. The watcher repeats them, and calls to one method may overlap.
#[async_trait]
pub(super) trait Detector: Send + Sync {
    async fn identify(&self) -> Result<Machine, Failure>;

    /// Whether the machine is being reclaimed.
    async fn notice(&self) -> Result<Option<Notice>, Failure>;

    /// Like `notice`, but held open by the service until the answer changes.
    async fn await_notice(&self) -> Result<Option<Notice>, Failure> {
        Ok(None)
    }

    /// Whether the machine is going for a reason that is announced somewhere else.
    async fn planned_stop(&self) -> Result<Option<Notice>, Failure> {
        Ok(None)
    }

    async fn rebalance(&self) -> Result<bool, Failure> {
        Ok(false)
    }

    /// The likely reason, if one is known, why the service is not answering right now.
    fn explain_silence(&self) -> Option<&'static str> {
        None
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Notice {
    pub(super) due: Due,
    pub(super) cause: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Due {
    At(DateTime<Utc>),
    /// The cloud named no time, so this much is assumed from when the notice is first seen.
    In(Duration),
}

impl Due {
    /// A time that cannot be read must not hide the notice, so it falls back on `usual_lead`.
    pub(super) fn parse(time: Option<&str>, usual_lead: Duration) -> Self {
        let time = time.unwrap_or_default();
        DateTime::parse_from_rfc3339(time)
            .or_else(|_| DateTime::parse_from_rfc2822(time))
            .map_or(Self::In(usual_lead), |time| Self::At(time.to_utc()))
    }

    pub(super) fn remaining(self) -> Duration {
        match self {
            Self::At(time) => (time - Utc::now()).to_std().unwrap_or_default(),
            Self::In(lead) => lead,
        }
    }
}

/// Joins the parts that are known with slashes.
pub(super) fn slashed(parts: [Option<&str>; 2]) -> String {
    parts.into_iter().flatten().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/")
}
