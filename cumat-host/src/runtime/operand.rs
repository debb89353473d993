//! Matrices as operations see them: without their element type, so that each is compiled once.

use std::fmt;
use std::ops::{Deref, Range};

use super::gpu::Access;
use super::{Buffer, Stream};
use crate::base::{Error, Region, Result, Rule, Shape};

/// Elements that may be read.
#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub buffer: &'a Buffer,
    pub stream: &'a Stream,
    /// It lies within the buffer.
    pub region: Region,
    /// Whether the caller accepts what would otherwise be a late error about it.
    pub is_lenient: bool,
}

/// Elements that may be written, because they come from a matrix that is mutably borrowed, or new.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Output<'a>(Input<'a>);

impl Input<'_> {
    pub fn shape(&self) -> Shape {
        self.region.shape()
    }

    pub fn nrows(&self) -> usize {
        self.shape().0
    }

    pub fn ncols(&self) -> usize {
        self.shape().1
    }

    pub fn t_if(self, transpose: bool) -> Self {
        Self { region: self.region.t_if(transpose), ..self }
    }

    /// A row or a column, as a row.
    pub fn into_row(self, operation: &'static str, what: &str) -> Result<Self> {
        match self.shape() {
            (1, _) => Ok(self),
            (_, 1) => Ok(self.t_if(true)),
            (0, _) | (_, 0) => {
                Ok(Self { region: Region { rows: 1, cols: 0, ..self.region }, ..self })
            }
            (rows, cols) => Err(Error::layout(
                operation,
                format_args!("{what} must be one row or one column, but got {rows} x {cols}"),
            )),
        }
    }

    pub fn block(self, (rows, cols): (Range<u64>, Range<u64>)) -> Self {
        Self { region: self.region.block(rows, cols), ..self }
    }

    /// A GPU's record of a read or a write of these elements. There is none if they have no bytes.
    #[inline]
    pub fn access(&self, write: bool) -> Option<Access> {
        self.buffer.access(&self.region, write)
    }

    /// Blocks until the host may read the elements. Returns their host addresses, if they have any.
    pub fn read_on_host(&self, operation: &'static str) -> Result<Option<Region>> {
        self.on_host(operation, false)
    }

    fn on_host(&self, operation: &'static str, write: bool) -> Result<Option<Region>> {
        let Some(start) = self.buffer.host_address() else { return Ok(None) };
        if let Some(gpu) = self.stream.gpu() {
            // A graph would not repeat what the host does now.
            gpu.check_running(self.stream.id()).map_err(|fault| fault.during(operation))?;
        }
        self.wait(operation, write)?;
        let address = start + (self.region.address - self.buffer.address());
        Ok(Some(Region { address, ..self.region }))
    }

    /// Blocks until no queued work writes these elements, nor, for a `write`, reads them.
    pub fn wait(&self, operation: &'static str, write: bool) -> Result<()> {
        match self.stream.gpu().zip(self.access(write)) {
            Some((gpu, access)) => gpu.wait(&access).map_err(|fault| fault.during(operation)),
            None => Ok(()),
        }
    }

    /// Fails if an open capture stands in the way of any part. A call in several pieces starts so.
    pub fn check_uncaptured(&self, operation: &'static str, write: bool) -> Result<()> {
        match self.stream.gpu().zip(self.access(write)) {
            Some((gpu, it)) => gpu.check_uncaptured(&it).map_err(|fault| fault.during(operation)),
            None => Ok(()),
        }
    }

    /// Whether no queued work writes these elements.
    pub fn is_ready(&self, operation: &'static str) -> Result<bool> {
        match self.stream.gpu().zip(self.access(false)) {
            Some((gpu, read)) => gpu.is_ready(&read).map_err(|fault| fault.during(operation)),
            None => Ok(true),
        }
    }

    /// Makes the home stream wait for conflicting uses, and counts all that is now on it as a use.
    /// This brings another library's work under cumat's ordering.
    pub fn mark_use(&self, operation: &'static str, write: bool) -> Result<()> {
        let Some(gpu) = self.stream.gpu() else { return Ok(()) };
        gpu.mark(self.stream.id(), self.access(write)).map_err(|fault| fault.during(operation))
    }
}

/// Options that hold a matrix show only its shape.
impl fmt::Debug for Input<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{} x {}>", self.nrows(), self.ncols())
    }
}

impl<'a> Output<'a> {
    /// # Safety
    /// Nothing else reaches these elements while the result, or a copy of it, is in use.
    pub unsafe fn new(elements: Input<'a>) -> Self {
        Self(elements)
    }

    pub fn t_if(self, transpose: bool) -> Self {
        Self(self.0.t_if(transpose))
    }

    pub fn lenient(self) -> Self {
        Self(Input { is_lenient: true, ..self.0 })
    }

    /// The rule that it holds all results, unless it is lenient or holds the `most` that there can be.
    pub fn room_for(&self, what: &'static str, room: usize, most: usize) -> Option<Rule> {
        (!self.is_lenient && room < most).then_some(Rule::Room { room, what })
    }

    /// A row or a column, as a row.
    pub fn into_row(self, operation: &'static str, what: &str) -> Result<Self> {
        self.0.into_row(operation, what).map(Self)
    }

    pub fn block(self, block: (Range<u64>, Range<u64>)) -> Self {
        Self(self.0.block(block))
    }

    /// The bytes of elements that have no gaps, as one row.
    pub fn into_bytes(self) -> Self {
        let Region { address, rows, on_host, .. } = self.region;
        let bytes = if self.region.is_empty() { 0 } else { rows * self.region.row_bytes() };
        Self(Input {
            region: Region { on_host, ..Region::dense(address, (1, bytes), 1) },
            ..self.0
        })
    }

    /// Like [`Input::read_on_host`], for a write.
    pub fn write_on_host(&self, operation: &'static str) -> Result<Option<Region>> {
        self.0.on_host(operation, true)
    }
}

impl<'a> Deref for Output<'a> {
    type Target = Input<'a>;

    fn deref(&self) -> &Input<'a> {
        &self.0
    }
}
