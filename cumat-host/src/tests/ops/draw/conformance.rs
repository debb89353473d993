use std::fmt::Debug;

use fastrand::Rng;

use super::reference::{Options, PLAIN};
use crate::tests::ops::random::uniform;
use crate::tests::support::*;
use crate::{Draw, Error, Logit, Matrix, Order, Random, Result, Shape, bf16, f16};

conformance!(
    any_rows_match_the_reference,
    long_rows_match_the_reference,
    many_short_rows_match_the_reference,
    a_cut_beyond_its_likely_bound_is_found,
    a_row_draws_alike_in_any_batch,
    the_generator_gives_its_documented_numbers,
    filters_at_their_edges,
    the_ends_of_f32,
    top_k_of_zero_or_less_is_off,
    ties_go_to_the_first_tokens,
    filters_apply_in_order,
    rows_that_cannot_be_drawn_from,
    bad_arguments_are_refused,
);

const MASKED: f32 = f32::NEG_INFINITY;

/// The last `f64` under one.
const ALMOST_ONE: f64 = 1.0 - f64::EPSILON / 2.0;

pub trait TestLogit: Logit + Debug + Into<f64> {
    const MIN: Self;

    fn nearest(value: f32) -> Self;
}

impl TestLogit for f32 {
    const MIN: Self = f32::MIN;

    fn nearest(value: f32) -> Self {
        value
    }
}

impl TestLogit for f16 {
    const MIN: Self = f16::MIN;

    fn nearest(value: f32) -> Self {
        Self::from_f32(value)
    }
}

impl TestLogit for bf16 {
    const MIN: Self = bf16::MIN;

    fn nearest(value: f32) -> Self {
        Self::from_f32(value)
    }
}

pub fn normal(rng: &mut Rng) -> f32 {
    (-2.0 * (1.0 - rng.f32()).ln()).sqrt() * (std::f32::consts::TAU * rng.f32()).cos()
}

/// Peaked or flat, with ties or without, in any order, and with any share masked.
pub fn random_row<T: TestLogit>(rng: &mut Rng, cols: usize) -> Vec<T> {
    let (spread, centre) = ([3.0, 3.0, 0.5, 1e-4, 0.0, 40.0][rng.usize(..6)], [0.0, -90.0, 7.0][rng.usize(..3)]);
    let mut row = Vec::from_iter((0..cols).map(|_| centre + spread * normal(rng)));
    match rng.u8(..6) {
        0 => row.sort_by(f32::total_cmp),
        1 => row.sort_by(|a, b| b.total_cmp(a)),
        // This makes zeros of both signs.
        2 => row.iter_mut().for_each(|logit| *logit = logit.round()),
        _ => {}
    }
    let masked = [0.0, 0.0, 0.0, 0.5, 0.99][rng.usize(..5)];
    let masks = [T::nearest(MASKED), T::MIN];
    let mask = |it| if rng.f32() < masked { masks[rng.usize(..2)] } else { T::nearest(it) };
    row.into_iter().map(mask).collect()
}

pub fn random_options(rng: &mut Rng, cols: usize) -> Options {
    let (top_k, share) = (random_len(rng, cols + 1) as i64, rng.f32());
    Options {
        temperature: [1.0, 0.8, 0.8, 0.05, 5.0, 1e-6, 1.5, 0.0][rng.usize(..8)],
        top_k: if rng.bool() { top_k } else { i64::MAX },
        top_p: [1.0, 1.0, 1.0, 0.9, 0.999, share][rng.usize(..6)],
        min_p: [0.0, 0.0, 0.0, 0.0, 0.02, rng.f32()][rng.usize(..6)],
    }
}

/// Rows of logits, each with options and a uniform number of its own.
struct Rows<T> {
    cols: usize,
    logits: Vec<T>,
    options: Vec<Options>,
    uniforms: Vec<f64>,
}

impl<T: TestLogit> Rows<T> {
    fn random(rng: &mut Rng, (rows, cols): Shape) -> Self {
        let uniform = |rng: &mut Rng| [0.0, ALMOST_ONE].get(rng.usize(..12)).copied().unwrap_or(rng.f64());
        Self {
            cols,
            logits: (0..rows).flat_map(|_| random_row(rng, cols)).collect(),
            options: (0..rows).map(|_| random_options(rng, cols)).collect(),
            uniforms: (0..rows).map(|_| uniform(rng)).collect(),
        }
    }

