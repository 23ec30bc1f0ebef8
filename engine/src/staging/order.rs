//! Sorts and limits: each task cuts its rows down first, and a large sort is divided by range.

use std::sync::Arc;

use bytes::Bytes;
use datafusion::common::Result;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_plan::limit::GlobalLimitExec;
use itertools::Itertools;

use super::cut::Finished;
use super::fragment::Fragment;
use super::rules::{Ask, Stager};
use crate::expr::column;
use crate::rel::{Rel, Sort};
use crate::wire::{Layout, layout};

/// A sort of more than this many times the least split is divided.
const ONE_TASK_SORT: f64 = 2.0;

impl Stager {
    pub async fn sort(&self, input: &Rel, sort: &Sort, mut ask: Ask) -> Result<Fragment> {
        ask.key_filters.clear();
        let ask = ask.of(input, sort.keys.iter().map(|(col, _)| *col));
        let cols = ask.cols.clone();
        let mut fragment = self.plan(input, ask).await?.project(&cols, Vec::new())?;
        if fragment.is_one_task() {
            return sort_each_task(fragment, sort);
        }
        if sort.fetch.is_some() {
            let tops = self.gather(sort_each_task(fragment, sort)?).await?;
            return sort_each_task(tops, sort);
        }

        let mut keys = Vec::new();
        for &(col, order) in &sort.keys {
            let column = fragment.position(col)? as u32;
            keys.push(layout::Key {
                column,
                descending: order.descending,
                nulls_first: order.nulls_first,
            });
        }
        let (cols, whole) = (fragment.cols.clone(), Layout { keys, ..Layout::whole(&fragment) });
        let sampled = self.cut(fragment, Layout { sample: true, ..whole.clone() }).await?;
        let parts = self.parts_for(sampled.bytes / ONE_TASK_SORT, self.buckets_for(sampled.bytes));
        let bounds = if self.is_dry {
            vec![Bytes::new(); parts as usize - 1]
        } else {
            bounds(&sampled, parts)
        };
        fragment = self.read_outputs(sampled, cols.clone());
        fragment = if bounds.is_empty() {
            self.gather(fragment).await?
        } else {
            let buckets = bounds.len() as u32 + 1;
            self.read_buckets(
                &self.cut(fragment, Layout { buckets, bounds, ..whole }).await?,
                cols,
                buckets,
            )
        };
        Ok(Fragment { ordered: true, ..sort_each_task(fragment, sort)? })
    }

    pub async fn limit(
        &self,
        input: &Rel,
        skip: usize,
        fetch: Option<usize>,
        mut ask: Ask,
    ) -> Result<Fragment> {
        ask.key_filters.clear();
        let cols = ask.cols.clone();
        let mut fragment = self.plan(input, ask).await?.project(&cols, Vec::new())?;
        if let Some(fetch) = fetch.filter(|_| !fragment.is_one_task()) {
            fragment = limit_each_task(fragment, 0, Some(skip.saturating_add(fetch)));
        }
        Ok(limit_each_task(self.gather(fragment).await?, skip, fetch))
    }
}

fn sort_each_task(fragment: Fragment, sort: &Sort) -> Result<Fragment> {
    let keys = sort.keys.iter().map(|&(col, order)| PhysicalSortExpr::new(column(col), order));
    let sorted = fragment.sort(keys.collect(), sort.fetch)?;
    Ok(if sort.fetch.is_some() { cut_short(sorted, sort.fetch) } else { sorted })
}

fn limit_each_task(fragment: Fragment, skip: usize, fetch: Option<usize>) -> Fragment {
    let (plan, cols) =
        (GlobalLimitExec::new(fragment.plan.clone(), skip, fetch), fragment.cols.clone());
    cut_short(fragment.stack(Arc::new(plan), cols), fetch)
}

/// Which rows are kept may differ between runs, if they have no order or it has ties.
fn cut_short(mut fragment: Fragment, fetch: Option<usize>) -> Fragment {
    fragment.lineage.unrepeatable = true;
    fragment.rows = fragment
        .rows
        .min(fetch.map_or(f64::MAX, |fetch| fetch as f64 * fragment.tasks.len() as f64));
    fragment
}

/// Keys that divide a sampled stage's rows into about equal parts.
fn bounds(sampled: &Finished, parts: u32) -> Vec<Bytes> {
    let weighted = sampled.summaries.iter().flat_map(|(rows, summary)| {
        summary.samples.iter().map(|key| (key, *rows as f64 / summary.samples.len() as f64))
    });
    let (mut bounds, mut before) = (Vec::new(), 0.0);
    for (key, weight) in weighted.sorted_by_key(|(key, _)| *key) {
        if before >= sampled.rows * (bounds.len() + 1) as f64 / f64::from(parts) {
            bounds.push(key.clone());
        }
        before += weight;
    }
    bounds.truncate(parts as usize - 1);
    bounds.dedup();
    bounds
}
