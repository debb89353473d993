//! Random tables in every format and layout, against the reference.

use std::fmt::Debug;
use std::sync::Arc;

use bytemuck::cast_slice;
use fastrand::Rng;

use super::reference::{Kind, Stored};
use crate::quantised::{Code, Format};
use crate::tests::ops::bags::lenient_bags;
use crate::tests::support::*;
use crate::*;

conformance!(
    rows_are_written_as_the_reference_does,
    rows_are_read_as_the_reference_does,
    long_rows_and_long_lists,
    a_dispatch_in_blocks_is_one_of_the_values,
    sums_do_not_depend_on_addresses,
    caches_and_loaders_serve_the_same_rows,
    bad_input_names_the_remedy,
);

trait Float: Castable + Debug + Into<f32> {
    fn near(value: f32) -> Self;
}

macro_rules! floats {
    ($($float:ty: $near:expr),+) => {$(
        impl Float for $float {
            fn near(value: f32) -> Self {
                $near(value)
            }
        }
    )+};
}

floats!(f32: f32::from, f16: f16::from_f32, bf16: bf16::from_f32);

/// A code, with a way to make its format.
trait Tested: Code + Debug {
    fn kind(rng: &mut Rng, cols: usize) -> Kind;
    fn format(kind: Kind, scales: ViewMut<f32>, are_found: bool) -> impl Format<Self>;
}

macro_rules! scaled {
    ($($code:ty: $kind:ident),+) => {$(
        impl Tested for $code {
            fn kind(rng: &mut Rng, cols: usize) -> Kind {
                Kind::$kind([Per::Matrix, Per::Row, Per::Cols(random_len(rng, cols + 2)), Per::Cols(8 << rng.u8(..5))][rng.usize(..4)])
            }

            fn format(kind: Kind, scales: ViewMut<f32>, are_found: bool) -> impl Format<Self> {
                (if are_found { Scales::found } else { Scales::given })(scales, kind.per().unwrap())
            }
        }
    )+};
}

scaled!(F8E4M3: Fp8, i8: I8);

impl Tested for u8 {
    fn kind(rng: &mut Rng, cols: usize) -> Kind {
        Kind::Packed(if cols.is_multiple_of(2) && rng.bool() { Packed::Bits4 } else { Packed::Bits8 })
    }

    fn format(kind: Kind, _: ViewMut<f32>, _: bool) -> impl Format<Self> {
        let Kind::Packed(packed) = kind else { unreachable!() };
        packed
    }
}

/// Rows differ in size, and some are constant.
fn values<T: Float>(rng: &mut Rng, (rows, cols): Shape) -> Vec<T> {
    let mut row = |_| {
        let (size, spread) = (2f32.powi(rng.i32(-12..10)), if rng.u8(..10) == 0 { 0.0 } else { 1.0 });
        let middle = [0.0, rng.f32() - 0.5][rng.usize(..2)];
        Vec::from_iter((0..cols).map(|_| T::near(size * (middle + spread * (rng.f32() - 0.5)))))
    };
    (0..rows).flat_map(&mut row).collect()
}

fn widened<T: Float>(values: &[T]) -> Vec<f32> {
    values.iter().map(|&it| it.into()).collect()
}

/// Half are dense, so that aligned rows are common.
fn placed<T: Pod + Debug>(device: &Target, rng: &mut Rng, shape: Shape, values: &[T]) -> Result<Placed<T>> {
    if rng.bool() {
        return Placed::over(device, Layout::new(Order::RowMajor, 0, shape, shape.1)?, values.to_vec(), rng.u8(..4) == 0);
    }
    let order = random_order(rng);
    Placed::with_values(device, rng, order, shape, Some(values))
}

/// A table of random values between guards.
struct Case<Q> {
    kind: Kind,
    shape: Shape,
    stored: Stored,
    codes: Placed<Q>,
    scales: Placed<f32>,
}