    fn row(&self, row: usize) -> &[T] {
        &self.logits[row * self.cols..][..self.cols]
    }

    /// With every operand in a random layout.
    fn draw(&self, device: &Target, rng: &mut Rng) -> Result<Vec<i64>> {
        let (order, rows) = (random_order(rng), self.options.len());
        let logits = Placed::with_values(device, rng, order, (rows, self.cols), Some(&self.logits))?;
        let mut floats = |of: fn(&Options) -> f32| line(device, rng, self.options.iter().map(of));
        let [temperature, top_p, min_p] =
            [floats(|it| it.temperature)?, floats(|it| it.top_p)?, floats(|it| it.min_p)?];
        let top_k = line(device, rng, self.options.iter().map(|it| it.top_k))?;
        let uniforms = line(device, rng, self.uniforms.iter().copied())?;
        let mut tokens = line(device, rng, (0..rows).map(|_| 7i64))?;
        let options = Draw::new().min_p(min_p.view()).top_p(top_p.view()).top_k(top_k.view());
        let options = options.temperature(temperature.view());
        logits.view().draw_into(options, Random::uniforms(&uniforms.view()), &mut tokens.view_mut())?;
        Ok(tokens.read(logits.layout))
    }

    fn check(&self, tokens: &[i64]) {
        for (row, &token) in tokens.iter().enumerate() {
            let logits = Vec::from_iter(self.row(row).iter().map(|&logit| logit.into()));
            let (options, uniform, cols) = (self.options[row], self.uniforms[row], self.cols);
            assert!(
                options.allows(&logits, uniform, token),
                "row {row} of {cols} {} gave {token}, not {:?}, for {uniform} and {options:?}",
                std::any::type_name::<T>(),
                options.token(&logits, uniform),
            );
        }
    }
}

/// A column or a row, with any stride.
pub fn line<T: crate::Pod + Debug>(
    device: &Target,
    rng: &mut Rng,
    values: impl Iterator<Item = T>,
) -> Result<Placed<T>> {
    let (values, order) = (Vec::from_iter(values), random_order(rng));
    let shape = if rng.bool() { (values.len(), 1) } else { (1, values.len()) };
    Placed::with_values(device, rng, order, shape, Some(&values))
}

fn matches_the_reference(device: &Target, rng: &mut Rng, shape: Shape) -> Result<()> {
    fn of<T: TestLogit>(device: &Target, rng: &mut Rng, shape: Shape) -> Result<()> {
        let rows = Rows::<T>::random(rng, shape);
        rows.draw(device, rng).map(|tokens| rows.check(&tokens))
    }
    [of::<f16>, of::<bf16>, of::<f32>].iter().try_for_each(|of| of(device, rng, shape))
}

fn any_rows_match_the_reference(device: &Target) -> Result<()> {
    let (rng, rounds) = (&mut Rng::with_seed(1), if device.is_cuda() { 30 } else { 1 });
    for cols in [1, 2, 7, 9, 31, 33, 100, 256, 257, 288, 321, 500, 512, 513, 1025, 2500].repeat(rounds) {
        matches_the_reference(device, rng, (12, cols))?;
    }
    Ok(())
}

/// They fill the GPU, so each has fewer lanes.
fn many_short_rows_match_the_reference(device: &Target) -> Result<()> {
    let rng = &mut Rng::with_seed(11);
    for cols in [9, 16, 17, 50, 65, 129, 256] {
        matches_the_reference(device, rng, (if device.is_cuda() { 600_000 / cols } else { 24 }, cols))?;
    }
    Ok(())
}

/// Each group has one large logit among small ones, so the leads suggest a cut that is too early.
fn a_cut_beyond_its_likely_bound_is_found(device: &Target) -> Result<()> {
    let (rng, cols) = (&mut Rng::with_seed(12), 4099);
    let mut rows = Rows::<f32>::random(rng, (24, cols));
    for (place, logit) in rows.logits.iter_mut().enumerate() {
        *logit = rng.f32() + if place % cols % 32 == 2 { 4.0 } else { 0.0 };
    }
    for (row, options) in rows.options.iter_mut().enumerate() {
        let (top_k, top_p) = [(0, 0.6), (0, 0.7), (200, 1.0), (300, 0.99)][row % 4];
        *options = Options { top_k, top_p, ..PLAIN };
    }
    rows.draw(device, rng).map(|tokens| rows.check(&tokens))
}

