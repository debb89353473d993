//! Values at the edges of the formats.

use super::reference::Kind;
use crate::quantised::Code;
use crate::tests::support::*;
use crate::*;

conformance!(
    every_bf16_and_every_code_converts_exactly,
    quotients_are_rounded_as_a_division_does,
    zeros_outliers_and_short_groups,
    what_is_not_finite_stays_so,
    rows_have_pytorchs_bytes,
    only_dispatched_tokens_set_a_shared_scale,
    scales_can_move_with_their_rows,
);

fn with_scale<Q: Code>(device: &Target, shape: Shape, scale: f32) -> Result<Quantised<Matrix<Q>, Scales<Matrix<f32>>>>
where
    Scales<Matrix<f32>>: quantised::Format<Q>,
{
    Quantised::new(Matrix::zeros(device, shape)?, Scales::given(Matrix::from_slice(device, (1, 1), &[scale])?, Per::Matrix))
}

fn every_bf16_and_every_code_converts_exactly(device: &Target) -> Result<()> {
    let all = Vec::from_iter((0..=u16::MAX).map(bf16::from_bits));
    let mut table = with_scale::<F8E4M3>(device, (256, 256), 1.0)?;
    Matrix::from_slice(device, (256, 256), &all)?.quantise_into(&mut table)?;
    let nearest = |value: &bf16| if value.is_finite() { F8E4M3::from_f32(value.to_f32()) } else { F8E4M3::NAN };
    assert_same(&table.codes().to_vec()?, &Vec::from_iter(all.iter().map(nearest)), "codes");

    let codes = Vec::from_iter((0..=u8::MAX).map(F8E4M3::from_bits));
    table.codes_mut().row_mut(0)?.copy_from_slice(&codes)?;
    for (found, code) in table.gather_rows::<f32>(&[0])?.to_vec()?.into_iter().zip(codes) {
        assert!(found.to_bits() == code.to_f32().to_bits() || found.is_nan() && code.is_nan(), "{code} gives {found}");
    }
    Ok(())
}

/// The values are at and beside those whose quotient is halfway between two codes. A product with the reciprocal
/// gets many of them wrong.
fn quotients_are_rounded_as_a_division_does(device: &Target) -> Result<()> {
    let rng = &mut fastrand::Rng::with_seed(1);
    let fp8_ties = (0..126).map(|bits| (F8E4M3::from_bits(bits).to_f32() + F8E4M3::from_bits(bits + 1).to_f32()) / 2.0);
    let ties = Vec::from_iter(fp8_ties.chain((-129..129).map(|it| it as f32 + 0.5)));
    let extreme = [1e-44, 1e-38, 1e-25, 1e25, 1e35, -0.3, 2f32.next_down()];
    let scales = Vec::from_iter((0..40).map(|_| (1.0 + rng.f32()) * 2f32.powi(rng.i32(-62..62))).chain(extreme));
    let around = |value: f32| [value.next_down(), value, value.next_up()];
    let values = Vec::from_iter(scales.iter().flat_map(|scale| ties.iter().flat_map(move |tie| around(tie * scale))));
    let shape = (scales.len(), 3 * ties.len());
    let (src, given) = (Matrix::from_slice(device, shape, &values)?, Matrix::from_slice(device, (shape.0, 1), &scales)?);
    let (mut floats, mut integers) = (Matrix::<F8E4M3>::zeros(device, shape)?, Matrix::<i8>::zeros(device, shape)?);
    src.quantise_into(&mut Quantised::new(&mut floats, Scales::given(&given, Per::Row))?)?;
    src.quantise_into(&mut Quantised::new(&mut integers, Scales::given(&given, Per::Row))?)?;
    // A zero keeps its own sign.
    let expected = |kind: Kind| kind.encode(&values, shape, Some(&scales)).codes;
    let nonzero = |codes: &[u8]| Vec::from_iter(codes.iter().zip(&values).map(|(&code, &value)| if value == 0.0 { 0 } else { code }));
    assert_same(&nonzero(bytemuck::cast_slice(&floats.to_vec()?)), &nonzero(&expected(Kind::Fp8(Per::Row))), "fp8");
    assert_same(bytemuck::cast_slice(&integers.to_vec()?), &expected(Kind::I8(Per::Row)), "i8");
    Ok(())
}

