//! Divides a table's row groups among tasks, and orders the tests that its rows must pass.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::Result;
use datafusion::physical_expr::conjunction;
use datafusion::physical_plan::empty::EmptyExec;
use ebbtide_proto::Zone;
use itertools::Itertools;

use super::fragment::{Fragment, Task};
use super::key_filter::{self, KeyFilter};
use super::rules::{Ask, Stager};
use crate::expr::{Col, Cols, Expr, bind, columns};
use crate::ops::{Node, Predicate};
use crate::rel::estimate::selectivity;
use crate::rel::{Scan, cannot_fail};
use crate::wire::node::Op;
use crate::wire::scan::{Step, step};
use crate::wire::{self, share};

/// What a row costs besides its stored bytes, which for a well-packed column are next to none.
const ROW_BYTES: f64 = 2.0;

enum Test {
    Predicate(Vec<Expr>),
    Keys(KeyFilter),
}

pub fn group_sizes(scan: &Scan) -> impl Iterator<Item = f64> {
    let per_row = ROW_BYTES * scan.cols.len() as f64 + 0.1;
    let groups = scan.table.splits.iter().flat_map(|split| &split.groups);
    groups.map(move |group| group.bytes as f64 + per_row * group.rows as f64)
}

impl Stager {
    pub fn scan(&self, scan: &Scan, rows: f64, ask: Ask) -> Result<Fragment> {
        let output = scan.cols.iter().copied().filter(|col| ask.cols.contains(col)).collect_vec();
        let tested =
            columns(&scan.filters).into_iter().chain(ask.key_filters.iter().map(|it| it.col));
        let read = output.iter().copied().chain(tested).unique().collect_vec();
        let schema = |cols: &[Col]| self.columns.schema(cols);
        let (leaf, source) = (self.next_id(), schema(&read));
        let sizes = group_sizes(scan).collect_vec();
        let is_local = scan.table.splits.iter().all(wire::Split::is_local);

        let rows = rows * key_filter::share(&ask.key_filters);
        let mut fragment = Fragment::new(
            Arc::new(EmptyExec::new(schema(&output))),
            output.clone(),
            tasks(scan, leaf, if is_local { self.pack(&sizes) } else { self.pack_evenly(&sizes) }),
            rows,
        );
        let (mut steps, mut predicates) = (Vec::new(), Vec::new());
        for test in self.ordered_tests(scan, ask.key_filters) {
            let kind = match test {
                Test::Keys(filter) => {
                    let column = read.iter().take_while(|&&col| col != filter.col).count();
                    step::Kind::KeyFilter(self.attach(&mut fragment, filter, column))
                }
                Test::Predicate(filters) => {
                    predicates.push(Predicate::new(&conjunction(filters), &read, &source)?);
                    step::Kind::Predicate(predicates.len() as u32 - 1)
                }
            };
            steps.push(Step { kind: Some(kind) });
        }
        let op = Op::Scan(wire::Scan { leaf, table: scan.table.name.clone(), steps });
        fragment.plan =
            Node::new(op, schema(&output), Vec::new()).testing(source, predicates).into();
        fragment.work = Some(sizes.iter().sum());
        fragment.lineage.origins.extend(scan.cols.iter().map(|col| col.0 as u128));
        let disjoint =
            scan.cols.iter().zip(&scan.table.columns).filter(|(_, column)| column.disjoint);
        fragment.together = disjoint.map(|(&col, _)| Cols::from([col])).collect();
        Ok(fragment)
    }

    /// Tests that drop most for the least decoding go first. One that can fail keeps its place
    /// after all the others, which may be there to guard it.
    fn ordered_tests(&self, scan: &Scan, key_filters: Vec<KeyFilter>) -> Vec<Test> {
        let schema = self.columns.schema(&scan.cols);
        let is_safe = |filter: &Expr| {
            bind(filter, &scan.cols, &schema).is_ok_and(|filter| cannot_fail(&filter, &schema))
        };
        let (safe, risky): (Vec<_>, Vec<_>) = scan.filters.iter().cloned().partition(is_safe);
        let mut by_columns = BTreeMap::<Cols, Vec<Expr>>::new();
        for filter in safe {
            by_columns.entry(columns([&filter])).or_default().push(filter);
        }
        let rank = |cols: &Cols, share: f64| {
            let stored =
                scan.cols.iter().zip(&scan.table.columns).filter(|(col, _)| cols.contains(col));
            stored.map(|(_, column)| ROW_BYTES + column.width).sum::<f64>()
                / (1.0 - share).max(0.01)
        };
        let predicates = by_columns.into_iter().map(|(cols, filters)| {
            (rank(&cols, selectivity(&filters, &self.columns)), Test::Predicate(filters))
        });
        let keys = key_filters
            .into_iter()
            .map(|it| (rank(&Cols::from([it.col]), it.share), Test::Keys(it)));
        let ranked =
            predicates.chain(keys).sorted_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, test)| test);
        ranked.chain(risky.into_iter().map(|filter| Test::Predicate(vec![filter]))).collect()
    }
}

fn tasks(scan: &Scan, leaf: u32, counts: Vec<usize>) -> Vec<Task> {
    let files = scan.table.splits.iter().enumerate();
    let mut groups =
        files.flat_map(|(file, split)| split.groups.iter().map(move |group| (file, *group)));
    let mut first = 0;
    let task = |count| {
        let own = first..first + count;
        first += count;
        let zones = scan.cols.iter().zip(&scan.table.columns).filter_map(|(&col, column)| {
            Some((col, column.zones.get(own.clone())?.iter().copied().reduce(Zone::hull)?))
        });
        let by_file = groups.by_ref().take(count).chunk_by(|(file, _)| *file);
        let splits = by_file.into_iter().map(|(file, groups)| {
            scan.table.splits[file].with_groups(groups.map(|(_, it)| it).collect())
        });
        let kind = share::Kind::Splits(share::Splits { splits: splits.collect() });
        let shares = vec![wire::Share { leaf, kind: Some(kind) }];
        Task { shares, reads: Vec::new(), zones: zones.collect() }
    };
    counts.into_iter().map(task).collect()
}