/// A thread has several pieces of leads: with small tiles from 16,385 logits, and otherwise from 131,073.
fn long_rows_match_the_reference(device: &Target) -> Result<()> {
    let shapes: &[Shape] = match device.is_cuda() {
        true => &[(64, 50_257), (32, 128_256), (1500, 4099), (12, 300_001), (1, (1 << 22) + 1)],
        false => &[(5, 20_001)],
    };
    let rng = &mut Rng::with_seed(2);
    shapes.iter().try_for_each(|&shape| matches_the_reference(device, rng, shape))
}

/// Each number is at the very edge between two tokens, where any change in rounding would show.
fn a_row_draws_alike_in_any_batch(device: &Target) -> Result<()> {
    let (cols, copies) = if device.is_cuda() { (20_003, 200) } else { (2_503, 2) };
    let rng = &mut Rng::with_seed(3);
    let mut rows = Rows::<bf16>::random(rng, (8, cols));
    for row in 0..8 {
        let logits = Vec::from_iter(rows.row(row).iter().map(|&logit| logit.into()));
        let weights = rows.options[row].weights(&logits).unwrap();
        let edge = weights[..cols / 2].iter().sum::<f64>() / weights.iter().sum::<f64>();
        rows.uniforms[row] = edge.min(ALMOST_ONE);
    }
    let tokens = rows.draw(device, rng)?;
    rows.check(&tokens);
    // An emulator with other tiles has blocks of another size.
    let other = device.emulator.as_ref().map(|_| Target::small_tiles(9));
    for (row, &token) in tokens.iter().enumerate() {
        let device = other.as_ref().unwrap_or(device);
        let logits = Matrix::from_slice(device, (1, cols), rows.row(row))?;
        let uniform = Matrix::from_slice(device, (1, 1), &rows.uniforms[row..=row])?;
        let alone = logits.draw::<i64>(rows.options[row].for_all_rows(), Random::uniforms(&uniform))?;
        assert_eq!(alone.to_vec()?, [token], "{:?}", rows.options[row]);
    }
    let Rows { logits, options, uniforms, .. } = &rows;
    let (logits, options) = (logits.repeat(copies), options.repeat(copies));
    let many = Rows { cols, logits, options, uniforms: uniforms.repeat(copies) };
    assert_same(&many.draw(device, rng)?, &tokens.repeat(copies), "copies");
    Ok(())
}

fn the_generator_gives_its_documented_numbers(device: &Target) -> Result<()> {
    let (rng, rows, cols) = (&mut Rng::with_seed(4), 5, 512);
    let logits = Matrix::<f16>::zeros(device, (rows, cols))?;
    for states in [1, rows] {
        let mut words = Vec::from_iter((0..states).flat_map(|_| [rng.u64(..), u64::MAX]));
        let mut states = Placed::with_values(device, rng, Order::ColMajor, (states, 2), Some(&words))?;
        // Rows with no logits advance it too.
        for cols in [cols, 0, 128, cols] {
            let tokens = logits.cols(..cols)?.draw::<i32>(Draw::new(), Random::philox(&mut states.view_mut()))?;
            let token = |row| (uniform(&words, 8, 1, (row, 0)) * cols as f64) as i32 - i32::from(cols == 0);
            assert_eq!(tokens.to_vec()?, Vec::from_iter((0..rows).map(token)));
            words.iter_mut().skip(1).step_by(2).for_each(|step| *step = step.wrapping_add(1));
            states.assert_holds(&words, cols);
        }
    }
    Ok(())
}

/// The distinct tokens that evenly spaced numbers draw from one row, and the first and last numbers too.
/// A row that is padded until it needs a block must give the same.
fn drawn<T: TestLogit>(device: &Target, row: &[f32], options: Draw) -> Result<Vec<i64>> {
    let tokens = drawn_as_it_is::<T>(device, row, options)?;
    assert_eq!(drawn_as_it_is::<T>(device, &[row, &[MASKED; 300]].concat(), options)?, tokens, "padded");
    assert_eq!(drawn_as_it_is::<T>(device, &[row, &[MASKED; 512]].concat(), options)?, tokens, "padded more");
    Ok(tokens)
}