impl<Q: Tested> Case<Q> {
    fn random(device: &Target, rng: &mut Rng) -> Result<Self> {
        let (rows, cols) = random_shape(rng, if device.is_cuda() { 200_000 } else { 2500 });
        let shape = (rows, cols.next_multiple_of([1, 2, 8][rng.usize(..3)]));
        let kind = Q::kind(rng, shape.1);
        Self::new(device, rng, kind, shape)
    }

    fn new(device: &Target, rng: &mut Rng, kind: Kind, shape: Shape) -> Result<Self> {
        let stored = kind.encode(&values::<f32>(rng, shape), shape, None);
        let codes = placed(device, rng, (shape.0, kind.row_bytes(shape.1)), cast_slice(&stored.codes))?;
        let scales = placed(device, rng, kind.scale_shape(shape), &stored.scales)?;
        Ok(Self { kind, shape, stored, codes, scales })
    }

    fn table(&mut self, are_found: bool) -> Result<Quantised<ViewMut<'_, Q>, impl Format<Q>>> {
        Quantised::new(self.codes.view_mut(), Q::format(self.kind, self.scales.view_mut(), are_found))
    }

    #[track_caller]
    fn check(&self, operation: &str) {
        let context = (operation, self.kind, self.shape);
        self.scales.assert_holds(&self.stored.scales, context);
        self.codes.assert_holds(cast_slice(&self.stored.codes), context);
    }

    /// Some are padding, and many are equal.
    fn indices(&self, rng: &mut Rng, len: usize) -> Vec<i32> {
        (0..len).map(|_| random_len(rng, self.shape.0 + 2) as i32 - 2).collect()
    }

    fn row_of(&self, index: i32) -> Option<usize> {
        usize::try_from(index).ok().filter(|&row| row < self.shape.0)
    }

    fn copy<T: Float>(&mut self, device: &Target, rng: &mut Rng, are_found: bool) -> Result<()> {
        let values = values::<T>(rng, self.shape);
        placed(device, rng, self.shape, &values)?.view().quantise_into(&mut self.table(are_found)?)?;
        self.stored = self.kind.encode(&widened(&values), self.shape, (!are_found).then_some(&self.stored.scales));
        self.check("a copy");
        Ok(())
    }

    fn scatter<T: Float>(&mut self, device: &Target, rng: &mut Rng, are_found: bool, len: usize) -> Result<()> {
        let (cols, is_shared) = (self.shape.1, self.kind.per() == Some(Per::Matrix));
        let (indices, values, are_found) = (self.indices(rng, len), values::<T>(rng, (len, cols)), are_found && !is_shared);
        let (list, src) = (Matrix::from_slice(device, (len, 1), &indices)?, placed(device, rng, (len, cols), &values)?);
        self.table(are_found)?.scatter_rows(&Lenient::new(&list)?, &src.view())?;
        let (bytes, groups) = (self.kind.row_bytes(cols), self.kind.scale_shape(self.shape).1);
        for (index, row) in indices.into_iter().zip(values.chunks(cols)) {
            let Some(to) = self.row_of(index) else { continue };
            let scales = &mut self.stored.scales[if is_shared { 0 } else { to * groups }..][..groups];
            let new = self.kind.encode(&widened(row), (1, cols), (!are_found).then_some(scales));
            scales.copy_from_slice(&new.scales);
            self.stored.codes[to * bytes..][..bytes].copy_from_slice(&new.codes);
        }
        self.check("a scatter");
        Ok(())
    }

    fn read<T: Float>(&mut self, device: &Target, rng: &mut Rng, len: usize) -> Result<()> {
        let (context @ (kind, shape @ (_, cols)), indices) = ((self.kind, self.shape), self.indices(rng, len));
        let values = kind.decode(&self.stored, cols);
        let rows = Vec::from_iter(indices.iter().map(|&index| self.row_of(index)));
        let value = |at: usize, col| rows[at].map(|row| values[row * cols + col]);
        let (table, list) = (self.table(false)?, Matrix::from_slice(device, (1, len), &indices)?);
        let list = Lenient::new(&list)?;
        assert_eq!(table.shape(), shape);
        assert_same(&table.dequantise::<T>()?.to_vec()?, &Vec::from_iter(values.iter().map(|&it| T::near(it))), context);

        let mut dst = Placed::<T>::random(device, rng, (len, cols))?;
        table.gather_rows_into(&list, &mut dst.view_mut())?;
        dst.assert_holds(&Vec::from_iter((0..len * cols).map(|at| T::near(value(at / cols, at % cols).unwrap_or(0.0)))), context);

        let weights = Vec::from_iter((0..len).map(|_| rng.f32() - 0.5));
        let weight_list = Matrix::from_slice(device, (len, 1), &weights)?;
        // A weight may round a packed row's scale and its bias, each as large as the row's largest value.
        let sizes = Vec::from_iter(values.chunks(cols).map(|row| row.iter().fold(0.0, |most, it| it.abs().max(most))));
        let check_sums = |found: Vec<T>, offsets: &[usize], weight: &dyn Fn(usize, &[usize]) -> f32| {
            for (at, found) in widened(&found).into_iter().enumerate() {
                let bag = Vec::from_iter((offsets[at / cols]..offsets[at / cols + 1]).filter(|&it| rows[it].is_some()));
                let exact: f64 = bag.iter().map(|&it| f64::from(weight(it, &bag) * value(it, at % cols).unwrap())).sum();
                let size: f32 = bag.iter().map(|&it| weight(it, &bag).abs() * sizes[rows[it].unwrap()]).sum();
                let rounding = if size_of::<T>() == 2 { 4e-3 * exact.abs() + 1e-7 } else { 0.0 };
                let is_near = (f64::from(found) - exact).abs() <= 1e-5 * f64::from(size) + rounding;
                assert!(is_near || found == T::near(exact as f32).into(), "sum {at} is {found}, not {exact}: {context:?}");
            }
        };
        let mut offsets = Vec::from_iter((0..=random_len(rng, len)).map(|_| rng.usize(..=len)));
        offsets.sort_unstable();
        let bags = lenient_bags(device, &offsets)?;
        let mut pooled = |pool| {
            let mut dst = Placed::<T>::random(device, rng, (bags.len(), cols))?;
            table.gather_rows_pooled_into(&list, &bags, pool, &mut dst.view_mut()).map(|()| dst.read(context))
        };
        check_sums(pooled(Pool::sum().weighted(&weight_list))?, &offsets, &|at, _| weights[at]);
        check_sums(pooled(Pool::mean())?, &offsets, &|_, bag| 1.0 / bag.len() as f32);
        let largest = |ends: &[usize], col| (ends[0]..ends[1]).filter_map(|at| value(at, col)).reduce(f32::max).unwrap_or(0.0);
        let maxima = offsets.windows(2).flat_map(|ends| (0..cols).map(|col| T::near(largest(ends, col))));
        assert!(widened(&pooled(Pool::max())?) == widened(&Vec::from_iter(maxima)), "{context:?}");

        let choices = random_len(rng, len.min(9));
        let (shape, used) = ((len / choices, choices), len / choices * choices);
        let (positions, factors) = (Matrix::from_slice(device, shape, &indices[..used])?, Matrix::from_slice(device, shape, &weights[..used])?);
        let combined = table.combine_rows::<T, _>(&positions.view().lenient(), &factors)?;
        check_sums(combined.to_vec()?, &Vec::from_iter((0..=used).step_by(choices)), &|at, _| weights[at]);
        drop(table);
        self.check("reads");
        Ok(())
    }
}

