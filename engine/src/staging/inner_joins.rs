//! Orders inner joins while they run: the smallest input first, each reduced by those before it.
//!
//! An input is scanned with the keys of its finished neighbours as filters, joined with those that
//! do not multiply its rows, and measured. The last, the largest, is never stored: it streams
//! through the rest.
//!
//! ```text
//! lineitem, orders, customer       stage 1: customer
//!   where c_custkey = o_custkey =>  stage 2: orders in keys of 1, joined with 1
//!   and o_orderkey = l_orderkey    then: lineitem in keys of 2, joined with 2
//! ```

use datafusion::common::Result;
use itertools::Itertools;

use super::early_aggregate::EarlyAggregate;
use super::fragment::Fragment;
use super::key_filter::{self, KeyFilter};
use super::rules::{Ask, Stager};
use crate::expr::{Col, Cols, Expr, columns};
use crate::rel::estimate::selectivity;
use crate::rel::{InnerJoins, Join, Rel, is_plain};

/// A join that gives no more rows than this for each row is made at once. Others wait for the end.
const HARMLESS_FAN_OUT: f64 = 1.25;

/// What is still to be joined.
struct Remaining<'a> {
    /// Each is a set of columns that must all be equal.
    classes: Vec<Cols>,
    filters: Vec<Expr>,
    waiting: Vec<&'a Rel>,
    finished: Vec<Fragment>,
}

impl Remaining<'_> {
    /// The keys that join two fragments: one pair for each class that both have.
    fn keys(&self, left: &Fragment, right: &Fragment) -> Vec<(Col, Col)> {
        self.classes
            .iter()
            .filter_map(|class| member(class, left).zip(member(class, right)))
            .collect()
    }

    /// The columns that the output and the remaining joins need, of those in `have`.
    fn needed(&self, output: &Cols, have: &[Col]) -> Cols {
        let elsewhere = |class: &&Cols| {
            self.finished.iter().any(|fragment| member(class, fragment).is_some())
                || self.waiting.iter().any(|rel| class.iter().any(|&col| rel.has(col)))
        };
        let mut needed: Cols = output.iter().copied().chain(columns(&self.filters)).collect();
        for class in self.classes.iter().filter(elsewhere) {
            let mut members = have.iter().filter(|col| class.contains(col));
            needed.extend(members.clone().find(|col| needed.contains(col)).or(members.next()));
        }
        needed
    }

    fn take_filters(&mut self, have: &[Col]) -> Vec<Expr> {
        let applies = |filter: &mut Expr| columns([&*filter]).iter().all(|col| have.contains(col));
        self.filters.extract_if(.., applies).collect()
    }
}

fn member(class: &Cols, fragment: &Fragment) -> Option<Col> {
    fragment.cols.iter().copied().find(|col| class.contains(col))
}

impl Stager {
    pub async fn inner_joins(
        &self,
        joins: &InnerJoins,
        mut ask: Ask,
        early: Option<&EarlyAggregate<'_>>,
    ) -> Result<Fragment> {
        let (classes, mut filters) = self.classes(joins);
        filters.extend(joins.filters.iter().cloned());
        let mut rest = Remaining {
            classes,
            filters,
            waiting: joins.inputs.iter().collect(),
            finished: Vec::new(),
        };
        loop {
            let options = rest.waiting.iter().map(|rel| (rel, self.filters_for(rel, &rest, &ask)));
            let sized = options
                .map(|(rel, filters)| (rel.estimate.rows * key_filter::share(&filters), filters));
            let smallest = sized.enumerate().min_by(|(_, a), (_, b)| a.0.total_cmp(&b.0));
            let (index, (_, key_filters)) = smallest.expect("the loop ends with the last input");
            let rel = rest.waiting.remove(index);
            let reads = rest.classes.iter().flatten().copied().chain(columns(&rest.filters));
            let fragment = self.plan(rel, Ask { key_filters, ..ask.of(rel, reads) }).await?;
            let filters = rest.take_filters(&fragment.cols);
            let mut fragment = fragment.filter(&filters, selectivity(&filters, &self.columns))?;
            if let Some(early) = early.filter(|_| rest.waiting.is_empty()) {
                let needed = rest.needed(&early.leaves(), &fragment.cols);
                let by =
                    fragment.cols.iter().copied().filter(|it| needed.contains(it)).collect_vec();
                if let Some(groups) =
                    self.groups(&by, &rest).filter(|&it| early.pays(&fragment, it))
                {
                    (fragment, ask.cols) = (early.apply(fragment, &by, groups)?, early.leaves());
                }
            }

            while let Some((index, fan_out)) = self.next_partner(&fragment, &rest) {
                let partner = rest.finished.remove(index);
                let have = [&fragment.cols[..], &partner.cols].concat();
                let join = Join::inner(rest.keys(&fragment, &partner), rest.take_filters(&have));
                let rows = fragment.rows * fan_out * selectivity(&join.filters, &self.columns);
                fragment = self
                    .join(fragment, partner, &join, &rest.needed(&ask.cols, &have), rows)
                    .await?;
            }
            if rest.waiting.is_empty() {
                return Ok(fragment);
            }
            let needed = rest.needed(&ask.cols, &fragment.cols);
            rest.finished.push(self.measure(fragment.project(&needed, Vec::new())?).await?);
        }
    }

