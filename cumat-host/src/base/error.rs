//! What can go wrong.

use std::fmt;

use super::Shape;

/// A result whose error is cumat's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed. Except after [`Error::Device`], the device is usable. The destination is as it
/// was, unless the error is that one or a late one.
///
/// # Late errors
///
/// Some faults are known only to the device: an index in a matrix that is out of range, offsets that go
/// back, too little room for a result, a value that a cast cannot keep. The call has returned by then, so its
/// kernel notes the first such fact, at no cost in launches or waits.
///
/// - The first wait that covers the call returns the error, once, under the call's own name. That is a wait
///   for its stream, or for anything that has been made from its results, on any stream. So no such result
///   can be read before that. The CPU device returns the error from the call itself.
/// - If the same wait covers later calls that failed in turn, the one error stands for them too.
/// - Waits for unrelated work on other streams never get it. So give each thread its own stream, or one
///   may get another's error.
/// - The call's destinations hold initialised, unspecified values. A count is the true one.
///
/// ```
/// # use cumat::{Device, Error, Matrix};
/// # let device = Device::cuda_or_cpu()?;
/// let table = Matrix::from_slice(&device, (2, 1), &[10, 11])?;
/// let ids = Matrix::from_slice(&device, (1, 3), &[1, 7, 0])?;
/// let rows = table.gather_rows(&ids).and_then(|rows| rows.to_vec());
/// assert!(matches!(rows, Err(Error::IndexOutOfRange { position: 1, value: 7, .. })));
/// # Ok::<(), Error>(())
/// ```
///
/// To accept such input, mark the operand as [`lenient`](crate::View::lenient). To learn of a late error
/// after waiting through another library, call [`Stream::check`](crate::Stream::check).
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An operand does not have the shape that the others call for.
    #[error(
        "{operation}: {operand} is {} x {}, but must be {} x {}",
        found.0, found.1, expected.0, expected.1
    )]
    #[non_exhaustive]
    ShapeMismatch {
        /// The function that was called.
        operation: &'static str,
        /// Which operand, in words.
        operand: String,
        /// The shape that it must have.
        expected: Shape,
        /// The shape that it has.
        found: Shape,
    },

    /// A slice, a list or a matrix has too few or too many entries.
    #[error("{operation}: got {found} {what}, but needs {expected}{}", length_remedy(what))]
    #[non_exhaustive]
    LengthMismatch {
        /// The function that was called.
        operation: &'static str,
        /// What was counted, in words.
        what: String,
        /// How many there must be.
        expected: usize,
        /// How many there are.
        found: usize,
    },

    /// There are more of something than one call, or one device, takes.
    #[error("{operation}: got {found} {what}, but takes at most {limit}; {}", limit_remedy(what))]
    #[non_exhaustive]
    TooMany {
        /// The function that was called.
        operation: &'static str,
        /// What was counted, in words.
        what: &'static str,
        /// The most that it takes.
        limit: usize,
        /// How many there are.
        found: usize,
    },

    /// A range of rows, columns, indices or parts is backwards or runs past the end.
    #[error("{operation}: {what} {start}..{end} are not a range within 0..{len}")]
    #[non_exhaustive]
    OutOfBounds {
        /// The function that was called.
        operation: &'static str,
        /// What the range selects, in words.
        what: &'static str,
        /// The start of the range.
        start: usize,
        /// Its end.
        end: usize,
        /// How many there are to select from.
        len: usize,
    },

    /// An index is negative or past the last row or column, or an id is neither in range nor -1.
    #[error(
        "{operation}: index {value} at position {position} is out of range for {limit} {what}; \
         indices must be in 0..{limit}{}",
        index_remedy(what)
    )]
    #[non_exhaustive]
    IndexOutOfRange {
        /// The function that was called.
        operation: &'static str,
        /// Where the first such index is in the list.
        position: usize,
        /// The index.
        value: i128,
        /// How many there are to select from.
        limit: usize,
        /// What the indices select, in words.
        what: &'static str,
    },

    /// There are more results than their destination holds.
    #[error(
        "{operation}: there are {needed} {what}, but room for {room}; pass a larger destination, or \
         mark it `lenient` to keep only those that fit"
    )]
    #[non_exhaustive]
    TooLittleRoom {
        /// The function that was called.
        operation: &'static str,
        /// What the results are, in words.
        what: &'static str,
        /// How many there are.
        needed: usize,
        /// How many the destination holds.
        room: usize,
    },

    /// A value is out of range for the integer type that it is cast to, or is a NaN.
    #[error(
        "{operation}: {target} cannot hold {value}, at position {position}; cast to a type that can, or \
         mark the matrix `lenient` to saturate"
    )]
    #[non_exhaustive]
    Unrepresentable {
        /// The function that was called.
        operation: &'static str,
        /// Where the first such value is, counted row after row.
        position: usize,
        /// The value, as text.
        value: String,
        /// The integer type.
        target: &'static str,
    },

    /// On a GPU, a kernel of your own used an index outside a view or its shared memory.
    #[error(
        "{kernel}: block {block}, thread {thread} used an index outside a view or a `Shared`; run the \
         kernel on the emulator to find the line, and read with `get` where that is expected"
    )]
    #[non_exhaustive]
    OutsideView {
        /// The kernel's name.
        kernel: &'static str,
        /// The first block that did so.
        block: usize,
        /// Its first thread that did.
        thread: usize,
    },

    /// A float cannot stand for an index exactly.
    #[error(
        "{operation}: {value} at position {position} is not a whole number in 0..{limit}; \
         store indices as integers"
    )]
    #[non_exhaustive]
    InexactIndex {
        /// The function that was called.
        operation: &'static str,
        /// Where the first such float is in the list.
        position: usize,
        /// The float.
        value: f64,
        /// The power of two from which the type skips whole numbers.
        limit: u64,
    },

    /// A shape, layout or alignment describes no valid arrangement of the data.
    #[error("{operation}: {reason}")]
    #[non_exhaustive]
    InvalidLayout {
        /// The function that was called.
        operation: &'static str,
        /// The values, and what they must be.
        reason: String,
    },

    /// A setting is out of range.
    #[error("{operation}: {reason}")]
    #[non_exhaustive]
    InvalidOption {
        /// The function that was called.
        operation: &'static str,
        /// The value, and what it must be.
        reason: String,
    },

    /// Another library's pointer, stream or tensor, or a kernel's PTX, is not one that cumat can use.
    #[error("{operation}: {reason}")]
    #[non_exhaustive]
    InvalidImport {
        /// The function that was called.
        operation: &'static str,
        /// What it is, and what it must be.
        reason: String,
    },

    /// Operands are on different devices.
    #[error(
        "{operation}: one operand is on {expected} and another on {found}; \
         create both on one device"
    )]
    #[non_exhaustive]
    DeviceMismatch {
        /// The function that was called.
        operation: &'static str,
        /// The device that runs the operation.
        expected: String,
        /// The other device.
        found: String,
    },

    /// Memory could not be allocated or page-locked.
    #[error("{operation}: cannot get {} {memory}; {}", amount(*bytes), memory_remedy(operation))]
    #[non_exhaustive]
    OutOfMemory {
        /// The function that was called.
        operation: &'static str,
        /// The size of the request, or zero if the driver wanted the memory and did not say how much.
        bytes: u128,
        /// The kind of memory, in words.
        memory: &'static str,
    },

    /// The call cannot run on its stream now: it cannot join or follow a graph that is being captured,
    /// or the stream is another thread's default stream. The refusal does no harm to a capture.
    #[error("{operation}: {reason}")]
    #[non_exhaustive]
    InvalidStream {
        /// The function that was called.
        operation: &'static str,
        /// The cause and the remedy.
        reason: String,
    },

    /// A device could not be opened.
    #[error("cannot open {device}: {reason}")]
    #[non_exhaustive]
    Unavailable {
        /// The device.
        device: String,
        /// The cause and the remedy.
        reason: String,
    },

    /// The driver reported a failure, which may stem from earlier work or from another library.
    #[error("{operation}: {reason}")]
    #[non_exhaustive]
    Device {
        /// The function that was called.
        operation: &'static str,
        /// The cause and the remedy.
        reason: String,
    },
}