macro_rules! for_each_pair {
    ($test:ident($device:expr, $rng:expr)) => {{
        $test::<F8E4M3, bf16>($device, $rng)?;
        $test::<i8, f16>($device, $rng)?;
        $test::<i8, f32>($device, $rng)?;
        $test::<u8, f32>($device, $rng)
    }};
}

fn rows_are_written_as_the_reference_does(device: &Target) -> Result<()> {
    fn written<Q: Tested, T: Float>(device: &Target, rng: &mut Rng) -> Result<()> {
        for round in 0..24 {
            let mut case = Case::<Q>::random(device, rng)?;
            let len = random_len(rng, 2 * case.shape.0);
            case.scatter::<T>(device, rng, round % 3 != 0, len)?;
            case.copy::<T>(device, rng, round % 3 != 1)?;
        }
        Ok(())
    }
    let rng = &mut Rng::with_seed(1);
    for_each_pair!(written(device, rng))
}

fn rows_are_read_as_the_reference_does(device: &Target) -> Result<()> {
    fn read<Q: Tested, T: Float>(device: &Target, rng: &mut Rng) -> Result<()> {
        (0..14).try_for_each(|_| {
            let mut case = Case::<Q>::random(device, rng)?;
            let len = random_len(rng, 2 * case.shape.0 + 3);
            case.read::<T>(device, rng, len)
        })
    }
    let rng = &mut Rng::with_seed(2);
    for_each_pair!(read(device, rng))
}

