//! Each kind of function against a plain loop, on operands of random layouts, some of them repeated.

use fastrand::Rng;

use super::*;
use crate::tests::support::{Placed, assert_error, assert_same, random_len, random_order, random_shape, random_values};

conformance!(
    maps_match_a_loop,
    a_map_knows_its_position_and_sees_only_elements,
    reductions_keep_their_order,
    a_map_gets_the_total_of_its_line,
    scans_keep_their_order,
    an_operator_reduces_and_scans_wide_values,
    bags_are_reduced_scanned_and_normalised,
    a_function_in_place_never_sees_its_results,
    filters_match_a_loop,
    a_fickle_predicate_stays_in_bounds,
    bad_operands_are_refused,
);

late_tests!(too_little_room_is_an_error, bags_past_the_end_are_an_error);

const AXES: [Axis; 3] = [Axis::Rows, Axis::Cols, Axis::All];

/// Empty, thin and long ones, and then random ones.
fn shapes(device: &Target, rng: &mut Rng) -> Vec<Shape> {
    let (most, count) = if device.is_cuda() { (1 << 19, 30) } else { (5_000, 5) };
    let fixed = [(0, 3), (3, 0), (1, 1), (1, most), (most / 4, 2), (70, 45)];
    fixed.into_iter().chain((0..count).map(|_| random_shape(rng, most))).collect()
}

/// Small whole numbers, in a matrix of the shape or one that repeats to it.
struct Terms {
    placed: Placed<f32>,
    values: Vec<f32>,
    own: Shape,
    cols: usize,
}

impl Terms {
    fn new(device: &Target, rng: &mut Rng, own: Shape, cols: usize) -> Result<Self> {
        let (values, order) = (Vec::from_iter((0..own.0 * own.1).map(|_| f32::from(rng.i8(-9..=9)))), random_order(rng));
        Ok(Self { placed: Placed::with_values(device, rng, order, own, Some(&values))?, values, own, cols })
    }

    fn pair(device: &Target, rng: &mut Rng, shape @ (rows, cols): Shape) -> Result<[Self; 2]> {
        let second = [shape, (1, cols), (rows, 1), (1, 1)][rng.usize(..4)];
        Ok([Self::new(device, rng, shape, cols)?, Self::new(device, rng, second, cols)?])
    }

    /// The element with this number in the whole shape.
    fn at(&self, index: usize) -> f32 {
        self.values[index / self.cols % self.own.0 * self.own.1 + index % self.cols % self.own.1]
    }
}

/// The numbers of the elements in each line.
fn lines(axis: Axis, (rows, cols): Shape) -> Vec<Vec<usize>> {
    match axis {
        Axis::Rows => (0..rows).map(|row| Vec::from_iter(row * cols..(row + 1) * cols)).collect(),
        Axis::Cols => (0..cols).map(|col| (0..rows).map(|row| row * cols + col).collect()).collect(),
        Axis::All => vec![Vec::from_iter(0..rows * cols)],
    }
}

fn maps_match_a_loop(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(1);
    for shape in shapes(device, rng) {
        let ([mut x, y], mut dst) = (Terms::pair(device, rng, shape)?, Placed::<f32>::random(device, rng, shape)?);
        let expected = Vec::from_iter((0..x.values.len()).map(|at| x.at(at) + 3.0 * y.at(at)));
        let halves = x.placed.view().cast::<bf16>()?;
        dst.view_mut().map_from(&add_scaled, (&halves, &y.placed.view(), 3.0))?;
        dst.assert_holds(&expected, shape);
        x.placed.view_mut().map_from(&add_scaled, (InPlace, &y.placed.view(), 3.0))?;
        x.placed.assert_holds(&expected, shape);
    }
    Ok(())
}

fn a_map_knows_its_position_and_sees_only_elements(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(2);
    for shape @ (rows, cols) in shapes(device, rng) {
        let values = Vec::from_iter((0..rows * cols).map(|_| rng.u8(1..)));
        let order = random_order(rng);
        let src = Placed::with_values(device, rng, order, shape, Some(&values))?;
        let mut dst = Placed::random(device, rng, shape)?;
        dst.view_mut().map_from(&label, ([4, 5, 6], &src.view()))?;
        let at = |at: usize| [at / cols, at % cols, at, rows, cols, 6, usize::from(values[at]) - 1].map(|it| it as u16);
        dst.assert_holds(&Vec::from_iter((0..values.len()).map(at)), shape);
    }
    Ok(())
}