impl Error {
    /// Names the call that the user made, in place of one that it made in turn. A late error keeps its name.
    pub(crate) fn within(mut self, outer: &'static str) -> Self {
        if let Self::TooMany { operation, .. }
        | Self::OutOfMemory { operation, .. }
        | Self::InvalidStream { operation, .. }
        | Self::Device { operation, .. } = &mut self
        {
            *operation = outer;
        }
        self
    }

    pub(crate) fn layout(operation: &'static str, reason: impl fmt::Display) -> Self {
        Self::InvalidLayout { operation, reason: reason.to_string() }
    }

    pub(crate) fn import(operation: &'static str, reason: impl fmt::Display) -> Self {
        Self::InvalidImport { operation, reason: reason.to_string() }
    }
}

/// Things whose wrong count has a remedy of its own.
pub(crate) mod counted {
    pub const BAG_ELEMENTS: &str = "elements in a line for the bags' last offset";
    pub const BAG_INDICES: &str = "indices for the bags' last offset";
    pub const BAG_KEYS: &str = "keys for the bags' last offset";
    pub const BAG_ROWS: &str = "rows for the bags' last offset";
    pub const COMBINED_CHOICES: &str = "choices for a token";
    pub const SAMPLED_COLUMNS: &str = "columns of weights";
}

