//! Brings two sides together: in one task, by sending one to the tasks of the other, or by a shuffle.

use datafusion::common::{JoinType, Result};
use futures::try_join;
use itertools::Itertools;

use super::fragment::Fragment;
use super::join_plan::{Side, stack_join};
use super::key_filter;
use super::rules::{Ask, Stager};
use super::sending::Sending;
use crate::expr::{Col, Cols};
use crate::rel::estimate::{self, Estimate};
use crate::rel::{Join, Rel};

impl Stager {
    /// Any join but a plain inner one. The side that looks smaller runs first, and filters the other.
    pub async fn other_join(
        &self,
        left: &Rel,
        right: &Rel,
        join: &Join,
        ask: Ask,
    ) -> Result<Fragment> {
        let mut left_ask = ask.of(left, join.reads());
        let mut right_ask = Ask { key_filters: Vec::new(), ..ask.of(right, join.reads()) };
        if join.kind == JoinType::Full {
            left_ask.key_filters.clear();
        }
        let filters_right = join.kind != JoinType::Full
            && join.not_in.is_none()
            && join.has_plain_keys(&self.columns);
        let filters_left = filters_right && join.kind == JoinType::LeftSemi;
        let left_rows = left.estimate.rows * key_filter::share(&left_ask.key_filters);
        let side = async |rel, ask: Ask| {
            let cols = ask.cols.clone();
            self.plan(rel, ask).await?.project(&cols, Vec::new())
        };
        let (left_side, right_side) =
            if filters_right && !join.on.is_empty() && left_rows < right.estimate.rows {
                let first = self.measure(side(left, left_ask).await?).await?;
                let filter =
                    |&(key, target)| self.key_filter(&first, key, target, right.estimate.rows);
                right_ask.key_filters.extend(join.on.iter().filter_map(filter));
                (first, side(right, right_ask).await?)
            } else if filters_left {
                let first = self.measure(side(right, right_ask).await?).await?;
                let filter = |&(target, key)| self.key_filter(&first, key, target, left_rows);
                left_ask.key_filters.extend(join.on.iter().filter_map(filter));
                (side(left, left_ask).await?, first)
            } else {
                try_join!(side(left, left_ask), side(right, right_ask))?
            };
        let rows =
            estimate::join(Estimate::whole(left_side.rows), Estimate::whole(right_side.rows), join)
                .rows;
        self.join(left_side, right_side, join, &ask.cols, rows).await
    }

    /// Joins two fragments, and keeps the columns in `output`.
    pub async fn join(
        &self,
        mut left: Fragment,
        mut right: Fragment,
        join: &Join,
        output: &Cols,
        rows: f64,
    ) -> Result<Fragment> {
        let bytes = |fragment: &Fragment| fragment.bytes(&self.columns);
        let smaller = |left: &Fragment, right: &Fragment| {
            if bytes(left) < bytes(right) { Side::Left } else { Side::Right }
        };
        let stack = |left, right, build, shared: bool| {
            let joined =
                stack_join(left, right, join, build, shared.then(|| self.next_id()), output)?;
            Ok(Fragment { rows, ..joined })
        };
        if self.is_small || (join.on.is_empty() && join.kind == JoinType::Full) {
            let (mut left, right) = try_join!(self.gather(left), self.gather(right))?;
            left.lineage.undivided =
                (!self.is_small).then(|| "a full join without equal keys".into());
            let build = smaller(&left, &right);
            return stack(left, right, build, false);
        }
        while let Some(Sending { side, zoned }) = self.choose_sending(&left, &right, join) {
            let (sent, other) = if side == Side::Left { (&left, &right) } else { (&right, &left) };
            match (sent.finished.clone(), zoned, side) {
                // An estimate is checked by running that side. Each side runs once, so this ends.
                (None, _, Side::Left) => left = self.measure(left).await?,
                (None, _, Side::Right) => right = self.measure(right).await?,
                (_, None, Side::Left) => {
                    return stack(self.broadcast(left).await?, right, side, true);
                }
                (_, None, Side::Right) => {
                    return stack(left, self.broadcast(right).await?, side, true);
                }
                (Some(finished), Some((position, matching)), _) => {
                    let read = self.read_zones(&finished, sent.cols.clone(), position, matching);
                    let (together, build) = (other.together.clone(), smaller(&left, &right));
                    let (left, right) =
                        if side == Side::Left { (read, right) } else { (left, read) };
                    return Ok(Fragment { together, ..stack(left, right, build, false)? });
                }
            }
        }

        let buckets = self.buckets_for(bytes(&left) + bytes(&right));
        let (left_keys, right_keys): (Vec<_>, Vec<_>) = join.on.iter().copied().unzip();
        let scatter = async |side: Fragment, keys: &[Col]| {
            let (cols, positions) = (
                side.cols.clone(),
                keys.iter().map(|&key| side.position(key)).try_collect::<_, Vec<_>, _>()?,
            );
            self.scatter(side, &positions, buckets, cols.len())
                .await
                .map(|finished| (finished, cols))
        };
        let ((left, left_cols), (right, right_cols)) =
            try_join!(scatter(left, &left_keys), scatter(right, &right_keys))?;
        let parts = self.parts_for(left.bytes + right.bytes, buckets);
        let build = if left.bytes < right.bytes { Side::Left } else { Side::Right };
        let (left_shares, right_shares) = self.share_out(&left, &right, parts, join.kind);
        let is_split = left_shares.len() > parts as usize;
        let left = self.read(&left, left_cols, left_shares, false);
        let joined = stack(left, self.read(&right, right_cols, right_shares, false), build, false)?;
        // Rows that an outer join pads with nulls stay wherever their other side's keys put them.
        let together = match join.kind {
            _ if is_split => vec![],
            JoinType::Full => vec![],
            JoinType::Inner => vec![left_keys, right_keys],
            _ => vec![left_keys],
        };
        Ok(Fragment { together: together.into_iter().map(Cols::from_iter).collect(), ..joined })
    }
}