/// What each format makes of one row, with groups of `group` where it has any.
fn round_trips(device: &Target, row: &[f32], group: usize) -> Result<[Vec<f32>; 4]> {
    let row = Matrix::from_slice(device, (1, row.len()), row)?;
    Ok([
        row.quantise::<F8E4M3>(Per::Cols(group))?.dequantise()?.to_vec()?,
        row.quantise::<i8>(Per::Cols(group))?.dequantise()?.to_vec()?,
        row.quantise::<u8>(Packed::Bits8)?.dequantise()?.to_vec()?,
        row.quantise::<u8>(Packed::Bits4)?.dequantise()?.to_vec()?,
    ])
}

fn zeros_outliers_and_short_groups(device: &Target) -> Result<()> {
    for cols in [6, 136] {
        let mut row = vec![0.0; cols];
        assert_eq!(round_trips(device, &row, 128)?, [(); 4].map(|()| row.clone()));
        let mut table = with_scale::<F8E4M3>(device, (1, cols), 0.0)?;
        Matrix::from_slice(device, (1, cols), &row)?.quantise_into(&mut table)?;
        assert_eq!(table.dequantise::<f32>()?.to_vec()?, row);

        // Four bits have an `f16` for a scale.
        for (outlier, formats) in [(6e4, 4), (-6e4, 4), (f32::MAX, 2), (-1e38, 3), (1e-35, 2)] {
            (row[1], row[2]) = (outlier, outlier * 1e-6);
            for found in &round_trips(device, &row, 128)?[..formats] {
                assert!((found[1] / outlier - 1.0).abs() < 1e-3 && found.iter().all(|it| it.is_finite()), "{outlier}: {found:?}");
            }
        }
        // The last group's scale comes from its own columns.
        row.fill(1e6);
        row[cols - 2..].fill(-0.001);
        for found in &round_trips(device, &row, cols - 2)?[..2] {
            assert!(found.iter().zip(&row).all(|(found, exact)| (found / exact - 1.0).abs() < 1e-6), "{found:?}");
        }
    }
    Ok(())
}

fn what_is_not_finite_stays_so(device: &Target) -> Result<()> {
    for (cols, bad) in [6, 16].into_iter().flat_map(|cols| [f32::NAN, -f32::NAN, f32::INFINITY, f32::NEG_INFINITY].map(|it| (cols, it))) {
        let mut row = vec![1.0; cols];
        row[1] = bad;
        let [fp8, i8, eight, four] = round_trips(device, &row, cols / 2)?;
        assert!([&fp8, &i8, &eight, &four].iter().all(|found| !found[1].is_finite()), "{bad}");
        assert!([fp8, i8].iter().all(|found| found[cols / 2..] == row[cols / 2..]), "{bad} has left its group");

        let (src, mut table) = (Matrix::from_slice(device, (1, cols), &row)?, with_scale::<F8E4M3>(device, (1, cols), 0.5)?);
        assert!(src.quantise::<i8>(Per::Matrix)?.dequantise::<f32>()?.to_vec()?[1].is_nan());
        src.quantise_into(&mut table)?;
        let bags = Bags::uniform(device, 1, 1)?;
        for pool in [Pool::sum(), Pool::max()] {
            let found = table.gather_rows_pooled::<f32>(&[0], &bags, pool)?.to_vec()?;
            assert!(found[1].is_nan() && found[0] == 1.0, "{bad}: {found:?}");
        }
    }
    Ok(())
}

