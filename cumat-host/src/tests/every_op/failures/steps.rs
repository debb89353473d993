//! The paths that the registered operations do not take: stages, chunks, the copy engine and the like.
//! The operands are small enough to run thousands of times.

use crate::{
    Align, Bags, CachedTable, Device, HostMatrix, Indices, Loader, LoaderOptions, Matrix, PackPlan,
    PageableTable, Pod, Pool, Result, Scan, Stream, View, concat_cols, concat_rows_into, f16,
};

const ROWS: usize = 48;
const COLS: usize = 32;
const SHAPE: (usize, usize) = (ROWS, COLS);

/// A permutation of the rows.
const ORDER: [usize; ROWS] = rows(7);
/// Each of a few rows, several times.
const REPEATS: [usize; ROWS] = rows(8);

const fn rows(step: usize) -> [usize; ROWS] {
    let (mut rows, mut i) = ([0; ROWS], 0);
    while i < ROWS {
        rows[i] = (i * step + 3) % ROWS;
        i += 1;
    }
    rows
}

/// Small whole numbers, which every device sums exactly.
fn numbers(salt: usize) -> Vec<f32> {
    (0..ROWS * COLS).map(|i| ((i * salt + i / COLS) % 31) as f32).collect()
}

pub(super) struct Operands {
    device: Device,
    table: Matrix<f32>,
    host: HostMatrix<f32>,
    /// It has a stream of its own.
    dst: Matrix<f32>,
    slice: Vec<f32>,
    /// The bytes of a result that a step has allocated.
    made: Vec<u8>,
}

impl Operands {
    /// The device is left with work in flight, and with no staging buffers or scratch.
    pub fn new(device: &Device) -> Result<Self> {
        let host = HostMatrix::from_vec(device, SHAPE, numbers(3))?;
        let (table, mut dst) = (host.to_matrix()?, Matrix::zeros(&Stream::new(device)?, SHAPE)?);
        dst.rows_mut(1..)?.copy_from(&table.rows(..ROWS - 1)?)?;
        Ok(Self { device: device.clone(), table, host, dst, slice: numbers(5), made: Vec::new() })
    }

    /// All that a step can change.
    pub fn contents(&self) -> Result<([Vec<f32>; 3], Vec<u8>)> {
        Ok(([self.host.to_vec()?, self.dst.to_vec()?, self.slice.clone()], self.made.clone()))
    }

    fn keep<T: Pod>(&mut self, result: Matrix<T>) -> Result<()> {
        self.made = bytemuck::cast_slice(&result.to_vec()?).to_vec();
        Ok(())
    }

    /// Too many for a table in the kernel's parameters.
    fn plan<T: Pod>(&self) -> Result<PackPlan<T>> {
        PackPlan::new(&self.device, &[(1, COLS); ROWS], Align::NONE)
    }

    fn bags(&self) -> Result<Bags> {
        Bags::from_slice(&self.device, &[0, 1, 1, 200])
    }
}

fn each_row(matrix: &Matrix<f32>) -> Result<Vec<View<'_, f32>>> {
    (0..ROWS).map(|row| matrix.row(row)).collect()
}

/// Only its last call changes the operands.
pub(super) type Step = fn(&mut Operands) -> Result<()>;

