//! A kernel computes what the same Rust computes on the host.

// Each kernel here gives a thread elements of its own, or uses atomics.
#![allow(clippy::undocumented_unsafe_blocks)]

use cumat_device::{Kernel, View, ViewMut};
use fastrand::Rng;

use super::arithmetic_kernels as kernels;
use crate::tests::support::{Target, assert_same};
use crate::{Function, Grid, Matrix, Result};

kernel_tests!(floats, integers, atomic_sums_keep_subnormals);

struct Expressions {
    kernel: &'static Kernel<(View<u128>, ViewMut<u128>)>,
    ptx: &'static str,
    texts: &'static [&'static str],
    evaluate: fn(usize, u128, u128) -> u128,
}

macro_rules! expressions {
    ($kernel:ident, $module:ident) => {
        Expressions {
            kernel: &kernels::$kernel,
            ptx: include_str!(concat!("ptx/", stringify!($kernel), ".ptx")),
            texts: kernels::$module::TEXTS,
            evaluate: kernels::$module::evaluate,
        }
    };
}

impl Expressions {
    /// A line for each expression that the device gets wrong, on all pairs of `edges` and on random bits.
    fn differences(&self, device: &Target, edges: &[u128]) -> Result<String> {
        let mut pairs =
            Vec::from_iter(edges.iter().flat_map(|&a| edges.iter().map(move |&b| [a, b])));
        let (rng, random) = (&mut Rng::with_seed(1), if device.is_cuda() { 20_000 } else { 50 });
        pairs.extend((0..random).map(|_| [rng.u128(..), rng.u128(..)]));
        let operands = Matrix::from_slice(device.stream(), (pairs.len(), 2), pairs.as_flattened())?;
        let mut results = Matrix::zeros(device.stream(), (pairs.len(), self.texts.len()))?;
        let function = Function::load(device, self.kernel, self.ptx)?;
        unsafe { function.launch(Grid::new(self.texts.len(), 128), (&operands, &mut results)) }?;

        let (results, kernel) = (results.to_vec()?, self.kernel.name());
        let difference = |(number, text)| {
            pairs.iter().zip(results.chunks(self.texts.len())).find_map(|(&[a, b], found)| {
                let (found, right): (u128, _) = (found[number], (self.evaluate)(number, a, b));
                (found != right).then(|| {
                    format!(
                        "{kernel}: `{text}` of {a:#x} and {b:#x} is {found:#x}, not {right:#x}\n"
                    )
                })
            })
        };
        Ok(self.texts.iter().enumerate().filter_map(difference).collect())
    }
}

/// The ends of a float type and of the integer types, and numbers whose quotients round badly.
macro_rules! float_edges {
    ($type:ty) => {{
        let (tiny, least) = (<$type>::from_bits(1), <$type>::MIN_POSITIVE);
        let ends =
            [0.0, tiny, 3.0 * tiny, least.next_down(), least, <$type>::MAX, <$type>::INFINITY];
        let plain = [0.1, 0.5, 1.0, 2.5, 3.0, 1e10, 1e30, <$type>::NAN];
        let powers = [7, 8, 15, 16, 25, 31, 32, 63, 64].map(|bits| (1u128 << bits) as $type);
        let all = ends.into_iter().chain(plain).chain(powers).chain(powers.map(<$type>::next_down));
        Vec::from_iter(all.flat_map(|it| [it, -it]))
    }};
}

fn floats(device: &Target) -> Result<()> {
    let singles = Vec::from_iter(float_edges!(f32).iter().map(|it| it.to_bits().into()));
    let doubles = Vec::from_iter(float_edges!(f64).iter().map(|it| it.to_bits().into()));
    let differences = expressions!(arithmetic_f32, of_f32).differences(device, &singles)?
        + &expressions!(arithmetic_f64, of_f64).differences(device, &doubles)?;
    assert!(differences.is_empty(), "{differences}");
    Ok(())
}

fn integers(device: &Target) -> Result<()> {
    let mut differences = String::new();
    for (bits, expressions) in [
        (8, expressions!(arithmetic_i8, of_i8)),
        (8, expressions!(arithmetic_u8, of_u8)),
        (16, expressions!(arithmetic_i16, of_i16)),
        (16, expressions!(arithmetic_u16, of_u16)),
        (32, expressions!(arithmetic_i32, of_i32)),
        (32, expressions!(arithmetic_u32, of_u32)),
        (64, expressions!(arithmetic_i64, of_i64)),
        (64, expressions!(arithmetic_u64, of_u64)),
        (128, expressions!(arithmetic_i128, of_i128)),
        (128, expressions!(arithmetic_u128, of_u128)),
    ] {
        let (sign, half) = (1u128 << (bits - 1), 1 << (bits / 2));
        // The last rounds to another `f32` by way of an `f64`.
        let sizes =
            [0, 1, 7, bits - 1, bits, half - 1, half, sign - 1, sign, (1 << 60) + (1 << 36) + 1];
        let edges = [sizes, sizes.map(u128::wrapping_neg)].concat();
        differences += &expressions.differences(device, &edges)?;
    }
    assert!(differences.is_empty(), "{differences}");
    Ok(())
}

fn atomic_sums_keep_subnormals(device: &Target) -> Result<()> {
    let mut edges = float_edges!(f32);
    edges.extend(
        (20..28)
            .map(|bits| f32::MIN_POSITIVE * (1 << bits) as f32)
            .flat_map(|it| [it, -it.next_up()]),
    );
    let pairs = Vec::from_iter(edges.iter().flat_map(|&a| edges.iter().map(move |&b| [a, b])));
    let mut sums = Matrix::from_slice(device.stream(), (pairs.len(), 2), pairs.as_flattened())?;
    let grid = Grid::new(pairs.len().div_ceil(64), 64);
    unsafe { load!(device, kernels::add_atomically)?.launch(grid, (&mut sums,)) }?;
    let one_nan = |it: f32| if it.is_nan() { f32::NAN } else { it };
    for (found, [a, b]) in sums.to_vec()?.chunks(2).zip(pairs) {
        assert_same(&[found[0], found[1]].map(one_nan), &[a + b, a].map(one_nan), (a, b));
    }

    let mut total = Matrix::zeros(device.stream(), (1, 1))?;
    unsafe {
        load!(device, kernels::add_together)?
            .launch(Grid::new(3, 64), (&mut total, f32::from_bits(1)))
    }?;
    assert_same(&total.to_vec()?, &[f32::from_bits(3 * 64)], "the sum of the least floats");
    Ok(())
}
