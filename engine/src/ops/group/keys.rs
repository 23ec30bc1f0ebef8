//! The keys of the groups found so far, a column at a time.

use arrow::array::{Array, ArrayData, ArrayRef, ByteView, NullBufferBuilder, make_array};
use arrow::buffer::{BooleanBuffer, Buffer};
use arrow::datatypes::{ArrowNativeType, DataType};

use crate::numbers::{is_integer, values};
use crate::ops::text::{INLINE_BYTES, Texts};

pub struct KeyColumn {
    data_type: DataType,
    values: Box<dyn Values>,
    valid: NullBufferBuilder,
}

/// Rows of a batch, each with the group that it is taken to be in.
#[derive(Clone, Copy)]
pub struct Guesses<'a> {
    /// Absent if these are all of the batch's rows.
    pub rows: Option<&'a [u32]>,
    /// For every row of the batch.
    pub groups: &'a [usize],
}

impl Guesses<'_> {
    fn len(self) -> usize {
        self.rows.map_or(self.groups.len(), <[u32]>::len)
    }

    fn row(self, at: usize) -> usize {
        self.rows.map_or(at, |rows| rows[at] as usize)
    }

    #[inline(always)]
    fn test(self, holds: impl Fn(usize, usize) -> bool) -> BooleanBuffer {
        let groups = self.groups;
        match self.rows {
            None => BooleanBuffer::collect_bool(groups.len(), |row| holds(row, groups[row])),
            Some(rows) => {
                rows.iter().map(|&row| holds(row as usize, groups[row as usize])).collect()
            }
        }
    }
}

trait Values: Send {
    fn append(&mut self, from: &ArrayRef, rows: &[u32]);
    /// Which rows have their group's value. Where either is null the answer means nothing.
    fn check(&self, of: &ArrayRef, guesses: Guesses) -> BooleanBuffer;
    fn bytes(&self) -> usize;
    fn into_buffers(self: Box<Self>) -> Vec<Buffer>;
}

/// The type in which keys of a type are compared, if they can be here.
pub fn stored_type(data_type: &DataType) -> Option<DataType> {
    use DataType::*;
    match data_type {
        Utf8 | LargeUtf8 | Utf8View => Some(Utf8View),
        Binary | LargeBinary | BinaryView => Some(BinaryView),
        Boolean => Some(Int8),
        other => (is_integer(other) || matches!(other, Decimal128(..))).then(|| other.clone()),
    }
}

impl KeyColumn {
    /// `data_type` is a stored type.
    pub fn new(data_type: DataType) -> Self {
        let values: Box<dyn Values> = match data_type.primitive_width() {
            Some(1) => Box::new(Vec::<i8>::new()),
            Some(2) => Box::new(Vec::<i16>::new()),
            Some(4) => Box::new(Vec::<i32>::new()),
            Some(8) => Box::new(Vec::<i64>::new()),
            Some(_) => Box::new(Vec::<i128>::new()),
            None => Box::new(Views::default()),
        };
        Self { data_type, values, valid: NullBufferBuilder::new(0) }
    }

    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    pub fn append(&mut self, from: &ArrayRef, rows: &[u32]) {
        self.values.append(from, rows);
        match from.nulls() {
            Some(valid) => {
                rows.iter().for_each(|&row| self.valid.append(valid.is_valid(row as usize)))
            }
            None => self.valid.append_n_non_nulls(rows.len()),
        }
    }

    /// Adds to `wrong` the rows whose key is not their group's.
    pub fn check(&self, of: &ArrayRef, guesses: Guesses, wrong: &mut Vec<u32>) {
        let mut right = self.values.check(of, guesses);
        let (theirs, ours) = (of.nulls(), self.valid.as_slice());
        if theirs.is_some() || ours.is_some() {
            let row_is_null = match (theirs, guesses.rows) {
                (Some(valid), None) => !valid.inner(),
                _ => guesses.test(|row, _| theirs.is_some_and(|valid| valid.is_null(row))),
            };
            let group_is_null = guesses
                .test(|_, group| ours.is_some_and(|bits| bits[group / 8] >> (group % 8) & 1 == 0));
            right = &(&right | &row_is_null) & &!&(&row_is_null ^ &group_is_null);
        }
        wrong.extend((!&right).set_indices().map(|at| guesses.row(at) as u32));
    }

    pub fn bytes(&self) -> usize {
        self.values.bytes() + self.valid.allocated_size()
    }

    pub fn finish(mut self) -> ArrayRef {
        let (rows, nulls) = (self.valid.len(), self.valid.finish());
        let data = ArrayData::builder(self.data_type).len(rows).nulls(nulls);
        // SAFETY: every value was copied whole from a valid array of this type, and each long view
        // was pointed at the copy of its bytes. Validating would read all the text again.
        make_array(unsafe { data.buffers(self.values.into_buffers()).build_unchecked() })
    }
}

impl<T: ArrowNativeType> Values for Vec<T> {
    fn append(&mut self, from: &ArrayRef, rows: &[u32]) {
        let from = values::<T>(from);
        self.extend(rows.iter().map(|&row| from[row as usize]));
    }

    fn check(&self, of: &ArrayRef, guesses: Guesses) -> BooleanBuffer {
        let (theirs, ours) = (values::<T>(of), &self[..]);
        let theirs = &theirs[..];
        guesses.test(|row, group| theirs[row] == ours[group])
    }

    fn bytes(&self) -> usize {
        self.capacity() * size_of::<T>()
    }

    fn into_buffers(self: Box<Self>) -> Vec<Buffer> {
        vec![Buffer::from_vec(*self)]
    }
}

#[derive(Default)]
struct Views {
    views: Vec<u128>,
    /// The values that are too long for a view.
    text: Vec<u8>,
}

fn texts(array: &ArrayRef) -> Texts<'_> {
    Texts::of(array).expect("keys are cast to their stored type")
}

impl Values for Views {
    fn append(&mut self, from: &ArrayRef, rows: &[u32]) {
        let (texts, valid) = (texts(from), from.nulls());
        for &row in rows {
            let view = texts.views[row as usize];
            self.views.push(if valid.is_some_and(|valid| valid.is_null(row as usize)) {
                0
            } else if view as u32 <= INLINE_BYTES {
                view
            } else {
                let offset = self.text.len() as u32;
                self.text.extend_from_slice(texts.long(view));
                ByteView { buffer_index: 0, offset, ..view.into() }.as_u128()
            });
        }
    }

    fn check(&self, of: &ArrayRef, guesses: Guesses) -> BooleanBuffer {
        let (ours, groups) =
            (Texts { views: &self.views, buffers: vec![&self.text] }, guesses.groups);
        let pair = |row: usize| (row, groups[row]);
        match guesses.rows {
            None => ours.equal(&texts(of), guesses.len(), pair),
            Some(_) => ours.equal(&texts(of), guesses.len(), |at| pair(guesses.row(at))),
        }
    }

    fn bytes(&self) -> usize {
        16 * self.views.capacity() + self.text.capacity()
    }

    fn into_buffers(self: Box<Self>) -> Vec<Buffer> {
        vec![Buffer::from_vec(self.views), Buffer::from_vec(self.text)]
    }
}