fn reductions_keep_their_order(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(3);
    for (shape, axis) in shapes(device, rng).into_iter().flat_map(|it| AXES.map(|axis| (it, axis))) {
        let ([x, y], lines) = (Terms::pair(device, rng, shape)?, lines(axis, shape));
        let mut dst = Placed::random(device, rng, (1, lines.len()))?;
        dst.view_mut().reduce_from(axis, &line_hash, (&y.placed.view(), &x.placed.view()))?;
        let hash = |line: &Vec<usize>| {
            hash_of(line.iter().map(|&at| ((x.at(at) + y.at(at)).into(), at)), line.first().copied().unwrap_or(0))
        };
        dst.assert_holds(&Vec::from_iter(lines.iter().map(|line| hash(line) as f32)), (shape, axis));
    }
    Ok(())
}

fn a_map_gets_the_total_of_its_line(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(4);
    for (shape, axis) in shapes(device, rng).into_iter().flat_map(|it| AXES.map(|axis| (it, axis))) {
        let [mut x, gain] = Terms::pair(device, rng, shape)?;
        let mut expected = x.values.clone();
        for line in lines(axis, shape) {
            let sum: f32 = line.iter().map(|&at| x.at(at)).fold(0.0, |a, b| a + b);
            line.into_iter().for_each(|at| expected[at] = x.at(at) * gain.at(at) - sum + (at % 5) as f32);
        }
        if rng.bool() {
            x.placed.view_mut().reduce_then_map_from(axis, &less_sum, (InPlace, &gain.placed.view()))?;
            x.placed.assert_holds(&expected, (shape, axis));
        } else {
            let mut dst = Placed::random(device, rng, shape)?;
            dst.view_mut().reduce_then_map_from(axis, &less_sum, (&x.placed.view(), &gain.placed.view()))?;
            dst.assert_holds(&expected, (shape, axis));
        }
    }
    Ok(())
}

/// A random scan along an axis, and whether it is exclusive. `lines` are put in its order.
fn random_scan(rng: &mut Rng, axis: Axis, lines: &mut [Vec<usize>]) -> (Scan, bool) {
    let (mut scan, is_exclusive) = (Scan::from(axis), rng.bool());
    if rng.bool() {
        lines.iter_mut().for_each(|line| line.reverse());
        scan = scan.reverse();
    }
    (if is_exclusive { scan.exclusive() } else { scan }, is_exclusive)
}

fn running_hashes([x, y]: [&Terms; 2], lines: Vec<Vec<usize>>, is_exclusive: bool) -> Vec<f32> {
    let mut results = x.values.clone();
    for line in lines {
        let (mut hash, mut len) = (0u16, 0u16);
        for at in line {
            let before = (hash, len);
            hash = hash.wrapping_mul(31).wrapping_add((x.at(at) + y.at(at) + (at % 5) as f32) as i32 as u16);
            len = len.wrapping_add(1);
            let (hash, len) = if is_exclusive { before } else { (hash, len) };
            results[at] = f32::from(hash) + f32::from(len) + at as f32;
        }
    }
    results
}

fn scans_keep_their_order(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(5);
    for (shape, axis) in shapes(device, rng).into_iter().flat_map(|it| AXES.map(|axis| (it, axis))) {
        let ([mut x, mut y], mut lines) = (Terms::pair(device, rng, shape)?, lines(axis, shape));
        if axis == Axis::All {
            let dense = Layout::new(Order::RowMajor, 1, shape, shape.1)?;
            x.placed = Placed::over(device, dense, [&[0.0], &x.values[..]].concat(), false)?;
            y = Terms::new(device, rng, (1, 1), shape.1)?;
        }
        let (scan, is_exclusive) = random_scan(rng, axis, &mut lines);
        let expected = running_hashes([&x, &y], lines, is_exclusive);
        if axis == Axis::All || rng.bool() {
            x.placed.view_mut().scan_from(scan, &running_hash, (InPlace, &y.placed.view()))?;
            x.placed.assert_holds(&expected, (shape, scan));
        } else {
            let mut dst = Placed::random(device, rng, shape)?;
            dst.view_mut().scan_from(scan, &running_hash, (&x.placed.view(), &y.placed.view()))?;
            dst.assert_holds(&expected, (shape, scan));
        }
    }
    Ok(())
}

