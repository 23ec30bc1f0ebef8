//! The columns that are the same in all of a file's rows: its name, and its partitions.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use arrow::datatypes::Field;
use datafusion::common::Result;

use super::{FILE_NAME, Recipe, Test};
use crate::wire::Split;
use crate::wire::decode_scalar;

/// Each array has one row.
#[derive(Clone)]
pub struct Constants(Arc<[(String, ArrayRef)]>);

impl Constants {
    /// `None` if a key filter drops one of the values, and so the whole file.
    pub fn of(split: &Split, recipe: &Recipe) -> Result<Option<Self>> {
        let path: ArrayRef = Arc::new(StringArray::from(vec![split.path.as_str()]));
        let partitions = split.constants.iter();
        let partitions =
            partitions.map(|it| Ok((it.column.clone(), decode_scalar(&it.value)?.to_array()?)));
        let constants =
            Self(partitions.chain([Ok((FILE_NAME.into(), path))]).collect::<Result<_>>()?);
        for test in &recipe.tests {
            if let Test::Keys(column, keys) = test
                && let Some(value) = constants.get(recipe.source.field(*column))
                && !keys.test(value)?.value(0)
            {
                return Ok(None);
            }
        }
        Ok(Some(constants))
    }

    pub fn get(&self, field: &Field) -> Option<&ArrayRef> {
        self.0.iter().find(|(name, _)| name == field.name()).map(|(_, value)| value)
    }
}
