//! Random programs: operations on views of a pool of matrices, among changes of stream and thread.

use std::sync::{Mutex, MutexGuard};
use std::thread;

use fastrand::Rng;

use super::call::{Call, Form, Leftovers};
use super::operand::{Memory, Operand, Snapshot};
use super::operation::operations as all_operations;
use super::spec::{Content, Role, Size, Spec, Type};
use crate::{Matrix, Order, Result, Stream};

/// Elements in each buffer. With small tiles, that is several tiles of every kernel.
const CAPACITY: usize = 3000;

/// Results are checked this many at a time, so that work piles up on the streams.
const UNCHECKED: usize = 24;

fn new_operand(home: &Stream, rng: &mut Rng, element: Type) -> Result<Operand> {
    let memory = if rng.u8(..3) == 0 { Memory::Host } else { Memory::Device };
    Operand::new(home, rng, element, memory, CAPACITY)
}

/// The work of one thread.
pub struct Program<'a> {
    pub seed: u64,
    pub streams: &'a [Stream],
    /// Matrices that other programs use too. A lock covers a call, and not the work that it queues.
    pub shared: &'a [Mutex<Operand>],
    /// Whether it forgets some things, and drops only the rest.
    pub leaks: bool,
}

impl Program<'_> {
    /// As many buffers of each type as any operation takes, and so few that views often overlap.
    pub fn new_pool(home: &Stream, rng: &mut Rng) -> Result<Vec<Mutex<Operand>>> {
        let elements =
            [[Type::F32; 4].as_slice(), &[Type::F64], &[Type::Bf16; 2], &[Type::I64; 5]].concat();
        elements
            .into_iter()
            .chain([Type::I8, Type::U64])
            .map(|it| new_operand(home, rng, it).map(Mutex::new))
            .collect()
    }

    /// Runs this many operations, and compares the result of each with the model.
    pub fn run(&self, operations: usize) -> Result<()> {
        let (mut rng, home) = (Rng::with_seed(self.seed), &self.streams[0]);
        let own = Self::new_pool(home, &mut rng)?;
        let is_cuda = home.device().to_string().starts_with("cuda");
        let mut run = Run {
            program: self,
            rng,
            pool: own.iter().chain(self.shared).collect(),
            ballast: Matrix::zeros(home, (1, if is_cuda { 1 << 26 } else { 1 }))?,
            unchecked: Vec::new(),
            leftovers: Vec::new(),
        };
        for step in 0..operations {
            run.disturb()?;
            run.call(step)?;
            if run.unchecked.len() >= UNCHECKED {
                run.check()?;
            }
        }
        run.check()?;
        own.iter().try_for_each(|operand| operand.lock().unwrap().check(&("seed", self.seed)))
    }
}

struct Run<'a> {
    program: &'a Program<'a>,
    rng: Rng,
    pool: Vec<&'a Mutex<Operand>>,
    /// Filling it holds a stream up.
    ballast: Matrix<u32>,
    unchecked: Vec<(Snapshot, usize, Call)>,
    leftovers: Leftovers,
}

