//! How an operation is described to the tests that try them all.

use std::fmt;

use super::call::Inputs;
use super::grid::Grid;
use super::operand::{Element, Operand};
use super::spec::{Size, Spec};
use crate::tests::ops::SUITES;
use crate::tests::support::Target;
use crate::{Matrix, Result, ViewMut};

pub type Outputs<'a, 'b> = &'a mut [&'b mut Operand];

/// All that one operation registers.
pub struct Suite {
    /// Its forms.
    pub operations: &'static [Operation],
    /// Small, checked calls that launch each of its kernels with a real GPU's tuning. They run under
    /// compute-sanitizer, so they never read memory that nobody wrote.
    pub reach_kernels: fn(&Target) -> Result<()>,
}

pub fn operations() -> impl Iterator<Item = &'static Operation> + Clone {
    SUITES.iter().flat_map(|suite| suite.operations)
}

pub struct Operation {
    /// As its errors give it.
    pub name: &'static str,
    /// Whether a CUDA graph can record it, given indices that are on the device.
    pub is_capturable: bool,
    /// The inputs, and then the outputs.
    pub operands: fn(Size) -> Vec<Spec>,
    pub model: fn(Size, &[Grid], &mut [Grid]),
    /// An allocating form copies its result to the output.
    pub run: fn(&Inputs, Outputs) -> Result<()>,
}

impl fmt::Debug for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// The operands of `like`, with one of them changed.
pub fn changing(like: Operation, size: Size, number: usize, change: fn(Spec) -> Spec) -> Vec<Spec> {
    let mut specs = (like.operands)(size);
    specs[number] = change(specs[number]);
    specs
}

pub fn transposed(like: Operation, size: Size) -> Vec<Spec> {
    let turn = |spec: Spec| Spec { shape: (spec.shape.1, spec.shape.0), ..spec };
    (like.operands)(size).into_iter().map(turn).collect()
}

pub fn keep<T: Element>(result: Result<Matrix<T>>, dst: Outputs) -> Result<()> {
    dst[0].view_mut().copy_from(&result?)
}

pub fn both<'a>(dst: Outputs<'a, '_>) -> [ViewMut<'a, f32>; 2] {
    let [first, second] = dst else { unreachable!() };
    [first.view_mut(), second.view_mut()]
}
