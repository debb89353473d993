//! Ways in which a random call departs from dense rows of uniform values.

use serde::{Deserialize, Serialize};

use crate::Element;
use crate::data::{Operand, Picks, Placement, Spread, Values};

/// What is unusual about a call's operands.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Twist {
    /// Nothing.
    Plain,
    /// The main operand is column-major.
    Columns,
    /// It is part of a wider matrix, and its rows start at every alignment.
    View,
    /// A few indices are most of the list.
    Skewed,
    /// The logits are all within 0.001.
    Flat,
    /// The keys are `i64`s under 2^40.
    Ids,
    /// They are the microseconds of one day since 1970.
    Times,
    /// The values are normal, with a deviation of 3.
    Normal,
}

use Twist::*;

/// For workloads that take their main operand from a [`Buffer`](crate::data::Buffer).
pub(crate) const PLACED: &[Twist] = &[Columns, View];
pub(crate) const INDEXED: &[Twist] = &[Columns, View, Skewed];
pub(crate) const KEYS: &[Twist] = &[Columns, View, Ids, Times, Normal];
pub(crate) const LOGITS: &[Twist] = &[Columns, View, Flat, Normal];

impl Twist {
    /// The type that it needs, or would have if the operation has it.
    pub fn element(self) -> Option<Element> {
        match self {
            Ids | Times => Some(Element::I64),
            Normal => Some(Element::F64),
            _ => None,
        }
    }

    pub(crate) fn operand(self, plain: Operand) -> Operand {
        const DAY: usize = 86_400_000_000;
        match self {
            Plain | Skewed => plain,
            Columns => plain.placed(Placement::COLUMNS),
            View => plain.placed(Placement { offset: 1, gap: 3, ..Placement::DENSE }),
            Flat => plain.of(Values::Normal { deviation: 1e-4 }),
            Ids => plain.of(Values::Under { limit: 1 << 40 }),
            Times => plain.of(Values::Between { least: 20_000 * DAY, limit: 20_001 * DAY }),
            Normal => plain.of(Values::Normal { deviation: 3.0 }),
        }
    }

    pub(crate) fn picks(self, len: usize, limit: usize) -> Picks {
        let spread = if self == Skewed { Spread::Zipf { exponent: 1.05 } } else { Spread::Uniform };
        Picks { len, limit, spread }
    }
}