/// Rows that no team holds, and lists that are fetched in stages or hashed for duplicates.
fn long_rows_and_long_lists(device: &Target) -> Result<()> {
    fn long<Q: Tested, T: Float>(device: &Target, rng: &mut Rng, kind: Kind) -> Result<()> {
        let has_small_tiles = device.stream().gpu().is_some_and(|gpu| gpu.card.small_tiles);
        let cols = if has_small_tiles { 4200 } else { 33_000 };
        for (shape, len) in [((2, cols), 3), ((40, 24), 700)] {
            let mut case = Case::<Q>::new(device, rng, kind, shape)?;
            for are_found in [true, false] {
                case.scatter::<T>(device, rng, are_found, len)?;
                case.copy::<T>(device, rng, are_found)?;
            }
            case.read::<T>(device, rng, len)?;
        }
        Ok(())
    }
    let rng = &mut Rng::with_seed(3);
    long::<F8E4M3, bf16>(device, rng, Kind::Fp8(Per::Row))?;
    long::<i8, f32>(device, rng, Kind::I8(Per::Cols(20_000)))?;
    long::<i8, f16>(device, rng, Kind::I8(Per::Matrix))?;
    long::<u8, f32>(device, rng, Kind::Packed(Packed::Bits4))
}

/// Unused rows are zeros, and so are their own scales.
fn a_dispatch_in_blocks_is_one_of_the_values(device: &Target) -> Result<()> {
    fn dispatch<Q: Tested>(device: &Target, rng: &mut Rng, kind: Kind, cols: usize) -> Result<()> {
        let (count, choices, experts, block) = (21, 3, 5, 4);
        let tokens = values::<bf16>(rng, (count, cols));
        let ids = Matrix::from_slice(device, (count, choices), &Vec::from_iter((0..count * choices).map(|_| rng.i32(-1..experts as i32))))?;
        let blocks = Blocks::most(count * choices, experts, block);
        let mut case = Case::<Q>::new(device, rng, kind, (blocks * block, cols))?;
        let (mut order, mut inverse) = (Matrix::zeros(device, (1, blocks * block))?, Matrix::zeros(device, (choices, count))?);
        let (mut bags, mut owners) = (Bags::uniform(device, experts, 0)?, Matrix::<i32>::zeros(device, (1, blocks))?);
        let (src, shares) = (placed(device, rng, (count, cols), &tokens)?, &mut Blocks::new(block, &mut bags, &mut owners));
        src.view().dispatch_rows_into(&ids, &mut case.table(true)?, &mut order, &mut inverse.t_mut(), shares)?;

        let all = kind.encode(&widened(&tokens), (count, cols), None);
        let (bytes, groups) = (kind.row_bytes(cols), kind.scale_shape((count, cols)).1);
        case.stored = Stored { codes: vec![], scales: vec![] };
        for token in order.to_vec()?.into_iter().map(|choice| usize::try_from(choice).ok().map(|it| it / choices)) {
            case.stored.codes.extend((0..bytes).map(|at| token.map_or(0, |it| all.codes[it * bytes + at])));
            if kind.per() != Some(Per::Matrix) {
                case.stored.scales.extend((0..groups).map(|at| token.map_or(0.0, |it| all.scales[it * groups + at])));
            }
        }
        if kind.per() == Some(Per::Matrix) {
            case.stored.scales = all.scales;
        }
        case.check("a dispatch");

        // Given scales belong to the places, so the copies of a token differ.
        let (mut case, shape) = (Case::<Q>::new(device, rng, kind, (blocks * block, cols))?, (blocks * block, cols));
        src.view().dispatch_rows_into(&ids, &mut case.table(false)?, &mut order, &mut inverse.t_mut(), shares)?;
        let choices_at = order.to_vec()?;
        let value = |at: usize| usize::try_from(choices_at[at / cols]).map_or(0.0, |it| tokens[it / choices * cols + at % cols].into());
        case.stored = kind.encode(&Vec::from_iter((0..shape.0 * cols).map(value)), shape, Some(&case.stored.scales));
        for (row, _) in case.stored.codes.chunks_mut(bytes).zip(&choices_at).filter(|(_, choice)| **choice < 0) {
            row.fill(0);
        }
        case.check("a dispatch with given scales");
        Ok(())
    }
    let rng = &mut Rng::with_seed(4);
    for cols in [10, 264] {
        dispatch::<F8E4M3>(device, rng, Kind::Fp8(Per::Cols(128)), cols)?;
        dispatch::<i8>(device, rng, Kind::I8(Per::Matrix), cols)?;
        dispatch::<i8>(device, rng, Kind::I8(Per::Row), cols)?;
        dispatch::<u8>(device, rng, Kind::Packed(Packed::Bits4), cols)?;
    }
    Ok(())
}

