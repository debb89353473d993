//! Copies and gathers from a quantised table.

mod cpu;
mod plan;

use cumat_kernels::index::Index;

use super::encoding::{Encoded, Encoding};
use super::{Codes, Format, Quantised};
use crate::base::number::ElementType;
use crate::base::{Region, Result};
use crate::indices::{AsIndices, IndexSource};
use crate::matrix::{AsViewMut, Matrix, output};
use crate::ops::copy::scaled::Castable;
use crate::ops::rows::gather::Table;
use crate::ops::rows::hot_rows::HotRows;
use crate::runtime::{Call, Destination};

impl<C: Codes, F: Format<C::Code>> Quantised<C, F> {
    /// A row-major matrix whose row `i` has the values of row `indices[i]`. A [`Lenient`](crate::Lenient) index that
    /// is out of range gives zeros.
    ///
    /// From host memory, rows cross PCIe as they are stored. Keep [`Scales`](crate::Scales) on the device.
    ///
    /// # Errors
    /// If an index is out of range or on another device, or the result does not fit in memory.
    pub fn gather_rows<U: Castable>(
        &self,
        indices: &(impl AsIndices + ?Sized),
    ) -> Result<Matrix<U>> {
        self.decoding::<U>("Quantised::gather_rows", Some(IndexSource::of(indices)))?.into_new()
    }

    /// Like [`gather_rows`](Self::gather_rows), into `dst`.
    ///
    /// # Errors
    /// If an index is out of range, `dst` has the wrong shape, or devices differ.
    pub fn gather_rows_into<U: Castable>(
        &self,
        indices: &(impl AsIndices + ?Sized),
        dst: &mut impl AsViewMut<U>,
    ) -> Result<()> {
        self.decoding::<U>("Quantised::gather_rows_into", Some(IndexSource::of(indices)))?
            .write(output(dst).into())
    }

    /// A row-major matrix with all its values.
    ///
    /// # Errors
    /// If the result does not fit in memory.
    #[doc(alias("dequantize", "unpack"))]
    pub fn dequantise<U: Castable>(&self) -> Result<Matrix<U>> {
        self.decoding::<U>("Quantised::dequantise", None)?.into_new()
    }

    /// Like [`dequantise`](Self::dequantise), into `dst`.
    ///
    /// # Errors
    /// If the shapes or the devices differ.
    pub fn dequantise_into<U: Castable>(&self, dst: &mut impl AsViewMut<U>) -> Result<()> {
        self.decoding::<U>("Quantised::dequantise_into", None)?.write(output(dst).into())
    }

    fn decoding<'a, U: Castable>(
        &'a self,
        operation: &'static str,
        indices: Option<IndexSource<'a>>,
    ) -> Result<Decoding<'a>> {
        let (table, encoding) = self.as_table(operation)?;
        Ok(Decoding { operation, table, encoding, indices, result: U::TYPE })
    }
}

/// A copy or a gather, without its types.
#[derive(Clone, Copy)]
struct Decoding<'a> {
    operation: &'static str,
    table: Table<'a>,
    encoding: Encoding<'a>,
    indices: Option<IndexSource<'a>>,
    result: ElementType,
}

/// Its operands. `dst` has the table's columns, and a row for each member. It is not empty when this runs.
#[derive(Clone, Copy)]
struct Job {
    table: Encoded,
    members: Index,
    dst: Region,
    result: ElementType,
}

impl Decoding<'_> {
    fn shape(&self) -> (usize, usize) {
        let (rows, bytes) = self.table.rows.shape();
        (self.indices.map_or(rows, IndexSource::len), self.encoding.ncols(bytes))
    }

    fn into_new<U: Castable>(self) -> Result<Matrix<U>> {
        let (home, write) = (self.table.rows.stream, &mut |dst: Destination| self.write(dst));
        // SAFETY: a gather writes every element.
        unsafe { Matrix::build_late(self.operation, home, self.shape(), write) }
    }

    fn write(self, dst: Destination) -> Result<()> {
        let mut call = Call::on(self.operation, dst.stream);
        let codes = call.read(self.table.rows)?;
        let table = self.encoding.read_in(&mut call, codes)?;
        dst.check_shape(self.operation, self.shape())?;
        let indices = self.indices.map(|it| it.check(&call, codes.shape().0)).transpose()?;
        let dst = call.write(dst.open()?)?;
        let members = indices.as_ref().map_or(Ok(Index::IDENTITY), |it| it.read_in(&mut call))?;
        let cache = HotRows::read_in(self.table.hot.filter(|_| indices.is_some()), &mut call)?;
        let job = Job { table, members, dst, result: self.result };
        // SAFETY: the shapes are as `Job` says, `dst` has items of that type, and members are checked.
        unsafe { call.run(|steps| plan::decode(steps, &job, cache), || cpu::decode(&job)) }
    }
}
