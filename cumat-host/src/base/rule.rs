//! What a kernel checks, and the errors for what it finds.

use half::{bf16, f16};

use super::number::ElementType;
use super::{Error, Fault};

/// How to read the bits of an integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct IntegerKind {
    /// At most 8.
    pub bytes: u8,
    pub signed: bool,
}

impl IntegerKind {
    /// All ones, which is -1 or stands for it.
    pub fn padding(self) -> u64 {
        u64::MAX >> (64 - 8 * self.bytes)
    }

    /// The first entry that is not in `0..len`, when entries are read as unsigned. A table can have more
    /// rows than an `i32` counts.
    pub fn limit(self, len: usize) -> u64 {
        let first_negative = if self.signed { 1 << (8 * self.bytes - 1) } else { u64::MAX };
        first_negative.min(len as u64)
    }

    fn value(self, bits: u64) -> i128 {
        let is_negative = self.signed && bits >> (8 * self.bytes - 1) != 0;
        i128::from(bits) - (i128::from(is_negative) << (8 * self.bytes))
    }
}

/// What must hold of values that only the device has seen. A kernel notes the position and the value of
/// the first that breaks it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rule {
    /// Each entry names one of `len` things.
    Index { kind: IntegerKind, len: usize, what: &'static str },
    /// Each does that, or is -1. `what` is one of [`ids`](super::ids).
    Id { kind: IntegerKind, len: usize, what: &'static str },
    /// Offsets are not negative, and never decrease.
    Offset(IntegerKind),
    /// Lengths are not negative.
    Length(IntegerKind),
    /// Bags end within a list. `what` is one of [`counted`](super::counted).
    End { len: usize, what: &'static str },
    /// Each position of a pooled maximum is in its bag, or is -1.
    Winner(IntegerKind),
    /// No bag is longer than its padded form.
    Width(u64),
    /// A destination has room for all results.
    Room { room: usize, what: &'static str },
    /// The integer type `to` holds each value of a cast.
    Fits { from: ElementType, to: ElementType },
    /// No thread of a user's kernel, whose blocks have `threads`, indexes outside its arguments.
    Inside { kernel: &'static str, threads: u32 },
}

/// A broken rule.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Finding {
    pub rule: Rule,
    /// The position and the value. They are lost if the host reads a note while a replay writes it.
    pub place: Option<(u64, u64)>,
    /// The call that broke it, if that is not the one that finds out.
    pub operation: Option<&'static str>,
}

impl Rule {
    /// The failure of a call on the CPU, which finds out at once.
    pub fn broken(self, position: u64, value: u64) -> Fault {
        let finding = Finding { rule: self, place: Some((position, value)), operation: None };
        Fault::Found(Box::new(finding))
    }

    /// The error for a `bag` that breaks [`Rule::Width`].
    pub fn too_long(operation: &'static str, bag: &str, len: u64, width: u64) -> Error {
        let reason = format_args!(
            "{bag} has {len} rows, but the width is {width}; use a larger one, or mark the rows `lenient` \
             to allow longer bags"
        );
        Error::layout(operation, reason)
    }

    /// Fails if this asks for room, and there is too little for `needed` results.
    pub fn check_room(rule: Option<Self>, needed: u64) -> Result<(), Fault> {
        match rule {
            Some(rule @ Self::Room { room, .. }) if needed > room as u64 => {
                Err(rule.broken(0, needed))
            }
            _ => Ok(()),
        }
    }
}

/// The number that has these bits, as Rust prints it.
fn show(element: ElementType, bits: u64) -> String {
    match element {
        ElementType::F16 => format!("{:?}", f16::from_bits(bits as u16)),
        ElementType::Bf16 => format!("{:?}", bf16::from_bits(bits as u16)),
        ElementType::F32 => format!("{:?}", f32::from_bits(bits as u32)),
        ElementType::F64 => format!("{:?}", f64::from_bits(bits)),
        _ => {
            let kind = IntegerKind { bytes: element.bytes() as u8, signed: !element.is_unsigned() };
            kind.value(bits).to_string()
        }
    }
}

impl Finding {
    pub(super) fn during(self, operation: &'static str) -> Error {
        let operation = self.operation.unwrap_or(operation);
        let layout = |reason: String| Error::InvalidLayout { operation, reason };
        let Some((position, bits)) = self.place else {
            return layout("a replay met bad input; wait for each replay to learn which".into());
        };
        match self.rule {
            Rule::Index { kind, len: limit, what } | Rule::Id { kind, len: limit, what } => {
                let (position, value) = (position as usize, kind.value(bits));
                Error::IndexOutOfRange { operation, position, value, limit, what }
            }
            Rule::Offset(kind) => layout(format!(
                "offset {} at position {position} is negative, too large or below the one before it; \
                 mend the offsets, or have them repaired with `lenient`",
                kind.value(bits)
            )),
            Rule::Length(kind) => layout(format!(
                "length {} at position {position} is negative or too large; mend the lengths, or have \
                 such ones count as zero with `lenient`",
                kind.value(bits)
            )),
            Rule::End { len: found, what } => {
                let expected = usize::try_from(bits).unwrap_or(usize::MAX);
                Error::LengthMismatch { operation, what: what.into(), expected, found }
            }
            Rule::Winner(kind) => layout(format!(
                "row {position} of the positions has {}, which is not in bag {position}; pass those that \
                 `gather_rows_max` gave for these bags",
                kind.value(bits)
            )),
            Rule::Width(width) => {
                Rule::too_long(operation, &format!("bag {position}"), bits, width)
            }
            Rule::Room { room, what } => {
                let needed = usize::try_from(bits).unwrap_or(usize::MAX);
                Error::TooLittleRoom { operation, what, needed, room }
            }
            Rule::Fits { from, to } => {
                let (position, value) = (position as usize, show(from, bits));
                Error::Unrepresentable { operation, position, value, target: to.name() }
            }
            Rule::Inside { kernel, threads } => {
                let (block, thread) =
                    (position / u64::from(threads), position % u64::from(threads));
                Error::OutsideView { kernel, block: block as usize, thread: thread as usize }
            }
        }
    }
}
