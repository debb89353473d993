//! Running one operation on a device and on the model.

use std::any::Any;
use std::cell::RefCell;

use super::grid::Grid;
use super::operand::{Element, Operand};
use super::operation::Operation;
use super::spec::{Content, Role, Size, Spec};
use crate::{AsIndices, Error, Indices, Lenient, Result, Stream, View};

/// How indices are passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Slice,
    Uploaded,
    Snapshot,
    Lenient,
}

impl Form {
    pub const ALL: [Self; 4] = [Self::Slice, Self::Uploaded, Self::Snapshot, Self::Lenient];
}

/// The indices, bags, plans, caches and loaders that calls have made, and whose work may be queued.
pub type Leftovers = Vec<Box<dyn Any + Send>>;

#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub operation: &'static Operation,
    pub size: Size,
    pub form: Form,
}

impl Call {
    pub fn specs(&self) -> Vec<Spec> {
        (self.operation.operands)(self.size)
    }

    /// Whether the device gets the matrix of this operand, and not just its values.
    pub fn passes_matrix(&self, spec: &Spec) -> bool {
        let is_copied = matches!(self.form, Form::Slice | Form::Uploaded);
        spec.role != Role::Slice && !(is_copied && matches!(spec.content, Content::Indices(_)))
    }

    /// Queues the operation, and applies it to the model. `home` is that of the leftovers.
    ///
    /// With a bad index, it asserts the error instead, and the model stays as it was.
    pub fn run(&self, home: &Stream, operands: &mut [&mut Operand]) -> Result<Leftovers> {
        let specs = self.specs();
        let count = specs.iter().take_while(|spec| spec.role != Role::Output).count();
        let (operands, outputs) = operands.split_at_mut(count);
        let operands = Vec::from_iter(operands.iter().map(|operand| &**operand));
        let grids = Vec::from_iter(operands.iter().map(|operand| operand.expected()));
        let Self { operation, size, form } = *self;
        let inputs = Inputs { size, home, form, operands, leftovers: RefCell::default() };
        let result = (operation.run)(&inputs, outputs);

        let bad_indices = Vec::from_iter(specs.iter().zip(&grids).filter_map(|(spec, list)| {
            let Content::Indices(limit) = spec.content else { return None };
            let is_bad = |index: &f64| !(0.0..limit as f64).contains(index);
            let position = list.values.iter().position(is_bad)?;
            let is_checked = form != Form::Lenient || spec.role == Role::Slice;
            is_checked.then_some((position, list.values[position] as i64, limit))
        }));
        if bad_indices.is_empty() {
            result?;
            self.apply_model(&grids, outputs);
        } else {
            // A negative index reaches `exchange_rows` as a large `usize`.
            let is_right = matches!(
                result,
                Err(Error::IndexOutOfRange { operation: name, position, value, limit, .. })
                    if name == operation.name && bad_indices.contains(&(position, value as i64, limit))
            );
            assert!(is_right, "{self:?} gave {result:?} for {bad_indices:?}");
        }
        Ok(inputs.leftovers.into_inner())
    }

    pub fn apply_model(&self, inputs: &[Grid], outputs: &mut [&mut Operand]) {
        let mut results = Vec::from_iter(outputs.iter().map(|output| output.expected()));
        (self.operation.model)(self.size, inputs, &mut results);
        outputs.iter_mut().zip(&results).for_each(|(output, result)| output.expect(result));
    }
}

/// What an operation reads, by the numbers of its operands.
pub struct Inputs<'a> {
    pub size: Size,
    pub home: &'a Stream,
    form: Form,
    operands: Vec<&'a Operand>,
    leftovers: RefCell<Leftovers>,
}

impl<'a> Inputs<'a> {
    pub fn view<T: Element>(&self, number: usize) -> View<'a, T> {
        self.operands[number].view()
    }

    pub fn floats(&self, number: usize) -> View<'a, f32> {
        self.view(number)
    }

    pub fn slice<T: Element>(&self, number: usize) -> Vec<T> {
        self.operands[number].to_slice()
    }

    pub fn indices(&self, number: usize) -> Result<Box<dyn AsIndices + 'a>> {
        let indices = match self.form {
            Form::Slice => return Ok(Box::new(self.slice::<i64>(number))),
            Form::Lenient => return Ok(Box::new(Lenient::new(self.view::<i64>(number))?)),
            Form::Uploaded => Indices::from_slice(self.home, &self.slice::<i64>(number))?,
            Form::Snapshot => Indices::from_matrix(&self.view::<i64>(number))?,
        };
        self.leftovers.borrow_mut().push(Box::new(indices.clone()));
        Ok(Box::new(indices))
    }

    /// Lends `helper` to `work`, and then keeps it as a leftover.
    pub fn with<H: Any + Send, R>(&self, mut helper: H, work: impl FnOnce(&mut H) -> R) -> R {
        let result = work(&mut helper);
        self.leftovers.borrow_mut().push(Box::new(helper));
        result
    }
}