pub(super) const STEPS: &[(&str, Step)] = &[
    ("zeros", |it| it.keep(Matrix::<f32>::zeros(&it.device, (2, 3))?)),
    ("from_slice", |it| it.keep(Matrix::from_slice(&it.device, SHAPE, &it.slice)?)),
    ("host zeros", |it| it.dst.copy_from(&HostMatrix::zeros(&it.device, SHAPE)?)),
    ("upload", |it| it.dst.copy_from_slice(&it.slice)),
    ("upload by columns", |it| it.dst.t_mut().copy_from_slice(&it.slice)),
    ("upload in parts of rows", |it| it.dst.reshape_mut((2, 768))?.copy_from_slice(&it.slice)),
    ("download", |it| it.table.copy_to_slice(&mut it.slice)),
    ("download in parts of rows", |it| it.table.reshape((2, 768))?.copy_to_slice(&mut it.slice)),
    ("copy to the host", |it| it.host.copy_from(&it.dst)),
    ("write on the host", |it| it.host.copy_from_slice(&it.slice)),
    ("fill through scratch", |it| {
        let mut matrix = Matrix::zeros(&it.device, (2, 2))?;
        matrix.fill([1u8, 2, 3])?;
        it.keep(matrix)
    }),
    ("gather by a snapshot", |it| {
        let indices = Indices::from_matrix(&Matrix::from_slice(&it.device, (1, ROWS), &ORDER)?)?;
        it.table.gather_rows_into(&indices, &mut it.dst)
    }),
    ("gather by floats", |it| {
        it.keep(it.table.gather_rows(&Indices::from_floats(&it.table.block(..1, ..4)?)?)?)
    }),
    ("fetch", |it| it.host.cols(..5)?.gather_rows_into(&ORDER, &mut it.dst.cols_mut(..5)?)),
    ("fetch by the engine", |it| it.host.gather_rows_into(&ORDER, &mut it.dst)),
    ("fetch from a slice", |it| it.dst.gather_rows_from_slice(&it.slice, &ORDER)),
    ("fetch one chunk", |it| it.dst.row_mut(0)?.gather_rows_from_slice(&it.slice, &[3])),
    ("scaled fetch", |it| it.host.gather_rows_scaled_into(&ORDER, 2.0, &mut it.dst)),
    ("scaled from a slice", |it| it.dst.gather_rows_scaled_from_slice(&it.slice, &ORDER, 2.0)),
    ("scatter", |it| it.dst.scatter_rows(&REPEATS, &it.table)),
    ("scatter by the engine", |it| it.host.scatter_rows(&ORDER, &it.dst)),
    ("copy rows", |it| it.dst.copy_rows(&[1, 1, 0], &it.table, &[4, 5, 6])),
    ("swap at once", |it| it.dst.exchange_rows(&mut it.host, &[(0, 1)], &[(2, 3)])),
    ("swap in turn", |it| it.dst.exchange_rows(&mut it.host, &[(0, 1)], &[(1, 2), (3, 0)])),
    ("scatter-add", |it| it.dst.scatter_add_rows(&REPEATS, &it.table, 2.0)),
    ("pool", |it| {
        let bags = it.bags()?;
        it.table.gather_rows_pooled_into(&[7; 200], &bags, Pool::sum(), &mut it.dst.rows_mut(..3)?)
    }),
    ("scan into the other order", |it| {
        let mut dst = it.dst.reshape_mut((COLS, ROWS))?.t_mut();
        it.table.prefix_sum_into(Scan::down_cols(), &mut dst)
    }),
    ("scan a long line", |it| {
        let sums = concat_cols(&[it.table.reshape((1, ROWS * COLS))?; 6])?;
        it.keep(sums.prefix_sum(Scan::along_rows().reverse())?.cols(..4)?.to_matrix()?)
    }),
    ("concat rows", |it| concat_rows_into(&each_row(&it.table)?, &mut it.dst)),
    ("pack twice", |it| {
        let (plan, parts) = (it.plan()?, each_row(&it.table)?);
        let mut packed = plan.pack(&parts)?;
        plan.pack_into(&parts, &mut packed)?;
        it.dst.copy_from(&packed.reshape(SHAPE)?)
    }),
    ("unpack", |it| {
        let plan = PackPlan::from_ranges(&it.device, &[1..4, 9..COLS])?;
        it.keep(concat_cols(&plan.unpack(&it.table.row(0)?)?)?)
    }),
    ("pack scaled", |it| it.keep(it.plan::<f16>()?.pack_scaled(&each_row(&it.table)?, 0.5)?)),
    ("cache", |it| {
        let mut cache = CachedTable::new(HostMatrix::from_vec(&it.device, (4, 2), vec![1; 8])?);
        // Whether or not these find memory, the gather must be right.
        let _ = cache.set_hot_rows(&[2, 1]);
        cache.update(|table| table.row_mut(2)?.fill(9))?;
        it.keep(cache.gather_rows(&[2, 0, 1])?)
    }),
    ("loader", |it| {
        let pageable = PageableTable::new((6, 2), it.slice[..12].to_vec())?;
        let locked = HostMatrix::from_vec(&it.device, (6, 1), it.slice[..6].to_vec())?;
        let mut values = Vec::new();
        for batch in Loader::new(&it.device, (pageable, locked), LoaderOptions::new(2).prefetch(1))?
        {
            let batch = batch?;
            values.extend([batch.matrices().0.to_vec()?, batch.matrices().1.to_vec()?].concat());
        }
        it.made = bytemuck::cast_slice(&values).to_vec();
        Ok(())
    }),
    ("time", |it| Stream::new(&it.device)?.time(|| it.dst.fill(1.0)).map(drop)),
    ("poll and release", |it| {
        it.dst.is_ready()?;
        it.dst.stream().is_idle()?;
        it.device.release_unused_memory()
    }),
];