    /// Closes the equalities over each other. Two equal columns of one input also need a filter.
    fn classes(&self, joins: &InnerJoins) -> (Vec<Cols>, Vec<Expr>) {
        let mut classes: Vec<Cols> = Vec::new();
        for &(left, right) in &joins.equal {
            let touching =
                classes.extract_if(.., |class| class.contains(&left) || class.contains(&right));
            let merged = touching.flatten().chain([left, right]).collect();
            classes.push(merged);
        }
        let within = joins
            .inputs
            .iter()
            .cartesian_product(&classes)
            .map(|(input, class)| input.among(class));
        let pairs = within.flat_map(|cols| cols.into_iter().tuple_windows());
        let filters = pairs.map(|(left, right)| crate::expr::equal(left, right)).collect();
        (classes, filters)
    }

    /// The filters that reach `rel` from its finished neighbours, and from above.
    fn filters_for(&self, rel: &Rel, rest: &Remaining, ask: &Ask) -> Vec<KeyFilter> {
        let mut filters =
            ask.key_filters.iter().filter(|it| rel.has(it.col)).cloned().collect_vec();
        for class in &rest.classes {
            let Some(&target) = class.iter().find(|&&col| rel.has(col)) else { continue };
            let from_above =
                ask.key_filters.iter().filter(|it| class.contains(&it.col) && !rel.has(it.col));
            let from_neighbours = rest.finished.iter().filter_map(|neighbour| {
                self.key_filter(neighbour, member(class, neighbour)?, target, rel.estimate.rows)
            });
            let all = from_above.map(|filter| filter.on(target)).chain(from_neighbours);
            filters.extend(all.min_by(|a, b| a.share.total_cmp(&b.share)));
        }
        filters
    }

    /// Which finished fragment to join next, and how many rows it gives for each of `fragment`.
    fn next_partner(&self, fragment: &Fragment, rest: &Remaining) -> Option<(usize, f64)> {
        let option = |(index, partner): (usize, &Fragment)| {
            let keys = rest.keys(fragment, partner);
            let distinct: f64 = keys.iter().map(|&(_, key)| self.distinct(partner, key)).product();
            let fan_out = partner.rows / distinct.min(partner.rows).max(1.0);
            let due = rest.waiting.is_empty() || (!keys.is_empty() && fan_out <= HARMLESS_FAN_OUT);
            // Among equals the smallest goes first, and a cross join goes last.
            due.then_some((
                index,
                fan_out,
                (keys.is_empty(), fan_out.max(HARMLESS_FAN_OUT), partner.rows),
            ))
        };
        let options = rest.finished.iter().enumerate().filter_map(option);
        let best =
            options.min_by(|a, b| a.2.partial_cmp(&b.2).unwrap_or(std::cmp::Ordering::Equal));
        best.map(|(index, fan_out, _)| (index, fan_out))
    }

    /// How many groups the columns make, if they can be grouped by. A key is taken to have no more
    /// values than a finished neighbour has.
    fn groups(&self, by: &[Col], rest: &Remaining) -> Option<f64> {
        let distinct = |col: &Col| {
            let classes = rest.classes.iter().filter(|class| class.contains(col));
            let keys = classes.cartesian_product(&rest.finished);
            let measured =
                keys.filter_map(|(class, it)| Some(self.distinct(it, member(class, it)?)));
            let info = &self.columns[*col];
            is_plain(info.field.data_type())
                .then(|| measured.fold(info.distinct, f64::min).max(1.0))
        };
        by.iter().map(distinct).product::<Option<f64>>().filter(|_| !by.is_empty())
    }

    fn distinct(&self, fragment: &Fragment, col: Col) -> f64 {
        let measured =
            || fragment.finished.as_ref()?.distinct.get(&fragment.position(col).ok()?).copied();
        measured().unwrap_or(self.columns[col].distinct.min(fragment.rows))
    }
}
