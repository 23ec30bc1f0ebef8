//! The cluster under test: one that the run has started, or a real one.

use ebbtide_client::Client;

use super::local::Local;
use super::real::Real;
use super::schedule::Blow;
use super::storm::Storm;

pub(super) enum Target {
    Local(Box<Local>),
    Real(Box<Real>),
}

impl Target {
    pub fn describe(&self) -> String {
        match self {
            Self::Local(local) => local.describe(),
            Self::Real(real) => real.describe(),
        }
    }

    pub async fn connect(&self) -> anyhow::Result<Client> {
        match self {
            Self::Local(local) => local.connect().await,
            Self::Real(real) => real.connect_again().await,
        }
    }

    /// Injects a fault, sees it through, and cleans up after it.
    pub async fn strike(&self, blow: Blow, storm: &Storm<'_>) -> anyhow::Result<()> {
        match self {
            Self::Local(local) => local.strike(blow, storm).await,
            Self::Real(real) => real.strike(blow, storm).await,
        }
    }

    pub fn local(&self) -> Option<&Local> {
        match self {
            Self::Local(local) => Some(local),
            Self::Real(_) => None,
        }
    }
}
