//! A user's own functions, as a newcomer would write them: see `examples/kernels/src/functions.rs`.

use cumat::{Axis, Shape, bf16};
use cumat_example_kernels::functions::{Affine, compose, is_below, rms_norm, swiglu};
use rayon::prelude::*;

use super::prelude::*;

const EPSILON: f32 = 1e-6;

fn axis(is_down: bool) -> Axis {
    if is_down { Axis::Cols } else { Axis::Rows }
}

/// Fails unless each result is within a rounding of the `exact` one at its position.
fn check_halves(found: &[bf16], exact: impl Fn(usize) -> f64 + Sync) -> Result<()> {
    let is_wrong = |&at: &usize| (found[at].to_f64() - exact(at)).abs() > exact(at).abs() / 200.0;
    let wrong = (0..found.len()).into_par_iter().find_any(|at| found[*at].is_nan() || is_wrong(at));
    ensure!(wrong.is_none(), "result {wrong:?} is wrong");
    Ok(())
}

/// `silu(a) * b`, of two such operands.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct OwnMap {
    pub src: Operand,
}

impl Workload for OwnMap {
    fn bytes(&self) -> usize {
        3 * self.src.bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let (shape, gates) = (self.src.shape, self.src.host::<bf16>());
        let ups = Vec::from_iter(gates.iter().rev().copied());
        let (gate, up) =
            (Matrix::from_slice(device, shape, &gates)?, Matrix::from_slice(device, shape, &ups)?);
        let mut dst = Matrix::<bf16>::zeros(device, shape)?;
        job!(|step| match step {
            Reuse | Allocate => dst.map_from(&swiglu, (&gate, &up))?,
            Check => check_halves(&dst.to_vec()?, |at| {
                gates[at].to_f64() / (1.0 + (-gates[at].to_f64()).exp()) * ups[at].to_f64()
            })?,
        })
    }
}

/// RMSNorm, with a gain for each column.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct OwnNorm {
    pub src: Operand,
    pub is_down: bool,
}

impl OwnNorm {
    fn check(self, found: &[bf16]) -> Result<()> {
        let (rows, cols) = self.src.shape;
        let (items, gains) = (self.src.host::<bf16>(), self.src.shaped((1, cols)).host::<bf16>());
        let line = |at: usize| if self.is_down { at % cols } else { at / cols };
        let mut squares = vec![0.0; rows.max(cols)];
        (0..items.len()).for_each(|at| squares[line(at)] += items[at].to_f64().powi(2));
        check_halves(found, |at| {
            let root = (squares[line(at)] / cols as f64 + f64::from(EPSILON)).sqrt();
            items[at].to_f64() / root * gains[at % cols].to_f64()
        })
    }
}

impl Workload for OwnNorm {
    fn bytes(&self) -> usize {
        2 * self.src.bytes()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let work @ Self { src, is_down } = *self;
        let (x, gain) =
            (src.matrix::<bf16>(device)?, src.shaped((1, src.shape.1)).matrix::<bf16>(device)?);
        let mut dst = Matrix::<bf16>::zeros(device, src.shape)?;
        job!(|step| match step {
            Reuse | Allocate =>
                dst.reduce_then_map_from(axis(is_down), &rms_norm, (&x, &gain, EPSILON))?,
            Check => work.check(&dst.to_vec()?)?,
        })
    }
}

/// A scan of pairs of `f32`s between 0 and 1, as affine maps.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct OwnScan {
    pub shape: Shape,
    pub is_down: bool,
}

impl OwnScan {
    fn maps(self) -> Vec<Affine> {
        bytemuck::cast_vec(Operand::f32((self.shape.0, 2 * self.shape.1)).host::<f32>())
    }

    /// Each result must follow from the one before it.
    fn check(self, found: &[Affine]) -> Result<()> {
        let (maps, cols) = (self.maps(), self.shape.1);
        let wrong = (0..found.len()).into_par_iter().find_any(|&at| {
            let before =
                if self.is_down { at.checked_sub(cols) } else { (at % cols > 0).then(|| at - 1) };
            let (Affine { a, b }, map) =
                (before.map_or(Affine { a: 1.0, b: 0.0 }, |at| found[at]), maps[at]);
            !((found[at].a - map.a * a).abs() < 1e-5
                && (found[at].b - (map.a * b + map.b)).abs() < 1e-4)
        });
        ensure!(wrong.is_none(), "result {wrong:?} is wrong");
        Ok(())
    }
}

impl Workload for OwnScan {
    fn bytes(&self) -> usize {
        2 * self.shape.0 * self.shape.1 * size_of::<Affine>()
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let (work, axis) = (*self, axis(self.is_down));
        let src = Matrix::from_slice(device, work.shape, &work.maps())?;
        let mut dst = Matrix::<Affine>::zeros(device, work.shape)?;
        job!(|step| match step {
            Reuse | Allocate => dst.scan_from(axis, &compose, &src)?,
            Check => work.check(&dst.to_vec()?)?,
        })
    }
}

/// The values under 0.5, of uniform ones.
#[derive(Clone, Copy, Serialize)]
#[serde(tag = "operation")]
pub struct OwnFilter {
    pub src: Operand,
}

impl Workload for OwnFilter {
    fn bytes(&self) -> usize {
        self.src.bytes() * 3 / 2
    }

    fn prepare(&self, device: &Device) -> Result<Job> {
        let (src, x) = (self.src, self.src.matrix::<f32>(device)?);
        let (mut kept, mut count) =
            (Matrix::zeros(device, (1, src.len()))?, Matrix::<i64>::zeros(device, (1, 1))?);
        job!(|step| match step {
            Reuse => x.filter_into(&is_below, (0.5,), &mut kept, &mut count)?,
            Allocate => _ = x.filter(&is_below, (0.5,))?,
            Check => {
                let expected = Vec::from_iter(src.host::<f32>().into_iter().filter(|&it| it < 0.5));
                check_equal(&kept.cols(..count.to_vec()?[0] as usize)?.to_vec()?, &expected)?;
            }
        })
    }
}
