//! Every operation beside a model of it in plain loops, and random programs made of them.

mod call;
mod grid;
mod operand;
mod operations;
mod program;
mod reference;
mod spec;

pub use call::{Call, Form, Leftovers};
pub use operand::{Memory, Operand};
pub use operations::OPERATIONS;
pub use program::Program;
pub use spec::{Content, Role, Size, Spec};
