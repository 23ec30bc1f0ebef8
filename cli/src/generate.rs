//! `ebbtide generate`: TPC-H's tables, in a folder or a bucket.

use anyhow::Context;
use ebbtide_benches::tpch::data::{self, Bucket};
use ebbtide_engine::table::{Files, Place};
use tokio::task::block_in_place;

#[derive(clap::Args)]
pub struct Args {
    /// The scale factor, from 0.001 to 100000; 1 is six million line items
    #[arg(long, env = "EBBTIDE_TPCH", default_value = "1", value_parser = data::parse_scale, value_name = "SCALE")]
    tpch: f64,
    /// Where the tables go, unless they are there already. For a bucket they pass through the temporary folder
    #[arg(long, env = "EBBTIDE_DATA", value_name = "DIR_OR_URL")]
    data: String,
}

pub async fn run(Args { tpch: scale, data: place }: Args) -> anyhow::Result<()> {
    if !place.contains("://") {
        return block_in_place(|| data::generate(&place, scale));
    }
    let place = Place::find(&place)?;
    let bucket =
        Bucket { store: Files::default().store(&place.store)?, folder: place.path.clone() };
    bucket.fill(scale).await.with_context(|| format!("cannot put TPC-H in {place}"))
}
