//! Running one operation on a device and on the model.

use std::any::Any;
use std::cell::RefCell;

use super::grid::Grid;
use super::operand::{Element, Operand};
use super::operation::Operation;
use super::spec::{Content, Role, Size, Spec};
use crate::runtime::gpu::recorder::Switch;
use crate::{AsIndices, Bags, Error, Indices, Lenient, Matrix, Result, Stream, View, ViewMut};

/// How indices are passed. In all forms but `Checked`, ids, offsets and destinations are lenient.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Slice,
    Uploaded,
    Snapshot,
    Lenient,
    /// As a plain matrix. Bags are made on the device, and any fault is a late error.
    Checked,
    /// With the operands of `Checked`, each marked as lenient.
    Marked,
}

impl Form {
    pub const ALL: [Self; 5] =
        [Self::Slice, Self::Uploaded, Self::Snapshot, Self::Lenient, Self::Checked];

    /// Those that give no late error, which another test on the same GPU could get.
    pub const NEVER_LATE: [Self; 4] = [Self::Slice, Self::Uploaded, Self::Snapshot, Self::Lenient];

    pub fn has_checked_operands(self) -> bool {
        matches!(self, Self::Checked | Self::Marked)
    }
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
        let specs = (self.operation.operands)(self.size).into_iter();
        specs
            .map(|it| if self.form.has_checked_operands() { it.into_checked() } else { it })
            .collect()
    }

    /// Whether the device gets the matrix of this operand, and not just its values.
    pub fn passes_matrix(&self, spec: &Spec) -> bool {
        let is_copied = matches!(self.form, Form::Slice | Form::Uploaded);
        spec.role != Role::Slice && !(is_copied && matches!(spec.content, Content::Indices(_)))
    }

    /// Queues the operation, and applies it to the model. `home` is that of the leftovers.
    ///
    /// With a bad index, it asserts the error instead, and the model stays as it was. If that may be
    /// a late one, it waits for it, and mends the outputs.
    pub fn run(&self, home: &Stream, operands: &mut [&mut Operand]) -> Result<Leftovers> {
        let specs = self.specs();
        let count = specs.iter().take_while(|spec| spec.role != Role::Output).count();
        let (operands, outputs) = operands.split_at_mut(count);
        let operands = Vec::from_iter(operands.iter().map(|operand| &**operand));
        let grids = Vec::from_iter(operands.iter().map(|operand| operand.expected()));
        let Self { operation, size, form } = *self;
        let inputs = Inputs { size, home, form, operands, leftovers: RefCell::default() };
        let mut result = (operation.run)(&inputs, outputs);

        let bad_indices = Vec::from_iter(specs.iter().zip(&grids).filter_map(|(spec, list)| {
            let (least, limit) = match spec.content {
                Content::Indices(limit) => (0.0, limit),
                Content::Ids(limit) => (-1.0, limit),
                _ => return None,
            };
            let is_bad = |index: &f64| !(least..limit as f64).contains(index);
            let position = list.values.iter().position(is_bad)?;
            let is_checked =
                !matches!(form, Form::Lenient | Form::Marked) || spec.role == Role::Slice;
            is_checked.then_some((position, list.values[position] as i64, limit))
        }));
        if bad_indices.is_empty() {
            result?;
            self.apply_model(&grids, outputs);
        } else {
            if form == Form::Checked {
                result = result.and_then(|()| home.device().synchronize());
                outputs.iter_mut().try_for_each(|it| it.upload(home, &it.expected()))?;
            }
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

    /// An input that is lenient, unless the form is checked.
    pub fn marked<T: Element>(&self, number: usize) -> View<'a, T> {
        if self.form == Form::Checked { self.view(number) } else { self.view(number).lenient() }
    }

    /// The same for an output.
    pub fn room<'b, T: Element>(&self, output: &'b mut Operand) -> ViewMut<'b, T> {
        if self.form == Form::Checked { output.view_mut() } else { output.view_mut().lenient() }
    }

    /// Makes a helper now, even if the call is being recorded into a graph of cumat's own.
    pub fn made<H>(&self, make: impl FnOnce(&Stream) -> H) -> H {
        let _now = Switch::off();
        make(self.home)
    }

    pub fn bags(&self, offsets: &[usize]) -> Result<Bags> {
        let _now = Switch::off();
        if !self.form.has_checked_operands() {
            return Bags::from_slice(self.home, offsets);
        }
        let row = Matrix::from_slice(self.home, (1, offsets.len()), offsets)?;
        Bags::from_offsets(&if self.form == Form::Marked {
            row.view().lenient()
        } else {
            row.view()
        })
    }

    pub fn slice<T: Element>(&self, number: usize) -> Vec<T> {
        self.operands[number].to_slice()
    }

    pub fn indices(&self, number: usize) -> Result<Box<dyn AsIndices + 'a>> {
        let indices = match self.form {
            Form::Slice => return Ok(Box::new(self.slice::<i64>(number))),
            Form::Lenient => return Ok(Box::new(Lenient::new(self.view::<i64>(number))?)),
            Form::Checked | Form::Marked => return Ok(Box::new(self.marked::<i64>(number))),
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