fn drawn_as_it_is<T: TestLogit>(device: &Target, row: &[f32], options: Draw) -> Result<Vec<i64>> {
    let spaced = (0..12).map(|step| (f64::from(step) + 0.5) / 12.0);
    let uniforms = Vec::from_iter([0.0].into_iter().chain(spaced).chain([ALMOST_ONE]));
    let row = Vec::from_iter(row.iter().map(|&logit| T::nearest(logit)));
    let logits = Matrix::from_slice(device, (uniforms.len(), row.len()), &row.repeat(uniforms.len()))?;
    let uniforms = Matrix::from_slice(device, (uniforms.len(), 1), &uniforms)?;
    let mut tokens = logits.draw(options, Random::uniforms(&uniforms))?.to_vec()?;
    tokens.dedup();
    Ok(tokens)
}

fn filters_at_their_edges(device: &Target) -> Result<()> {
    let (row, plain) = ([0.5, 1.0, MASKED, 0.75], Draw::new());
    for only_the_largest in [
        plain.top_p(0.0),
        plain.top_k(1),
        plain.min_p(1.0),
        plain.temperature(0.0),
        plain.temperature(-0.0),
        plain.temperature(1e-6),
        plain.temperature(f32::from_bits(1)),
    ] {
        assert_eq!(drawn::<bf16>(device, &row, only_the_largest)?, [1], "{only_the_largest:?}");
    }
    for no_filter in [
        plain.top_p(1.0),
        plain.top_p(1.0 - f32::EPSILON),
        plain.top_k(3),
        plain.top_k(5),
        plain.top_k(0),
        plain.top_k(-1),
        plain.top_k(i64::MIN),
        plain.top_k(u64::MAX),
        plain.min_p(f32::from_bits(1)),
        plain.temperature(f32::MAX),
    ] {
        assert_eq!(drawn::<f32>(device, &row, no_filter)?, [0, 1, 3], "{no_filter:?}");
    }

    let mut one_left = vec![MASKED; 700];
    one_left[613] = -60_000.0;
    for options in [plain, plain.top_k(5), plain.top_p(0.9), plain.top_k(600).top_p(0.9).min_p(0.1)] {
        assert_eq!(drawn::<f16>(device, &one_left, options)?, [613]);
        let huge = [60_000.0, -60_000.0, 60_000.0, 59_008.0];
        assert_eq!(drawn::<f16>(device, &huge, options.temperature(0.01))?, [0, 2]);
        assert_eq!(drawn::<f32>(device, &[f32::MIN, f32::MAX, 0.0], options)?, [1]);
    }
    // Only two are left for top-p to take its share of.
    let lowest = [f32::MIN, MASKED, MASKED, f32::MIN, MASKED];
    assert_eq!(drawn::<f32>(device, &lowest, plain.top_k(4).top_p(0.5))?, [0]);
    // The least logit that min-p keeps lies between these two, and rounds to the second.
    let close = [60_000.0, 60_000.0f32.next_down()];
    assert_eq!(drawn::<f32>(device, &close, plain.temperature(0.004).min_p(0.5))?, [0]);
    Ok(())
}

/// Logits of every size, at temperatures as large as their differences, and at any other.
fn the_ends_of_f32(device: &Target) -> Result<()> {
    fn of<T: TestLogit>(device: &Target, rng: &mut Rng, cols: usize) -> Result<()> {
        let least = f32::from_bits(1);
        let sizes = [f32::MAX, 2e38, 1e37, 1e30, 1.0, 1e-30, 1e-38, 1e-40, 8.0 * least, least];
        let mut rows = Rows::<T>::random(rng, (3 * sizes.len(), cols));
        for (row, &size) in sizes.repeat(3).iter().enumerate() {
            let other = sizes[rng.usize(..sizes.len())];
            rows.options[row].temperature = if row < 2 * sizes.len() { size } else { other };
            // The largest `bf16` is a little under the largest `f32`.
            rows.logits[row * cols..][..cols].fill_with(|| T::nearest(size * (1.98 * rng.f32() - 0.99)));
        }
        rows.draw(device, rng).map(|tokens| rows.check(&tokens))
    }
    let (rng, rounds) = (&mut Rng::with_seed(7), if device.emulator.is_some() { 1 } else { 40 });
    for cols in [3, 100, 700].repeat(rounds) {
        of::<f32>(device, rng, cols)?;
        of::<bf16>(device, rng, cols)?;
    }

    for (row, temperature, token) in [([-2e38, 2e38], f32::MAX, 0), ([0.0, 1e-38], 1e-40, 1)] {
        for padding in [0, 300] {
            let logits = Matrix::from_slice(device, (1, 2 + padding), &[&row[..], &vec![MASKED; padding]].concat())?;
            let (options, uniform) = (Draw::new().temperature(temperature), Matrix::from_slice(device, (1, 1), &[0.01])?);
            assert_eq!(logits.draw::<i64>(options, Random::uniforms::<f32>(&uniform))?.to_vec()?, [token]);
        }
    }
    // The first has 0.31 of the second's probability.
    let hot = Draw::new().temperature(f32::MAX);
    assert_eq!(drawn::<f32>(device, &[-2e38, 2e38], hot.min_p(0.3))?, [0, 1]);
    assert_eq!(drawn::<f32>(device, &[-2e38, 2e38], hot.min_p(0.32))?, [1]);
    assert_eq!(drawn::<f32>(device, &[0.0, f32::from_bits(1)], hot.min_p(1.0))?, [1]);
    Ok(())
}

