//! The frame in which every operation runs beside a model of it in plain loops.

mod call;
pub mod case;
pub mod formula;
mod grid;
mod operand;
pub mod operation;
mod program;
pub mod reference;
mod spec;

pub use call::{Call, Form, Inputs, Leftovers};
pub use grid::Grid;
pub use operand::{Memory, Operand};
pub use program::Program;
pub use spec::{Content, Role, Size, Spec, Type};
