//! A union moves no rows: its tasks are those of its branches, one branch after another.

use arrow::datatypes::Schema;
use datafusion::common::Result;
use futures::future::try_join_all;
use itertools::Itertools;

use super::fragment::{Fragment, Task};
use super::rules::{Ask, Stager};
use crate::expr::Col;
use crate::ops::Node;
use crate::rel::Rel;
use crate::wire::node::Op;
use crate::wire::{self, share};

impl Stager {
    pub async fn union(&self, inputs: &[Rel], cols: &[Col], ask: Ask) -> Result<Fragment> {
        let wanted = cols.iter().positions(|col| ask.cols.contains(col)).collect_vec();
        let schema = Schema::new(
            wanted.iter().map(|&it| self.columns[cols[it]].field.clone()).collect_vec(),
        );
        let branch = async |input: &Rel| {
            let theirs = wanted.iter().map(|&position| input.cols[position]).collect_vec();
            let key_filters = ask.key_filters.iter().filter_map(|filter| {
                Some(filter.on(input.cols[cols.iter().position(|&col| col == filter.col)?]))
            });
            let ask = Ask {
                cols: theirs.iter().copied().collect(),
                key_filters: key_filters.collect(),
                ..ask.clone()
            };
            self.plan(input, ask).await?.arrange(&theirs, &schema)
        };
        let branches = try_join_all(inputs.iter().map(branch)).await?;

        let (leaf, plans) =
            (self.next_id(), branches.iter().map(|branch| branch.plan.clone()).collect_vec());
        let nullable =
            |position: usize| plans.iter().any(|plan| plan.schema().field(position).is_nullable());
        let fields = schema
            .fields()
            .iter()
            .enumerate()
            .map(|(at, it)| it.as_ref().clone().with_nullable(nullable(at)));
        let node = Node::new(
            Op::Union(wire::Union { leaf }),
            Schema::new(fields.collect_vec()).into(),
            plans.clone(),
        );
        let mut union = Fragment::new(
            node.into(),
            wanted.iter().map(|&it| cols[it]).collect(),
            Vec::new(),
            0.0,
        );
        union.work = branches.iter().map(|branch| branch.work).sum();
        union.tasks.extend(self.is_small.then(Task::default));
        for (mut branch, index) in branches.into_iter().zip(0..) {
            union.rows += branch.rows;
            branch.keep_only(&[]);
            if self.is_small {
                union.tasks[0].absorb(&branch.tasks[0]);
            } else {
                let choice = wire::Share { leaf, kind: Some(share::Kind::Branch(index)) };
                branch.tasks.iter_mut().for_each(|task| task.shares.push(choice.clone()));
                union.tasks.extend(branch.tasks);
            }
            union.lineage.absorb(branch.lineage);
        }
        Ok(union)
    }
}