fn an_operator_reduces_and_scans_wide_values(device: &Target) -> Result<()> {
    const IDENTITY: Square = [1, 0, 0, 1];
    let rng = &mut Rng::with_seed(6);
    for (shape, axis) in shapes(device, rng).into_iter().zip(AXES.into_iter().rev().cycle()) {
        // Their determinants are odd, so that products never become zero.
        let squares = random_values::<Square>(rng, shape.0 * shape.1).into_iter();
        let values = Vec::from_iter(squares.map(|[a, b, c, d]| [a | 1, b & !1, c, d | 1]));
        let (src, mut lines) = (Matrix::from_slice(device, shape, &values)?, lines(axis, shape));
        let total = |line: &Vec<usize>| line.iter().fold(IDENTITY, |total, &at| product::call(total, values[at]));
        assert_same(&src.reduce(axis, &product)?.to_vec()?, &Vec::from_iter(lines.iter().map(total)), (shape, axis));

        let ((scan, is_exclusive), mut expected) = (random_scan(rng, axis, &mut lines), values.clone());
        for line in lines {
            line.into_iter().fold(IDENTITY, |before, at| {
                let after = product::call(before, values[at]);
                expected[at] = if is_exclusive { before } else { after };
                after
            });
        }
        assert_same(&src.scan(scan, &product)?.to_vec()?, &expected, (shape, scan));
    }
    Ok(())
}

fn bags_are_reduced_scanned_and_normalised(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(9);
    for shape @ (rows, cols) in shapes(device, rng) {
        // Some bags are empty, and some rows are in none.
        let mut offsets = Vec::from_iter((0..random_len(rng, 2 * rows + 1).min(300)).map(|_| rng.usize(..=rows)));
        offsets.sort_unstable();
        let (bags, [mut x, y]) = (crate::tests::ops::bags::lenient_bags(device, &offsets)?, Terms::pair(device, rng, shape)?);
        let (edges, mut lines) = ([&[0], &offsets[..], &[rows]].concat(), Vec::new());
        for edge in edges.windows(2) {
            lines.extend((0..cols).map(|col| Vec::from_iter((edge[0]..edge[1]).map(|row| row * cols + col))));
        }
        let (in_bags, operands) = (&lines[cols..lines.len() - cols], (&x.placed.view(), &y.placed.view()));

        let mut dst = Placed::random(device, rng, (bags.len(), cols))?;
        dst.view_mut().reduce_from(&bags, &line_hash, operands)?;
        let hashes = in_bags.iter().enumerate().map(|(result, line)| {
            let first = (offsets[result / cols] * cols + result % cols).min((rows * cols).saturating_sub(1));
            hash_of(line.iter().map(|&at| ((x.at(at) + y.at(at)).into(), at)), first) as f32
        });
        dst.assert_holds(&Vec::from_iter(hashes), shape);

        let mut normalised = Vec::from_iter((0..rows * cols).map(|at| x.at(at) * y.at(at) + (at % 5) as f32));
        for line in in_bags {
            let sum: f32 = line.iter().map(|&at| x.at(at)).sum();
            line.iter().for_each(|&at| normalised[at] -= sum);
        }
        let mut dst = Placed::random(device, rng, shape)?;
        let (scan, is_exclusive) = random_scan(rng, Axis::Cols, &mut lines);
        dst.view_mut().scan_from(scan.within(&bags), &running_hash, operands)?;
        dst.assert_holds(&running_hashes([&x, &y], lines, is_exclusive), (shape, scan));
        x.placed.view_mut().reduce_then_map_from(&bags, &less_sum, (InPlace, &y.placed.view()))?;
        assert_eq!(x.placed.read(shape), normalised, "{shape:?}");
    }
    Ok(())
}

fn a_function_in_place_never_sees_its_results(device: &Target) -> Result<()> {
    for shape @ (rows, cols) in [(70, 3), (5, 70), (3, 9001)] {
        let bags = Bags::from_slice(device, &[0, rows / 2, rows])?;
        for over in [crate::Over::from(Axis::Rows), Axis::Cols.into(), (&bags).into()] {
            let mut x = Matrix::from_slice(device, shape, &vec![6u32; rows * cols])?;
            x.reduce_then_map_from(over, &excess, InPlace)?;
            assert_eq!(x.to_vec()?, vec![0; rows * cols]);
        }
    }
    Ok(())
}