fn sums_do_not_depend_on_addresses(device: &Target) -> Result<()> {
    let (rng, kind, shape) = (&mut Rng::with_seed(5), Kind::Packed(Packed::Bits8), (30, 24));
    let codes = kind.encode(&values::<f32>(rng, shape), shape, None).codes;
    let (indices, bags) = (Vec::from_iter((0..900).map(|_| rng.usize(..30))), Bags::from_slice(device, &[0, 7, 900])?);
    let sums = [0, 4, 1].map(|offset| {
        let table = Placed::over(device, Layout::new(Order::RowMajor, offset, (30, 32), 32)?, [&codes[..offset], &codes].concat(), false)?;
        Quantised::new(table.view(), Packed::Bits8)?.gather_rows_pooled::<f32>(&indices, &bags, Pool::sum())?.to_vec()
    });
    assert!(sums[0].is_ok() && sums[0] == sums[1] && sums[0] == sums[2]);
    Ok(())
}

fn caches_and_loaders_serve_the_same_rows(device: &Target) -> Result<()> {
    fn serve<Q: Code, F: Format<Q>>(device: &Target, kind: Kind, format: F) -> Result<()>
    where
        Quantised<CachedTable<Q>, F>: Tables<Matrices = Matrix<f32>>,
    {
        let (rng, shape @ (rows, cols)) = (&mut Rng::with_seed(6), (300, 24));
        let mut table = Quantised::new(CachedTable::new(HostMatrix::<Q>::zeros(device, (rows, kind.row_bytes(cols)))?), format)?;
        table.codes_mut().set_hot_rows(&Vec::from_iter((0..rows).step_by(3)))?;
        let (mut exact, changed) = (values::<f32>(rng, shape), values::<f32>(rng, (2, cols)));
        Matrix::from_slice(device, shape, &exact)?.quantise_into(&mut table)?;
        table.scatter_rows(&[3, 4], &Matrix::from_slice(device, (2, cols), &changed)?)?;
        exact[3 * cols..5 * cols].copy_from_slice(&changed);

        let values = kind.decode(&kind.encode(&exact, shape, None), cols);
        let picked = |rows: &[usize]| Vec::from_iter(rows.iter().flat_map(|row| values[row * cols..][..cols].to_vec()));
        let picks = Vec::from_iter((0..500).map(|at| at * 7 % rows));
        assert_eq!(table.gather_rows::<f32>(&picks)?.to_vec()?, picked(&picks));
        assert_eq!(table.dequantise::<f32>()?.to_vec()?, values);
        let singly = Bags::uniform(device, picks.len(), 1)?;
        assert_eq!(table.gather_rows_pooled::<f32>(&picks, &singly, Pool::sum())?.to_vec()?, picked(&picks));
        let batches = Loader::new(device, Arc::new(table), LoaderOptions::new(128).epochs(1))?.collect::<Result<Vec<_>>>()?;
        assert_eq!(batches.len(), 3);
        batches.iter().try_for_each(|batch| batch.matrices().to_vec().map(|found| assert_eq!(found, picked(batch.indices()))))
    }
    serve::<u8, _>(device, Kind::Packed(Packed::Bits4), Packed::Bits4)?;
    serve::<F8E4M3, _>(device, Kind::Fp8(Per::Cols(16)), Scales::found(Matrix::zeros(device, (300, 2))?, Per::Cols(16)))?;
    serve::<i8, _>(device, Kind::I8(Per::Row), Scales::found(Matrix::zeros(device, (1, 300))?, Per::Row))
}

