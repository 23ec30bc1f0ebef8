//! Finds a JSON file's columns, and whether it has one object on each line.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::Schema;
use arrow::json::reader::infer_json_schema_from_iterator;
use datafusion::common::Result;
use itertools::Itertools;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use crate::table::File;
use crate::table::drift::Columns;
use crate::table::formats::text::{Cutter, Sample};
use crate::table::formats::{Format, Question, Survey};
use crate::wire::split::Group;
use crate::wire::{Reading, reading};

const OBJECTS_AT_ONCE: usize = 1024;

pub fn survey(file: Arc<File>, mut reading: Reading, question: &Question) -> Result<Survey> {
    let sample = Sample::take(&file, &mut reading, question)?;
    let mut found = Found::default();
    let first = lines(sample.text.trim_ascii_start()).next().unwrap_or_default();
    let is_lines = first.starts_with(b"{") && serde_json::from_slice::<IgnoredAny>(first).is_ok();
    let groups = if is_lines { by_line(&sample, &mut found) } else { whole(&sample, &mut found) };
    let corrupt = |cause| file.version.corrupt(Format::Json, cause);
    let (groups, schema) = (groups.map_err(corrupt)?, found.finish().map_err(corrupt)?);
    reading.format =
        Some(reading::Format::Json(reading::Json { refuses_new_keys: !sample.is_whole }));
    Ok(Survey { schema: schema.into(), reading, groups })
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|it| b"\r\n".contains(it))
}

fn by_line(sample: &Sample, found: &mut Found) -> Result<Vec<Group>, String> {
    let (mut cutter, mut end, mut lines_ended) = (Cutter::new(sample), 0, 0);
    for line in lines(&sample.text) {
        let number = lines_ended + 1;
        end += line.len() as u64;
        lines_ended += u64::from(line.ends_with(b"\n"));
        if !line.trim_ascii().is_empty() {
            let mut json = serde_json::Deserializer::from_slice(line.trim_ascii_end());
            found.deserialize(&mut json).and_then(|()| json.end()).map_err(|error| {
                error.to_string().replace(" at line 1 ", &format!(" at line {number} "))
            })?;
            cutter.row(end, lines_ended);
        }
    }
    Ok(cutter.finish(true))
}

fn whole(sample: &Sample, found: &mut Found) -> Result<Vec<Group>, String> {
    let mut json = serde_json::Deserializer::from_slice(&sample.text);
    let mut is_valid = sample.text.trim_ascii().is_empty();
    loop {
        match found.deserialize(&mut json) {
            Ok(()) => is_valid = true,
            // Whether the last value is complete, a scan finds out.
            Err(error) if error.is_eof() && (is_valid || found.rows > 0) => {
                return Ok(Cutter::new(sample).uncut(found.rows));
            }
            Err(error) if error.is_eof() && !sample.is_whole => {
                return Err(format!("its first object is longer than {} bytes", sample.text.len()));
            }
            Err(error) => return Err(error.to_string()),
        }
    }
}

/// Takes objects from the parser one by one, so that a long array is never held whole.
#[derive(Default)]
struct Found {
    rows: u64,
    pending: Vec<Value>,
    columns: Columns,
    /// The order in which keys first appear, which a `Value` does not keep.
    order: HashMap<String, usize>,
}

impl Found {
    fn infer(&mut self) -> Result<(), String> {
        let schema = infer_json_schema_from_iterator(self.pending.drain(..).map(Ok));
        let schema = schema.map_err(|error| error.to_string())?;
        self.columns.add(&schema, Format::Json).map_err(|clash| {
            format!(
                "{} is {} in one object, and {} in another",
                clash.name, clash.before, clash.here
            )
        })
    }

    fn finish(mut self) -> Result<Schema, String> {
        self.infer()?;
        let fields = self.columns.finish().into_iter();
        Ok(Schema::new(fields.sorted_by_key(|it| self.order.get(it.name())).collect_vec()))
    }
}

/// Makes text of an integer that is too large for `BIGINT`. As floats, two such ids could be equal.
fn keep_digits(value: &mut Value) {
    match value {
        Value::Number(number) if number.is_u64() && !number.is_i64() => {
            *value = number.to_string().into()
        }
        Value::Array(items) => items.iter_mut().for_each(keep_digits),
        Value::Object(members) => members.values_mut().for_each(keep_digits),
        _ => {}
    }
}

impl<'de> DeserializeSeed<'de> for &mut Found {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Found {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let mut object = Map::new();
        while let Some((key, mut value)) = members.next_entry::<String, Value>()? {
            if !self.order.contains_key(&key) {
                self.order.insert(key.clone(), self.order.len());
            }
            keep_digits(&mut value);
            object.insert(key, value);
        }
        self.rows += 1;
        self.pending.push(object.into());
        if self.pending.len() < OBJECTS_AT_ONCE {
            Ok(())
        } else {
            self.infer().map_err(Error::custom)
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(&mut *self)?.is_some() {}
        Ok(())
    }
}