fn filters_match_a_loop(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(7);
    for shape @ (_, cols) in shapes(device, rng) {
        let (x, limit) = (Terms::new(device, rng, shape, cols)?, Terms::new(device, rng, (1, 1), cols)?);
        let (src, from_col) = (x.placed.view().to_matrix()?, rng.usize(..=cols / 2));
        let is_kept = |&at: &usize| x.at(at) > limit.at(at) && at % cols >= from_col;
        let places = Vec::from_iter((0..src.len()).filter(is_kept));
        let (values, others) = (Vec::from_iter(places.iter().map(|&at| x.at(at))), (&limit.placed.view(), from_col));
        assert_eq!(src.filter(&is_above, others)?.to_vec()?, values);
        assert!(src.filter_positions(&is_above, others)?.to_vec()?.into_iter().eq(places.iter().map(|&at| at as i64)));

        // The room may be too much or too little.
        let (room, mut count) = (rng.usize(..=2 * places.len() + 1), Matrix::<i32>::zeros(device, (1, 1))?);
        let mut kept = Placed::random(device, rng, (room, 1))?;
        src.filter_into(&is_above, others, &mut kept.view_mut().lenient(), &mut count)?;
        let untouched = kept.initial().into_iter().skip(values.len());
        kept.assert_holds(&Vec::from_iter(values.iter().copied().take(room).chain(untouched)), shape);
        assert_eq!(count.to_vec()?, [places.len() as i32]);
        let mut positions = Placed::random(device, rng, (1, room))?;
        src.filter_positions_into(&is_above, others, &mut positions.view_mut().lenient(), &mut count)?;
        let padded = (0..room).map(|place| places.get(place).map_or(-1, |&at| at as i32));
        positions.assert_holds(&Vec::from_iter(padded), shape);
    }
    Ok(())
}

fn a_fickle_predicate_stays_in_bounds(device: &Target) -> Result<()> {
    let (rng, len) = (&mut Rng::with_seed(8), if device.is_cpu() { 300_000 } else { 5_000 });
    let x = Matrix::from_slice(device, (1, len), &Vec::from_iter((0..len).map(|_| f32::from(rng.u8(1..8)))))?;
    let others = (&Matrix::from_slice(device, (1, 1), &[f32::NAN])?, 0);
    let (mut kept, mut count) = (Placed::random(device, rng, (1, len / 2))?, Matrix::<i64>::zeros(device, (1, 1))?);
    x.filter_into(&is_above, others, &mut kept.view_mut().lenient(), &mut count)?;
    // This checks the elements around it.
    kept.read(len);
    match x.filter(&is_above, others).and_then(|it| it.to_vec()) {
        Ok(values) => assert!(values.iter().all(|it| (0.0..8.0).contains(it))),
        Err(error) => assert!(matches!(error, Error::TooLittleRoom { .. }), "{error}"),
    }
    Ok(())
}

fn bad_operands_are_refused(device: &Target) -> Result<()> {
    let zeros = |shape| Matrix::<f32>::zeros(device, shape);
    let (x, row, mut dst) = (zeros((4, 6))?, zeros((1, 6))?, zeros((4, 6))?);
    assert_error(dst.map_from(&add_scaled, (&x, &row.t(), 1.0)), &["map_from", "operand 1", "4 x 6", "6 x 1"]);
    let elsewhere = Matrix::<f32>::zeros(&Device::emulated(Emulation::new()), (4, 6))?;
    assert_error(dst.map_from(&add_scaled, (&x, &elsewhere, 1.0)), &["map_from"]);
    assert_error(zeros((1, 6))?.reduce_from(Axis::Rows, &line_hash, (&x, &row)), &["reduce_from", "4 x 1"]);
    assert_error(dst.scan_from(Axis::All, &running_hash, (&x, &row)), &["scan_from", "row after row"]);
    assert_error(x.t().filter(&is_above, (&zeros((1, 1))?, 0)), &["filter", "row after row"]);
    Ok(())
}

fn too_little_room_is_an_error(device: &Target) -> Result<()> {
    let (x, limit) = (Matrix::from_slice(device, (1, 9), &[1.0; 9])?, Matrix::<f32>::zeros(device, (1, 1))?);
    let (mut kept, mut count) = (Matrix::zeros(device, (1, 4))?, Matrix::<i32>::zeros(device, (1, 1))?);
    let result = x.filter_into(&is_above, (&limit, 0), &mut kept, &mut count).and_then(|()| kept.to_vec());
    assert_error(result, &["filter_into", "9", "4"]);
    Ok(())
}

fn bags_past_the_end_are_an_error(device: &Target) -> Result<()> {
    let bags = Bags::from_offsets(&Matrix::from_slice(device, (1, 3), &[0i64, 2, 7])?)?;
    let (x, mut dst) = (Matrix::<f32>::zeros(device, (5, 1))?, Matrix::zeros(device, (2, 1))?);
    let result = dst.reduce_from(&bags, &line_hash, (&x, &x)).and_then(|()| dst.to_vec());
    assert_error(result, &["reduce_from", "7", "5"]);
    Ok(())
}
