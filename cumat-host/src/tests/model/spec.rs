//! What an operation asks of its operands.

use fastrand::Rng;

use super::grid::Grid;
use crate::Shape;

/// The three numbers from which the shapes of an operation's operands follow.
#[derive(Clone, Copy, Debug)]
pub struct Size {
    /// Rows of the table.
    pub rows: usize,
    /// Indices, queries, or rows of a second part.
    pub len: usize,
    pub cols: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    F32,
    F64,
    Bf16,
    I8,
    I64,
    U64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Input,
    /// An input that is passed as a plain slice.
    Slice,
    Output,
}

/// Values for which the result is specified, and exact in any order of addition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Any,
    Terms,
    Weights,
    /// -1, 0 or 1.
    Signs,
    Uniforms,
    Sorted,
    /// So far apart that only a line's largest ones count in a softmax.
    Logits,
    /// Indices into this many rows.
    Indices(usize),
    /// Ids of this many things, or -1, as the first is.
    Ids(usize),
    /// The same, for those whose faults have an error of their own.
    Positions(usize),
    /// Like weights, and the first is zero.
    Mask,
    Offsets,
}

#[derive(Clone, Copy, Debug)]
pub struct Spec {
    pub element: Type,
    pub shape: Shape,
    pub content: Content,
    pub role: Role,
    /// What it is in a form that the device checks, if the operation has such a form for it.
    pub checked: Option<(Shape, Content)>,
}

impl Spec {
    pub fn input(rows: usize, cols: usize) -> Self {
        let (shape, content) = ((rows, cols), Content::Any);
        Self { element: Type::F32, shape, content, role: Role::Input, checked: None }
    }

    pub fn output(rows: usize, cols: usize) -> Self {
        Self { role: Role::Output, ..Self::input(rows, cols) }
    }

    pub fn indices(len: usize, limit: usize) -> Self {
        Self::input(1, len).of(Type::I64).holding(Content::Indices(limit))
    }

    pub fn of(self, element: Type) -> Self {
        Self { element, ..self }
    }

    pub fn holding(self, content: Content) -> Self {
        Self { content, ..self }
    }

    pub fn in_slice(self) -> Self {
        Self { role: Role::Slice, ..self }
    }

    /// Unless it is lenient, it must have this shape and content.
    pub fn or_checked(self, shape: Shape, content: Content) -> Self {
        Self { checked: Some((shape, content)), ..self }
    }

    /// Keys of any value, or else ids of `limit` things.
    pub fn ids(rows: usize, cols: usize, limit: usize) -> Self {
        Self::input(rows, cols).of(Type::I64).or_checked((rows, cols), Content::Ids(limit))
    }

    /// A destination that must have this shape to hold all results.
    pub fn or_roomy(self, rows: usize, cols: usize) -> Self {
        self.or_checked((rows, cols), self.content)
    }

    pub fn has_checked_form(&self) -> bool {
        self.checked.is_some()
    }

    pub fn into_checked(self) -> Self {
        self.checked.map_or(self, |(shape, content)| Self { shape, content, ..self })
    }

    pub fn len(&self) -> usize {
        self.shape.0 * self.shape.1
    }

    /// Random values that suit it. Indices into no rows are zeros.
    pub fn generate(&self, rng: &mut Rng) -> Grid {
        let mut previous = 0;
        Grid::from_fn(self.shape, |row, col| match self.content {
            Content::Ids(_) | Content::Positions(_) if row + col == 0 => -1.0,
            Content::Ids(limit) | Content::Positions(limit) => rng.i64(-1..limit as i64) as f64,
            Content::Mask if row + col == 0 => 0.0,
            Content::Offsets => {
                previous += rng.i32(0..4);
                previous.into()
            }
            Content::Any | Content::Terms => rng.i32(-50..=50).into(),
            Content::Weights | Content::Mask => rng.u8(..4).into(),
            Content::Logits => 1024.0 * f64::from(rng.i8(-2..=2)),
            Content::Signs => rng.i32(-1..=1).into(),
            Content::Uniforms => f64::from(rng.u8(..8)) / 8.0,
            Content::Sorted => {
                previous = if col == 0 { rng.i32(-50..0) } else { previous + rng.i32(0..8) };
                previous.into()
            }
            Content::Indices(limit) => rng.usize(..limit.max(1)) as f64,
        })
    }

    pub fn accepts(&self, grid: &Grid) -> bool {
        let all_whole = |scale: f64, least: f64, most: f64| {
            let mut values = grid.values.iter().map(|value| value * scale);
            values.all(|value| value.fract() == 0.0 && (least..=most).contains(&value))
        };
        let begins_with = |value| grid.values.first().is_none_or(|&first| first == value);
        match self.content {
            Content::Any => true,
            Content::Ids(limit) | Content::Positions(limit) => {
                begins_with(-1.0) && all_whole(1.0, -1.0, limit as f64 - 1.0)
            }
            Content::Mask => begins_with(0.0) && all_whole(1.0, 0.0, 3.0),
            Content::Offsets => grid.values.is_sorted() && all_whole(1.0, 0.0, 1e9),
            Content::Terms => all_whole(1.0, -100.0, 100.0),
            Content::Weights => all_whole(1.0, 0.0, 3.0),
            Content::Logits => all_whole(1.0 / 1024.0, -2.0, 2.0),
            Content::Signs => all_whole(1.0, -1.0, 1.0),
            Content::Uniforms => all_whole(8.0, 0.0, 7.0),
            Content::Sorted => (0..grid.rows).all(|row| grid.row(row).is_sorted()),
            Content::Indices(limit) => all_whole(1.0, 0.0, limit as f64 - 1.0),
        }
    }
}
