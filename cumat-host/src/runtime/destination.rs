//! Where a result goes, for operations that can tell bad input only once they have begun their call.

use super::{Input, Output, Stream};
use crate::base::{Result, Shape, check_shape};

/// The caller's matrix, or a new one that has no memory yet. An operation [opens](Self::open) it after it has
/// checked its other operands, so that bad input costs no allocation, and a lack of memory cannot hide its error.
#[derive(Clone, Copy)]
pub(crate) struct Destination<'a> {
    pub stream: &'a Stream,
    pub shape: Shape,
    pub is_lenient: bool,
    elements: Elements<'a>,
}

#[derive(Clone, Copy)]
enum Elements<'a> {
    Given(Output<'a>),
    New { matrix: &'a dyn Allocate, is_transposed: bool },
}

/// A matrix that is allocated when it is first asked for.
pub(crate) trait Allocate {
    fn output(&self) -> Result<Output<'_>>;
}

impl<'a> Destination<'a> {
    /// `matrix` has this stream and this shape.
    pub fn new(stream: &'a Stream, shape: Shape, matrix: &'a dyn Allocate) -> Self {
        let elements = Elements::New { matrix, is_transposed: false };
        Self { stream, shape, is_lenient: false, elements }
    }

    /// The same, but results that it has no room for are no error.
    pub fn lenient(self) -> Self {
        Self { is_lenient: true, ..self }
    }

    /// The same elements, with rows and columns swapped.
    pub fn t(self) -> Self {
        let elements = match self.elements {
            Elements::Given(output) => Elements::Given(output.t_if(true)),
            Elements::New { matrix, is_transposed } => {
                Elements::New { matrix, is_transposed: !is_transposed }
            }
        };
        Self { shape: (self.shape.1, self.shape.0), elements, ..self }
    }

    pub fn check_shape(&self, operation: &'static str, expected: Shape) -> Result<()> {
        check_shape(operation, "the destination", expected, self.shape)
    }

    /// Whether it is host memory that a GPU reaches over PCIe. A new one never is.
    pub fn is_on_host(&self) -> bool {
        matches!(self.elements, Elements::Given(output) if output.region.on_host)
    }

    /// Its elements, which are allocated now if they do not exist yet.
    pub fn open(self) -> Result<Output<'a>> {
        let output = match self.elements {
            Elements::Given(output) => output,
            Elements::New { matrix, is_transposed } => matrix.output()?.t_if(is_transposed),
        };
        Ok(if self.is_lenient { output.lenient() } else { output })
    }
}

impl<'a> From<Output<'a>> for Destination<'a> {
    fn from(output: Output<'a>) -> Self {
        let Input { stream, is_lenient, .. } = *output;
        Self { stream, shape: output.shape(), is_lenient, elements: Elements::Given(output) }
    }
}