impl<'a> Run<'a> {
    fn stream(&mut self) -> &'a Stream {
        &self.program.streams[self.rng.usize(..self.program.streams.len())]
    }

    /// An operand that nobody holds. The program's own pool always has one.
    fn take(&mut self, element: Type) -> MutexGuard<'a, Operand> {
        self.rng.shuffle(&mut self.pool);
        let mut free = self.pool.iter().filter_map(|operand| operand.try_lock().ok());
        free.find(|operand| operand.element == element).expect("the pool is large enough")
    }

    fn discard(&mut self, garbage: impl Send) {
        match self.rng.u8(..4) {
            0 if self.program.leaks => std::mem::forget(garbage),
            1 => thread::scope(|scope| drop(scope.spawn(|| drop(garbage)))),
            _ => drop(garbage),
        }
    }

    /// Now and then, does something that must not change any result.
    fn disturb(&mut self) -> Result<()> {
        let element = [Type::F32, Type::F32, Type::Bf16, Type::I64][self.rng.usize(..4)];
        let stream = self.stream();
        match self.rng.u8(..100) {
            0..8 => self.take(element).set_stream(stream)?,
            // The matrix has the only handle to it.
            8 => self.take(element).set_stream(&Stream::new(&stream.device())?)?,
            9..12 => {
                let new = new_operand(stream, &mut self.rng, element)?;
                let old = std::mem::replace(&mut *self.take(element), new);
                self.discard(old);
            }
            12..15 => self.take(element).check(&("seed", self.program.seed))?,
            15..19 => self.ballast.view_mut().on(stream)?.fill(0)?,
            19..23 => {
                let leftovers = std::mem::take(&mut self.leftovers);
                self.discard(leftovers);
            }
            23 => stream.is_idle().map(drop)?,
            _ => {}
        }
        Ok(())
    }

    fn random_call(&mut self) -> Call {
        let rng = &mut self.rng;
        let operation = loop {
            let operation = all_operations().nth(rng.usize(..all_operations().count())).unwrap();
            // These lock pages or start a thread, which takes as long as many other operations.
            let is_slow = operation.name.starts_with(char::is_uppercase);
            if !is_slow || rng.u8(..4) == 0 {
                break operation;
            }
        };
        loop {
            let [rows, len, cols] =
                [(); 3].map(|()| match (CAPACITY as f64).powf(rng.f64()) as usize {
                    extent if rng.u8(..3) == 0 => extent.next_multiple_of(8),
                    extent => extent,
                });
            let (size, form) = (Size { rows, len, cols }, Form::ALL[rng.usize(..Form::ALL.len())]);
            let call = Call { operation, size, form };
            if call.specs().iter().all(|spec| spec.len() <= CAPACITY) {
                return call;
            }
        }
    }

    /// A random view, with what earlier operations left there if that will do.
    fn operand(&mut self, spec: &Spec, form: Form) -> Result<MutexGuard<'a, Operand>> {
        let mut operand = self.take(spec.element);
        let order = if self.rng.u8(..4) == 0 { Order::ColMajor } else { Order::RowMajor };
        operand.select(&mut self.rng, order, spec.shape)?;
        operand.on = self.rng.bool().then(|| self.stream().clone());
        // A late error could go to another thread.
        let may_be_bad = matches!(spec.content, Content::Indices(_)) && form != Form::Checked;
        let keeps_bad_indices = may_be_bad && self.rng.u8(..10) == 0;
        if !keeps_bad_indices && !spec.accepts(&operand.expected()) {
            let (values, stream) = (spec.generate(&mut self.rng), self.stream());
            match self.rng.bool() {
                true => operand.upload(stream, &values)?,
                false => operand.queue_write(stream, &values)?,
            }
        }
        Ok(operand)
    }

    fn call(&mut self, step: usize) -> Result<()> {
        let (call, home) = (self.random_call(), self.stream());
        let specs = call.specs();
        let mut held =
            specs.iter().map(|spec| self.operand(spec, call.form)).collect::<Result<Vec<_>>>()?;
        let mut operands = Vec::from_iter(held.iter_mut().map(|operand| &mut **operand));
        let mut run = || call.run(home, &mut operands);
        self.leftovers.extend(match self.rng.u8(..30) {
            0 => thread::scope(|scope| scope.spawn(run).join().unwrap()),
            _ => run(),
        }?);
        for (operand, _) in held.iter().zip(specs).filter(|(_, spec)| spec.role == Role::Output) {
            let snapshot = operand.snapshot(self.stream())?;
            self.unchecked.push((snapshot, step, call));
        }
        Ok(())
    }

    /// In the order of the calls, each wait would stand in for any that the next call lacks.
    fn check(&mut self) -> Result<()> {
        self.rng.shuffle(&mut self.unchecked);
        self.unchecked.drain(..).try_for_each(|(snapshot, step, call)| {
            snapshot.check(&format_args!("seed {}, step {step}, {call:?}", self.program.seed))
        })
    }
}