fn top_k_of_zero_or_less_is_off(device: &Target) -> Result<()> {
    let uniforms = Matrix::from_slice(device, (3, 1), &[0.75f32; 3])?;
    let (narrow, wide) = (Matrix::from_slice(device, (3, 1), &[2i32, 0, -1])?, Matrix::from_slice(device, (3, 1), &[2, 0, i64::MIN + 1])?);
    let unsigned = Matrix::from_slice(device, (3, 1), &[2, 0, u32::MAX])?;
    for (cols, unfiltered) in [(10, 7), (1001, 750)] {
        let logits = Matrix::<f32>::zeros(device, (3, cols))?;
        for options in [Draw::new().top_k(&narrow), Draw::new().top_k(&wide), Draw::new().top_k(&unsigned)] {
            assert_eq!(logits.draw::<i64>(options, Random::uniforms(&uniforms))?.to_vec()?, [1, unfiltered, unfiltered]);
        }
    }
    Ok(())
}

fn ties_go_to_the_first_tokens(device: &Target) -> Result<()> {
    let plain = Draw::new();
    assert_eq!(drawn::<f32>(device, &[5.0, 7.0, 7.0, 7.0, 7.0], plain.top_k(3))?, [1, 2, 3]);
    assert_eq!(drawn::<f16>(device, &[-1.0, -0.0, 0.0], plain.temperature(0.0))?, [1]);
    assert_eq!(drawn::<f32>(device, &[0.0; 10], plain.top_p(0.3))?, [0, 1, 2]);
    assert_eq!(drawn::<f32>(device, &[0.0; 4], plain.top_p(0.5))?, [0, 1]);
    assert_eq!(drawn::<f32>(device, &[0.0; 4], plain.top_p(0.5001))?, [0, 1, 2]);
    assert_eq!(drawn::<f32>(device, &[0.0, -1.0, 0.0], plain.min_p(1.0))?, [0, 2]);
    let mut sparse = Vec::from_iter((0..3000).map(|col| if col % 301 == 300 { 2.0 } else { -9.0 }));
    sparse[2999] = 2.5;
    assert_eq!(drawn::<bf16>(device, &sparse, plain.top_k(4))?, [300, 601, 902, 2999]);
    Ok(())
}

fn filters_apply_in_order(device: &Target) -> Result<()> {
    let (row, plain) = ([0.4f32, 0.3, 0.2, 0.1].map(f32::ln), Draw::new());
    assert_eq!(drawn::<f32>(device, &row, plain.top_p(0.55))?, [0, 1]);
    // The first has 4/7 of what top-k leaves, and 16/30 at half the temperature.
    assert_eq!(drawn::<f32>(device, &row, plain.top_p(0.55).top_k(2))?, [0]);
    assert_eq!(drawn::<f32>(device, &row, plain.top_p(0.5).temperature(0.5))?, [0]);
    // Min-p comes too late to change top-p's share.
    assert_eq!(drawn::<f32>(device, &row, plain.min_p(0.6).top_p(0.55))?, [0, 1]);
    assert_eq!(drawn::<f32>(device, &row, plain.min_p(0.6).top_p(0.55).top_k(3))?, [0, 1]);
    assert_eq!(drawn::<f32>(device, &row, plain.min_p(0.6).top_p(0.95))?, [0, 1]);
    Ok(())
}