/// What ids select, among which -1 is padding.
pub(crate) mod ids {
    pub const BINS: &str = "bins";
    pub const EXPERTS: &str = "experts";
    pub const GROUPS: &str = "groups";
    pub const COMBINED_ROWS: &str = "rows to combine";
    pub const LOGITS: &str = "logits";
}

fn index_remedy(what: &str) -> &'static str {
    match what {
        ids::BINS | ids::EXPERTS | ids::GROUPS | ids::COMBINED_ROWS | ids::LOGITS => {
            ", or be -1 for padding. To drop any others, mark them `lenient`"
        }
        _ => "",
    }
}

fn length_remedy(what: &str) -> &'static str {
    match what {
        counted::BAG_INDICES => "; end the offsets with the number of indices",
        counted::BAG_KEYS => "; end the offsets with the number of keys",
        counted::BAG_ROWS => "; each row is one value, so pass a row of values as `values.t()`",
        _ => "",
    }
}

fn limit_remedy(what: &str) -> &'static str {
    match what {
        counted::SAMPLED_COLUMNS => {
            "an f32 has too few bits to pick among more, so use `sample_f64`"
        }
        counted::COMBINED_CHOICES => "use `gather_rows_pooled` for longer sums",
        _ => "use fewer at a time",
    }
}

fn amount(bytes: u128) -> String {
    if bytes == 0 { "enough".into() } else { format!("{bytes} bytes of") }
}

/// A table that is too large to page-lock has another way to the device.
fn memory_remedy(operation: &str) -> &'static str {
    match operation.starts_with("HostMatrix::") {
        true => {
            "free some, or keep the table in a plain slice or a memory map, and fetch its rows \
             with `gather_rows_from_slice`"
        }
        false => "free some, or use smaller parts",
    }
}

/// The failure of [`HostMatrix::from_vec`](crate::HostMatrix::from_vec), with the vector.
#[derive(thiserror::Error)]
#[error("{error}")]
#[non_exhaustive]
pub struct FromVecError<T> {
    /// What went wrong.
    pub error: Error,
    /// The vector, unchanged.
    pub values: Vec<T>,
}

impl<T> fmt::Debug for FromVecError<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FromVecError").field("error", &self.error).finish_non_exhaustive()
    }
}

impl<T> From<FromVecError<T>> for Error {
    fn from(failure: FromVecError<T>) -> Self {
        failure.error
    }
}

/// The failure of [`into_shape`](crate::MatrixBase::into_shape), with the matrix.
#[derive(thiserror::Error)]
#[error("{error}")]
#[non_exhaustive]
pub struct IntoShapeError<M> {
    /// What went wrong.
    pub error: Error,
    /// The matrix, unchanged.
    pub matrix: M,
}

impl<M> fmt::Debug for IntoShapeError<M> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IntoShapeError").field("error", &self.error).finish_non_exhaustive()
    }
}

impl<M> From<IntoShapeError<M>> for Error {
    fn from(failure: IntoShapeError<M>) -> Self {
        failure.error
    }
}
