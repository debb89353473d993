//! The calls that can be drawn. A new operation needs an entry in [`OPERATIONS`], an arm here, and one
//! in `peers/random_calls.py`.

use anyhow::{Result, bail};
use cumat::Direction::Descending;
use cumat::{
    Align, Bags, Castable, Draw, Gradient, Lenient, MaskElement, Matrix, PackPlan, Pod, Pool,
    Random, Scan, Searchable, Side, Sortable, Summable, View, bf16,
};

use crate::data::Data;
use Element::*;

#[derive(Clone, Copy, Debug)]
pub enum Element {
    U8,
    Bf16,
    F32,
    F64,
    I32,
    I64,
}

impl Element {
    pub fn bytes(self) -> usize {
        match self {
            U8 => 1,
            Bf16 => 2,
            F32 | I32 => 4,
            F64 | I64 => 8,
        }
    }
}

const SIZES: &[Element] = &[U8, Bf16, F32, F64];
const NUMBERS: &[Element] = &[Bf16, F32, F64, I32, I64];
const FLOATS: &[Element] = &[Bf16, F32, F64];

/// Also in `peers/random_calls.py`.
const EXPERTS: usize = 64;

/// Each operation, with the elements that it is drawn with.
pub const OPERATIONS: &[(&str, &[Element])] = &[
    ("copy", SIZES),
    ("transpose", SIZES),
    ("gather", SIZES),
    ("gather_cols", SIZES),
    ("take_along", SIZES),
    ("scatter", SIZES),
    ("copy_within", SIZES),
    ("concat_rows", SIZES),
    ("concat_cols", SIZES),
    ("pack", SIZES),
    ("nonzero", SIZES),
    ("scatter_add", NUMBERS),
    ("pool", FLOATS),
    ("pool_gradient", FLOATS),
    ("sum_by_key", FLOATS),
    ("scan", NUMBERS),
    ("scan_down", NUMBERS),
    ("search", NUMBERS),
    ("argsort", NUMBERS),
    ("top_k", NUMBERS),
    ("argmax", NUMBERS),
    ("dispatch", SIZES),
    ("combine", &[Bf16, F32]),
    ("cast", &[F32]),
    ("sample", &[F32]),
    ("draw", &[F32]),
    ("draw_filtered", &[F32]),
    ("uniform", &[F32]),
    ("upload", &[F32]),
    ("download", &[F32]),
    ("fetch", &[F32]),
    ("unique", &[I64]),
    ("bincount", &[I64]),
    ("group_by", &[I64]),
    ("arange", &[I64]),
    ("bag_ids", &[I64]),
    ("gather_bags", SIZES),
    ("pad_bags", SIZES),
];

/// An operation on a matrix of `rows` x `cols`.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    pub operation: &'static str,
    pub element: Element,
    pub rows: usize,
    pub cols: usize,
    /// Up to 1,024, and at most `cols`: a `k`, a number of queries, or the length of a bag.
    pub few: usize,
}

pub type Timed<'a> = Box<dyn FnMut() -> cumat::Result<()> + 'a>;

/// The result is dropped at once, as it is on PyTorch's side.
fn timed<'a, R>(mut call: impl FnMut() -> cumat::Result<R> + 'a) -> Timed<'a> {
    Box::new(move || call().map(drop))
}