/// Each spoils one row, and leaves the others alone.
fn rows_that_cannot_be_drawn_from(device: &Target) -> Result<()> {
    let spoilers: [fn(&mut [f32], &mut Options, &mut f64); 15] = [
        |logits, _, _| logits[logits.len() - 1] = f32::NAN,
        |logits, _, _| logits[40] = -f32::NAN,
        |logits, _, _| logits[32..64].fill(f32::NAN),
        |logits, _, _| logits[0] = f32::INFINITY,
        |logits, _, _| logits.fill(MASKED),
        |_, options, _| options.temperature = -1.0,
        |_, options, _| options.temperature = f32::NAN,
        |_, options, _| options.temperature = f32::INFINITY,
        |_, options, _| options.top_p = 1.5,
        |_, options, _| options.top_p = f32::NAN,
        |_, options, _| options.min_p = -0.1,
        |_, options, _| options.min_p = f32::NAN,
        |_, _, uniform| *uniform = 1.0,
        |_, _, uniform| *uniform = -1e-300,
        |_, _, uniform| *uniform = f64::NAN,
    ];
    let (rng, len) = (&mut Rng::with_seed(5), spoilers.len() + 1);
    let all = [PLAIN, Options { temperature: 0.0, ..PLAIN }, Options { top_k: 9, ..PLAIN }];
    for (cols, options) in [64, 300].into_iter().flat_map(|cols| all.map(|it| (cols, it))) {
        let (logits, options) = (vec![0.0; len * cols], vec![options; len]);
        let mut rows = Rows { cols, logits, options, uniforms: vec![0.0; len] };
        for (row, spoil) in spoilers.iter().enumerate() {
            let logits = &mut rows.logits[row * cols..][..cols];
            spoil(logits, &mut rows.options[row], &mut rows.uniforms[row]);
        }
        assert_eq!(rows.draw(device, rng)?, [vec![-1; len - 1], vec![0]].concat());
    }

    let (logits, zeros) = (Matrix::<f32>::zeros(device, (1, 3))?, Matrix::<f32>::zeros(device, (1, 1))?);
    let token = logits.cols(..0)?.draw::<u32>(Draw::new(), Random::uniforms(&zeros))?;
    assert_eq!(token.to_vec()?, [u32::MAX]);
    Ok(())
}

fn bad_arguments_are_refused(device: &Target) -> Result<()> {
    let (rng, plain) = (&mut Rng::with_seed(6), Draw::new());
    let (logits, two) = (Matrix::<f32>::zeros(device, (3, 4))?, Matrix::<f32>::zeros(device, (2, 1))?);
    let mut tokens = Placed::<i64>::random(device, rng, (3, 1))?;
    let mut state = Placed::<u64>::random(device, rng, (1, 2))?;
    for (options, words) in [
        (plain.temperature(-1.0), ["temperature is -1", "from 0 up"]),
        (plain.temperature(f32::INFINITY), ["temperature is inf", "finite"]),
        (plain.top_p(f32::NAN), ["top-p is NaN", "0 to 1"]),
        (plain.min_p(1.5), ["min-p is 1.5", "0 to 1"]),
        (plain.top_p(&two), ["top-p", "3 x 1"]),
    ] {
        let result = logits.draw_into(options, Random::philox(&mut state.view_mut()), &mut tokens.view_mut());
        assert_error(result, &["draw_into", words[0], words[1]]);
    }
    assert_error(logits.draw::<i64>(plain, Random::uniforms(&two)), &["draw", "uniform", "2 x 1"]);
    let result = logits.draw::<i64>(plain, Random::philox(&mut state.view_mut().t_mut()));
    assert_error(result, &["draw", "2 x 1", "[seed, step]"]);
    let result = logits.rows(..2)?.draw_into(plain, Random::uniforms(&two), &mut tokens.view_mut());
    assert_error(result, &["tokens", "2 x 1", "3 x 1"]);
    let too_long = Matrix::<f16>::zeros(device, (0, (1 << 30) + 1))?;
    let result = too_long.draw::<i64>(plain, Random::philox(&mut state.view_mut()));
    assert!(matches!(assert_error(result, &["draw", "logits in a row"]), Error::TooMany { .. }));
    tokens.assert_untouched();
    state.assert_untouched();
    Ok(())
}
