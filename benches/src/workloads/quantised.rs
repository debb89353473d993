//! Quantised rows: writing them, and reading them by index.

use cumat::quantised::{Code, Format};
use cumat::storage::Storage;
use cumat::{Castable, F8E4M3, HostMatrix, MatrixBase, Packed, Per, Pool, Quantised, Scales, bf16};
use rayon::prelude::*;

use super::prelude::*;

/// How rows are stored.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Stored {
    /// With a scale for each [`GROUP`] columns.
    Fp8,
    /// With a scale for each row.
    I8,
    Packed8,
    Packed4,
}

const GROUP: usize = 128;

/// A table repeats this many random rows. Making more would take longer than the timing, and changes no address.
const DISTINCT_ROWS: usize = 65_521;

/// Evaluates the body with the type of the codes, and the scheme that `quantise` takes for them.
macro_rules! with_code {
    ($stored:expr, |$Q:ident, $scheme:ident| $body:expr) => {
        with_code!($stored, $Q, $scheme, $body; Fp8: F8E4M3 = Per::Cols(GROUP), I8: i8 = Per::Row,
            Packed8: u8 = Packed::Bits8, Packed4: u8 = Packed::Bits4)
    };
    ($stored:expr, $Q:ident, $scheme:ident, $body:expr; $($name:ident: $code:ty = $value:expr),+) => {
        match $stored {
            $(Stored::$name => {
                type $Q = $code;
                let $scheme = $value;
                $body
            })+
        }
    };
}

impl Stored {
    /// Those of the codes and the scales.
    pub fn row_bytes(self, cols: usize) -> usize {
        match self {
            Self::Fp8 => cols + 4 * cols.div_ceil(GROUP),
            Self::I8 => cols + 4,
            Self::Packed8 => cols + 8,
            Self::Packed4 => cols / 2 + 4,
        }
    }

    /// The most that storing changes a value by, in a row whose largest magnitude is one.
    fn error(self) -> f64 {
        match self {
            Self::Fp8 => 16.1 / 448.0,
            Self::I8 | Self::Packed8 => 0.51 / 127.0,
            Self::Packed4 => 1.05 / 15.0,
        }
    }

    /// Fails unless the `found` rows are as near to the `exact` ones as this can store them.
    fn check<T: Scalar>(self, found: &[f32], exact: &[T], cols: usize) -> Result<()> {
        let wrong =
            found.par_chunks(cols).zip(exact.par_chunks(cols)).position_any(|(found, exact)| {
                let slack =
                    self.error() * exact.iter().fold(0.0, |most, it| it.widen().abs().max(most));
                !found
                    .iter()
                    .zip(exact)
                    .all(|(found, exact)| (found.widen() - exact.widen()).abs() <= slack)
            });
        ensure!(found.len() == exact.len() && wrong.is_none(), "row {wrong:?} is wrong");
        Ok(())
    }
}

/// A copy that finds its scales.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct Quantise {
    pub src: Operand,
    pub stored: Stored,
}

impl Workload for Quantise {
    fn bytes(&self) -> usize {
        self.src.bytes() + self.src.shape.0 * self.stored.row_bytes(self.src.shape.1)
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        with_one_of!([Bf16 = bf16, F32 = f32], self.src.element, |T| {
            with_code!(self.stored, |Q, scheme| self.prepare_as::<T, Q>(device, scheme))
        })
    }
}

impl Quantise {
    fn prepare_as<T: Scalar + Castable, Q: Code>(
        self,
        device: &Device,
        scheme: Q::Scheme,
    ) -> Result<Job> {
        let src = self.src.matrix::<T>(device)?;
        let mut dst = src.quantise::<Q>(scheme)?;
        dst.codes_mut().fill(Q::zeroed())?;
        job!(|step| match step {
            Reuse => src.quantise_into(&mut dst)?,
            Allocate => _ = src.quantise::<Q>(scheme)?,
            Check =>
                self.stored.check(&dst.dequantise()?.to_vec()?, &src.to_vec()?, src.ncols())?,
        })
    }
}

/// What is made of the picked rows.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Reading {
    Gather,
    /// The sums of bags of this many.
    Pool(usize),
    /// From page-locked memory. Each call starts from a plain slice of indices, and waits for its rows.
    Fetch,
}

/// Reads rows of a quantised table.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct Dequantise {
    /// Its values. Results have their type.
    pub table: Operand,
    pub stored: Stored,
    pub picks: Picks,
    pub reading: Reading,
}

