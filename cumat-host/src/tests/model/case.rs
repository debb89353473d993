//! One operation of the table with operands of its own, for the tests that try them all.

use fastrand::Rng;

use crate::tests::model::{Call, Content, Form, Leftovers, Memory, Operand, Role, Size, Spec};
use crate::{Order, Result, Stream};

/// So few indices that those of a swap are usually distinct, and both directions share a launch.
pub const SMALL: Size = Size { rows: 100, len: 4, cols: 8 };

/// Rows that the copy engine takes, on any tuning.
pub const LONG_ROWS: Size = Size { rows: 2, len: 3, cols: 14_336 };

/// The memory of the inputs, and that of the outputs.
pub type Memories = [Memory; 2];

pub const ON_DEVICE: Memories = [Memory::Device, Memory::Device];
pub const FROM_HOST: Memories = [Memory::Host, Memory::Device];
pub const TO_HOST: Memories = [Memory::Device, Memory::Host];

/// Each operation: in the first of `forms`, and in each other that makes a difference to it.
pub fn calls(size: Size, forms: &[Form]) -> impl Iterator<Item = Call> {
    super::operation::operations().flat_map(move |operation| {
        let is_list = |spec: &Spec| is_indices(spec) && spec.role == Role::Input;
        let specs = (operation.operands)(size);
        let (has_list, has_checks) =
            (specs.iter().any(is_list), specs.iter().any(Spec::has_checked_form));
        let differs = move |form: Form| has_list || has_checks && form.has_checked_operands();
        let forms = forms.iter().filter(move |&&form| form == forms[0] || differs(form));
        forms.map(move |&form| Call { operation, size, form })
    })
}

/// Each operation in which the device has something to check.
pub fn checked_calls(size: Size) -> impl Iterator<Item = Call> {
    calls(size, &[Form::Lenient, Form::Checked]).filter(|call| call.form == Form::Checked)
}

pub fn is_indices(spec: &Spec) -> bool {
    matches!(spec.content, Content::Indices(_))
}

pub struct Case {
    pub call: Call,
    pub specs: Vec<Spec>,
    pub operands: Vec<Operand>,
    memories: Memories,
    rng: Rng,
}

impl Case {
    pub fn new(home: &Stream, call: Call, memories: Memories) -> Result<Self> {
        let (specs, rng) = (call.specs(), Rng::with_seed(1));
        let mut case = Self { call, specs, operands: Vec::new(), memories, rng };
        for number in 0..case.specs.len() {
            let operand = case.new_operand(home, number)?;
            case.operands.push(operand);
        }
        Ok(case)
    }

    /// Row-major, between guards, and with values that suit it.
    pub fn new_operand(&mut self, home: &Stream, number: usize) -> Result<Operand> {
        let (spec, rng) = (self.specs[number], &mut self.rng);
        // Of two outputs, the first stays on the device, as in a swap with the host.
        let memory = match spec.role {
            Role::Input => self.memories[0],
            Role::Output if number + 1 == self.specs.len() => self.memories[1],
            _ => Memory::Device,
        };
        let mut operand = Operand::new(home, rng, spec.element, memory, spec.len() + 64)?;
        operand.select(rng, Order::RowMajor, spec.shape)?;
        operand.upload(home, &spec.generate(rng))?;
        Ok(operand)
    }

    /// The numbers of the operands that reach the operation as matrices.
    pub fn matrices(&self) -> Vec<usize> {
        (0..self.specs.len()).filter(|&it| self.call.passes_matrix(&self.specs[it])).collect()
    }

    /// Gives an operand other values: from the host if it can, or else by work on `stream`.
    pub fn upload(&mut self, number: usize, stream: &Stream) -> Result<()> {
        self.operands[number].upload(stream, &self.specs[number].generate(&mut self.rng))
    }

    /// Gives an operand other values, by work on `stream`.
    pub fn queue_write(&mut self, number: usize, stream: &Stream) -> Result<()> {
        self.operands[number].queue_write(stream, &self.specs[number].generate(&mut self.rng))
    }

    pub fn set_stream(&mut self, stream: &Stream) -> Result<()> {
        self.operands.iter_mut().try_for_each(|operand| operand.set_stream(stream))
    }

    pub fn run(&mut self, home: &Stream) -> Result<Leftovers> {
        self.call.run(home, &mut Vec::from_iter(&mut self.operands))
    }

    /// Applies the operation to the model only.
    pub fn expect_a_run(&mut self) {
        let count = self.specs.iter().filter(|spec| spec.role != Role::Output).count();
        let (inputs, outputs) = self.operands.split_at_mut(count);
        let inputs = Vec::from_iter(inputs.iter().map(Operand::expected));
        self.call.apply_model(&inputs, &mut Vec::from_iter(outputs));
    }

    /// Outputs come first: a wait for an input could stand in for one that the operation lacks.
    #[track_caller]
    pub fn check(&self) -> Result<()> {
        for (number, operand) in self.operands.iter().enumerate().rev() {
            operand.check(&(self.call, self.memories, "operand", number))?;
        }
        Ok(())
    }

    #[track_caller]
    pub fn run_and_check(&mut self, home: &Stream) -> Result<()> {
        let _leftovers = self.run(home)?;
        self.check()
    }
}
