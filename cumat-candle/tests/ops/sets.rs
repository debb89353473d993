use std::collections::BTreeMap;

use candle_core::{DType, Device, Result, Storage, Tensor, Var};
use cumat_candle::CumatOps;

use crate::support::*;

on_each_device!(
    unique_matches_a_map,
    unique_drops_no_gradient,
    nonzero_matches_a_loop,
    a_result_has_no_more_storage_than_elements
);

fn cases(dtypes: &[DType], device: &Device) -> Result<Vec<Tensor>> {
    let mut all = inputs(dtypes, device)?;
    all.push(Tensor::new(3f32, device)?);
    all.push(Tensor::zeros((2, 3), DType::F32, device)?);
    all.push(below(5000, &[7, 11, 401], DType::I64, device)?);
    // So much room is left over that the results are copied.
    all.push(Tensor::ones(3, DType::F32, device)?.pad_with_zeros(0, 70_000, 1)?);
    all.push(below(3, &[100_000], DType::U32, device)?);
    Ok(all)
}

fn unique_matches_a_map(device: &Device) -> Result<()> {
    for keys in cases(&NUMBERS, device)? {
        let (given, mut seen) = (values(&keys)?, BTreeMap::new());
        given.iter().for_each(|&key| *seen.entry(key as i64).or_insert(0.0) += 1.0);
        let (distinct, counts): (Vec<f64>, Vec<f64>) =
            seen.iter().map(|(&key, &count)| (key as f64, count)).unzip();
        let place = |key: &f64| distinct.partition_point(|it| it < key) as f64;
        let inverse = Vec::from_iter(given.iter().map(place));

        let (found, case) = (keys.unique()?, keys.layout());
        assert_holds(&found.values, &distinct, &[seen.len()], keys.dtype(), case);
        assert_holds(&found.counts, &counts, &[seen.len()], DType::U32, case);
        assert_holds(&found.inverse, &inverse, keys.dims(), DType::U32, case);
    }
    Ok(())
}

fn unique_drops_no_gradient(device: &Device) -> Result<()> {
    let keys = Var::new(&[2f32, 1.0, 2.0], device)?;
    assert_error(keys.unique()?.values.backward(), &["unique", "no gradient", "detach"]);
    assert!(!keys.detach().unique()?.values.track_op());
    Ok(())
}

fn nonzero_matches_a_loop(device: &Device) -> Result<()> {
    for mask in cases(&[&NUMBERS[..], &[DType::U8]].concat(), device)? {
        let (dims, given) = (mask.dims(), values(&mask)?);
        let places = Vec::from_iter((0..given.len()).filter(|&place| given[place] != 0.0));
        let coordinates = places.iter().flat_map(|place| {
            let stride = |dim: usize| dims[dim + 1..].iter().product::<usize>();
            (0..dims.len()).map(move |dim| (place / stride(dim) % dims[dim]) as f64)
        });
        let (expected, shape) = (Vec::from_iter(coordinates), [places.len(), dims.len()]);
        assert_holds(&mask.nonzero()?, &expected, &shape, DType::U32, mask.layout());
    }
    let special = Tensor::new(&[-0f32, f32::NAN, 0.0], device)?;
    assert_eq!(special.nonzero()?.to_vec2::<u32>()?, [[1]]);
    Ok(())
}

fn a_result_has_no_more_storage_than_elements(device: &Device) -> Result<()> {
    let counts = Tensor::new(&[5u32, 5, 7], device)?.unique()?.counts.to_device(&Device::Cpu)?;
    let Storage::Cpu(storage) = &*counts.storage_and_layout().0 else {
        unreachable!("it has been moved")
    };
    assert_eq!(storage.as_slice::<u32>()?, [2, 1]);
    Ok(())
}