impl Workload for Dequantise {
    fn bytes(&self) -> usize {
        let results =
            if self.reading == Reading::Fetch { 0 } else { self.picks.len.div_ceil(self.bag()) };
        self.picks.len * self.stored.row_bytes(self.table.shape.1)
            + results * self.table.row_bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        with_one_of!([Bf16 = bf16, F32 = f32], self.table.element, |T| {
            with_code!(self.stored, |Q, scheme| self.prepare_as::<T, Q>(device, scheme))
        })
    }
}

/// The format of a table whose rows are those of another at some indices.
trait Repeated: Sized {
    fn repeated(self, rows: &Matrix<u32>) -> Result<Self>;
}

impl Repeated for Packed {
    fn repeated(self, _: &Matrix<u32>) -> Result<Self> {
        Ok(self)
    }
}

impl Repeated for Scales<Matrix<f32>> {
    fn repeated(self, rows: &Matrix<u32>) -> Result<Self> {
        Ok(Self::given(self.matrix().gather_rows(rows)?, self.per()))
    }
}

impl Dequantise {
    fn bag(self) -> usize {
        if let Reading::Pool(bag) = self.reading { bag } else { 1 }
    }

    fn prepare_as<T: Scalar + Castable, Q: Code<Format: Repeated>>(
        self,
        device: &Device,
        scheme: Q::Scheme,
    ) -> Result<Job> {
        let (rows, cols) = self.table.shape;
        let distinct = self.table.shaped((rows.min(DISTINCT_ROWS), cols)).matrix::<f32>(device)?;
        let few = distinct.quantise::<Q>(scheme)?;
        let values = few.dequantise()?.to_vec()?;
        self.stored.check(&values, &distinct.to_vec()?, cols)?;

        let sources = Vec::from_iter((0..rows).map(|row| (row % DISTINCT_ROWS) as u32));
        let (sources, (codes, format)) =
            (Matrix::from_slice(device, (rows, 1), &sources)?, few.into_parts());
        let (codes, format) = (codes.gather_rows(&sources)?, format.repeated(&sources)?);
        if self.reading != Reading::Fetch {
            return self.job::<T, Q, _>(Quantised::new(codes, format)?, values);
        }
        let mut on_host = HostMatrix::zeros(device, codes.shape())?;
        on_host.copy_from(&codes)?;
        self.job::<T, Q, _>(Quantised::new(on_host, format)?, values)
    }

    /// `values` are those of the distinct rows.
    fn job<T: Scalar + Castable, Q: Code, S: Storage + 'static>(
        self,
        table: Quantised<MatrixBase<Q, S>, impl Format<Q> + 'static>,
        values: Vec<f32>,
    ) -> Result<Job> {
        let (device, picks, cols) = (table.codes().device(), self.picks.host(), self.table.shape.1);
        let list = cumat::Indices::from_slice(&device, &picks)?;
        let bags = Lookup::Prepared.bags(&device, picks.len(), self.bag())?;
        let mut dst = Matrix::<T>::zeros(&device, (bags.len(), cols))?;
        job!(|step| match (step, self.reading) {
            (Reuse, Reading::Gather) => table.gather_rows_into(&list, &mut dst)?,
            (Reuse, Reading::Pool(_)) =>
                table.gather_rows_pooled_into(&list, &bags, Pool::sum(), &mut dst)?,
            (Reuse, Reading::Fetch) =>
                table.gather_rows_into(&picks, &mut dst).and_then(|()| dst.wait())?,
            (Allocate, Reading::Pool(_)) =>
                _ = table.gather_rows_pooled::<T>(&list, &bags, Pool::sum())?,
            (Allocate, _) => _ = table.gather_rows::<T>(&list)?,
            (Check, _) => {
                let (found, tolerance) =
                    (dst.to_vec()?, if size_of::<T>() == 2 { 4e-3 } else { 1e-5 });
                let wrong = found.par_chunks(cols).zip(picks.par_chunks(self.bag())).position_any(
                    |(row, bag)| {
                        !(0..cols).all(|col| {
                            let terms = bag.iter().map(|&pick| {
                                values[pick as usize % DISTINCT_ROWS * cols + col].widen()
                            });
                            let slack = tolerance * terms.clone().map(f64::abs).sum::<f64>();
                            (row[col].widen() - terms.sum::<f64>()).abs() <= slack
                        })
                    },
                );
                ensure!(wrong.is_none(), "row {wrong:?} is wrong");
            }
        })
    }
}