fn bad_input_names_the_remedy(device: &Target) -> Result<()> {
    let (odd, mut bytes) = (Matrix::<f32>::zeros(device, (2, 5))?, Matrix::<u8>::zeros(device, (2, 7))?);
    assert_error(odd.quantise::<u8>(Packed::Bits4), &["quantise:", "even number of columns", "got 5"]);
    assert_error(Packed::Bits4.row_bytes(5), &["even number of columns"]);
    assert_error(Quantised::new(&bytes, Packed::Bits8), &["8 bytes of scale and bias", "only 7", "row_bytes"]);
    let mut nibbles = Quantised::new(&mut bytes, Packed::Bits4)?;
    assert_error(odd.quantise_into(&mut nibbles), &["quantise_into:", "even number of columns"]);
    assert_error(odd.cols(..4)?.quantise_into(&mut nibbles), &["the source", "2 x 6", "2 x 4"]);
    assert_error(nibbles.dequantise_into(&mut Matrix::<f32>::zeros(device, (2, 7))?), &["the destination", "2 x 6"]);

    let codes = Matrix::<i8>::zeros(device, (2, 5))?;
    assert_error(odd.quantise::<i8>(Per::Cols(0)), &["0 columns", "Per::Row"]);
    assert_error(Quantised::new(&codes, Scales::given(odd.cols(..2)?, Per::Cols(2))), &["scales", "Per::Cols(2)", "2 x 3"]);
    let mut one_scale = odd.quantise::<i8>(Per::Matrix)?;
    assert_error(one_scale.scatter_rows(&[0, 1], &odd), &["other rows", "Scales::given"]);
    let mut table = odd.quantise::<i8>(Per::Row)?;
    *table.codes_mut() = Matrix::zeros(device, (9, 5))?;
    assert_error(table.gather_rows::<f32>(&[8]), &["Quantised::gather_rows:", "scales", "9 x 1"]);
    Ok(())
}