impl Call {
    pub fn prepare(self, data: &Data) -> Result<Timed<'_>> {
        match self.element {
            U8 => self.on_any(data, self.view(&data.u8)?),
            Bf16 => self.on_castable(data, self.view(&data.bf16)?),
            F32 => self.on_f32(data),
            F64 => self.on_numbers(data, self.view(&data.f64)?),
            I32 => self.on_numbers(data, self.view(&data.i32)?),
            I64 => self.on_i64(data),
        }
    }

    fn view<T: Pod>(self, row: &Matrix<T>) -> Result<View<'_, T>> {
        Ok(row.cols(..self.rows * self.cols)?.reshape((self.rows, self.cols))?)
    }

    /// Bags of `few` rows, and a last one of what is left, from lengths on the device.
    fn bags(self, data: &Data, len: usize) -> Result<Bags> {
        let lengths = Vec::from_iter((0..len).step_by(self.few).map(|at| self.few.min(len - at)));
        Ok(Bags::from_lengths(&Matrix::from_slice(&data.device, (1, lengths.len()), &lengths)?)?)
    }

    fn on_f32(self, data: &Data) -> Result<Timed<'_>> {
        let (Self { rows, cols, .. }, src) = (self, self.view(&data.f32)?);
        Ok(match self.operation {
            "cast" => timed(move || src.scaled::<bf16>(1.0)),
            "sample" => {
                let uniforms = data.f32.cols(..rows)?.t();
                timed(move || src.sample(&uniforms))
            }
            "draw" | "draw_filtered" => {
                let filtered = Draw::new().top_k(self.few).top_p(0.9);
                let options = if self.operation == "draw" { Draw::new() } else { filtered };
                let mut state = Matrix::zeros(&data.device, (1, 2))?;
                timed(move || src.draw::<i64>(options, Random::philox(&mut state)))
            }
            "uniform" => {
                let (mut dst, mut state) = (src.to_matrix()?, Matrix::zeros(&data.device, (1, 2))?);
                timed(move || dst.fill_uniform(&mut state))
            }
            "upload" => timed(move || {
                Matrix::from_slice(&data.device, (rows, cols), &data.pageable[..rows * cols])
            }),
            "download" => timed(move || src.to_vec()),
            "fetch" => {
                let table = data.page_locked.cols(..rows * cols)?.reshape((rows, cols))?;
                let picks = data.indices(rows, rows)?.to_vec()?;
                timed(move || table.gather_rows(&picks))
            }
            _ => self.on_castable(data, src)?,
        })
    }

    /// Tokens and their choices among [`EXPERTS`], which together are at most the rows.
    fn routes(self) -> (usize, usize) {
        let choices = (1 + self.few % 8).min(self.rows);
        (self.rows / choices, choices)
    }

    fn on_castable<'a, T>(self, data: &'a Data, src: View<'a, T>) -> Result<Timed<'a>>
    where
        T: Castable + Summable<Accumulator: From<u8>> + Sortable + Searchable + MaskElement,
    {
        Ok(match self.operation {
            "combine" => {
                let routes @ (tokens, choices) = self.routes();
                let picks = data.indices(tokens * choices, self.rows)?;
                let mut weights = Matrix::zeros(&data.device, routes)?;
                weights.fill(0.5)?;
                timed(move || src.combine_rows(&picks.reshape(routes)?, &weights))
            }
            _ => self.on_numbers(data, src)?,
        })
    }

    /// Keys are under `cols`.
    fn on_i64(self, data: &Data) -> Result<Timed<'_>> {
        let (len, limit) = (self.rows * self.cols, self.cols);
        let keys = || data.indices(len, limit);
        Ok(match self.operation {
            "unique" => keys().map(|keys| timed(move || keys.unique::<i64>()))?,
            "bincount" => keys().map(|keys| timed(move || keys.bincount::<i64>(limit)))?,
            "group_by" => keys().map(|keys| timed(move || keys.group_by::<i64>(limit)))?,
            "arange" => timed(move || Matrix::arange(&data.device, 0..len as i64)),
            "bag_ids" => self.bags(data, len).map(|bags| timed(move || bags.bag_ids::<i64>()))?,
            _ => self.on_numbers(data, self.view(&data.i64)?)?,
        })
    }

    fn on_numbers<'a, T>(self, data: &'a Data, src: View<'a, T>) -> Result<Timed<'a>>
    where
        T: Summable<Accumulator: From<u8>> + Sortable + Searchable + MaskElement,
    {
        let Self { rows, few, .. } = self;
        Ok(match self.operation {
            "scatter_add" => {
                let (picks, mut dst) = (data.indices(rows, rows)?, src.to_matrix()?);
                timed(move || dst.scatter_add_rows(&Lenient::new(&picks)?, &src, 1.into()))
            }
            "pool" => {
                let (picks, bags) = (data.indices(rows, rows)?, self.bags(data, rows)?);
                timed(move || src.gather_rows_pooled(&Lenient::new(&picks)?, &bags, Pool::sum()))
            }
            "pool_gradient" => {
                let (picks, bags, mut dst) =
                    (data.indices(rows, rows)?, self.bags(data, rows)?, src.to_matrix()?);
                let of_bags = src.rows(..bags.len())?.to_matrix()?;
                timed(move || {
                    let gradient = Gradient::of_pooled(&of_bags, &bags, Pool::sum());
                    dst.add_gradient(&Lenient::new(&picks)?, gradient, 1.into())
                })
            }
            "sum_by_key" => {
                let picks = data.indices(rows, rows)?;
                timed(move || {
                    Gradient::of_gather(src).sum_by_key::<i64, T>(&Lenient::new(&picks)?, rows)
                })
            }
            "scan" => timed(move || src.prefix_sum(Scan::along_rows())),
            "scan_down" => timed(move || src.prefix_sum(Scan::down_cols())),
            "search" => {
                let sorted = src.sort(cumat::Direction::Ascending)?;
                let queries = src.cols(..few)?.to_matrix()?;
                timed(move || sorted.search_sorted(&queries, Side::Left))
            }
            "argsort" => timed(move || src.argsort::<i64>(Descending)),
            "top_k" => timed(move || src.top_k::<i64>(few, Descending)),
            "argmax" => timed(move || src.argmax::<i64>()),
            _ => self.on_any(data, src)?,
        })
    }

    fn on_any<'a, T: MaskElement>(self, data: &'a Data, src: View<'a, T>) -> Result<Timed<'a>> {
        let Self { rows, cols, few, .. } = self;
        let row_parts = || {
            Result::<_>::Ok([
                src.rows(..rows / 3)?.to_matrix()?,
                src.rows(rows / 3..)?.to_matrix()?,
            ])
        };
        Ok(match self.operation {
            "copy" => timed(move || src.to_matrix()),
            "transpose" => timed(move || src.t().to_matrix()),
            "gather" => {
                let picks = data.indices(rows, rows)?;
                timed(move || src.gather_rows(&Lenient::new(&picks)?))
            }
            "gather_cols" => {
                let picks = data.indices(cols, cols)?;
                timed(move || src.gather_cols(&Lenient::new(&picks)?))
            }
            "take_along" => {
                let picks = data.indices(rows * few, cols)?;
                timed(move || src.take_along_rows(&Lenient::new(&picks)?))
            }
            "scatter" => {
                let (picks, mut dst) = (data.indices(rows, rows)?, src.to_matrix()?);
                timed(move || dst.scatter_rows(&Lenient::new(&picks)?, &src))
            }
            "copy_within" => {
                let (picks, mut dst) = (data.indices(2 * rows, rows)?, src.to_matrix()?);
                timed(move || {
                    dst.copy_rows_within(
                        &Lenient::new(picks.cols(..rows)?)?,
                        &Lenient::new(picks.cols(rows..)?)?,
                    )
                })
            }
            "concat_rows" => row_parts().map(|parts| timed(move || cumat::concat_rows(&parts)))?,
            "concat_cols" => {
                let parts =
                    [src.cols(..cols / 3)?.to_matrix()?, src.cols(cols / 3..)?.to_matrix()?];
                timed(move || cumat::concat_cols(&parts))
            }
            "pack" => {
                let parts = row_parts()?;
                let plan =
                    PackPlan::new(&data.device, &parts.each_ref().map(Matrix::shape), Align::NONE)?;
                timed(move || plan.pack(&parts))
            }
            "nonzero" => {
                let row = src.reshape((1, src.len()))?;
                timed(move || row.nonzero::<i64>())
            }
            "dispatch" => {
                let routes @ (tokens, choices) = self.routes();
                let (src, ids) = (src.rows(..tokens)?, data.indices(tokens * choices, EXPERTS)?);
                timed(move || src.dispatch_rows(&ids.reshape(routes)?, EXPERTS))
            }
            "gather_bags" => {
                let bags = self.bags(data, rows)?;
                let picks = data.indices(bags.len(), bags.len())?;
                timed(move || src.gather_bags(&bags, &Lenient::new(&picks)?))
            }
            "pad_bags" => {
                let bags = self.bags(data, rows)?;
                timed(move || src.pad_bags(&bags, few.min(rows), T::zeroed()))
            }
            other => bail!("{other} has no arm for {:?}", self.element),
        })
    }
}