/// The bytes are from `embedding_bag_byte_prepack` and `embedding_bag_4bit_prepack`.
fn rows_have_pytorchs_bytes(device: &Target) -> Result<()> {
    let rows = [[0.1f32, -0.7, 2.3, 0.8], [0.0; 4], [0.3; 4], [1e-9, 0.0, 3e-9, 2e-9], [-1000.1, -1000.2, -1000.15, -1000.1]];
    let rows = Matrix::from_slice(device, (5, 4), rows.as_flattened())?;
    let eight: [[u8; 12]; 5] = [
        [68, 0, 255, 128, 193, 192, 64, 60, 51, 51, 51, 191],
        [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0],
        [0, 0, 0, 0, 0, 0, 0, 0, 154, 153, 153, 62],
        [20, 0, 59, 39, 135, 247, 78, 45, 0, 0, 0, 0],
        [255, 0, 127, 255, 174, 173, 205, 57, 205, 12, 122, 196],
    ];
    let four: [[u8; 6]; 5] = [
        [4, 127, 103, 50, 154, 185],
        [0, 0, 0, 60, 0, 0],
        [255, 255, 55, 128, 205, 52],
        [0, 0, 0, 60, 0, 0],
        [255, 255, 211, 158, 208, 227],
    ];
    assert_eq!(rows.quantise::<u8>(Packed::Bits8)?.codes().to_vec()?, eight.as_flattened());
    assert_eq!(rows.quantise::<u8>(Packed::Bits4)?.codes().to_vec()?, four.as_flattened());
    Ok(())
}

gpu_test! {
    fn rows_past_four_gibibytes_are_reached() {
        let (device, rows, cols) = (&Target::cuda()?, 36_000_000, 128);
        let scales = Scales::found(Matrix::zeros(device, (rows, 1))?, Per::Row);
        let mut table = Quantised::new(Matrix::<i8>::zeros(device, (rows, cols))?, scales)?;
        let row = Vec::from_iter((0..cols).map(|col| col as f32));
        table.scatter_rows(&[rows - 1], &Matrix::from_slice(device, (1, cols), &row)?)?;
        // The second is where an offset of 32 bits would lead.
        let picks = [rows - 1, rows - 1 - (1 << 32) / cols];
        assert_eq!(table.gather_rows::<f32>(&picks)?.to_vec()?, [&row[..], &vec![0.0; cols]].concat());
        assert_eq!(table.gather_rows_pooled::<f32>(&picks, &Bags::uniform(device, 1, 2)?, Pool::sum())?.to_vec()?, row);
        Ok(())
    }
}

/// The rows of a batch that are not in use may hold anything.
fn only_dispatched_tokens_set_a_shared_scale(device: &Target) -> Result<()> {
    let tokens = Matrix::from_slice(device, (3, 2), &[f32::NAN, 0.0, 254.0, -2.0, 1e30, 0.0])?;
    let experts = Matrix::from_slice(device, (3, 2), &[-1, -1, -1, 0, -1, -1])?;
    let mut rows = Quantised::new(Matrix::<i8>::zeros(device, (1, 2))?, Scales::found(Matrix::zeros(device, (1, 1))?, Per::Matrix))?;
    let (mut order, mut inverse) = (Matrix::<i32>::zeros(device, (1, 6))?, Matrix::zeros(device, (3, 2))?);
    tokens.dispatch_rows_into(&experts, &mut rows, &mut order, &mut inverse, &mut Bags::uniform(device, 1, 0)?)?;
    assert_eq!(rows.dequantise::<f32>()?.to_vec()?, [254.0, -2.0]);
    Ok(())
}

fn scales_can_move_with_their_rows(device: &Target) -> Result<()> {
    let mut table = Matrix::from_slice(device, (2, 2), &[127.0f32, 1.0, 508.0, -8.0])?.quantise::<i8>(Per::Row)?;
    table.codes_mut().copy_rows_within(&[0], &[1])?;
    table.format_mut().matrix_mut().copy_rows_within(&[0], &[1])?;
    assert_eq!(table.dequantise::<f32>()?.to_vec()?, [508.0, -8.0, 508.0, -8.0]);
    Ok(())
}
