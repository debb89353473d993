use candle_core::{DType, Device, Result, Tensor, Var};
use cumat_candle::{HostTable, Loader, LoaderOptions};

use crate::support::*;

on_each_device!(fetches_rows, loads_the_batches_of_cumats_loader, refuses_bad_input);

fn rows_at(table: &Tensor, indices: impl IntoIterator<Item = usize>) -> Result<Vec<f64>> {
    let (all, cols) = (values(table)?, table.dims()[1..].iter().product::<usize>());
    Ok(indices.into_iter().flat_map(|row| all[row * cols..][..cols].to_vec()).collect())
}

fn fetches_rows(device: &Device) -> Result<()> {
    let dtypes = [&NUMBERS[..], &[DType::U8, DType::I16]].concat();
    let shapes: [&[usize]; 4] = [&[9], &[9, 5], &[9, 2, 4], &[9, 0]];
    for (number, &dtype) in dtypes.iter().enumerate() {
        let source = &layouts(shapes[number % 4], dtype, &Device::Cpu)?[number % 3];
        let table = HostTable::new(source, device)?;
        assert_eq!((table.shape(), table.dtype()), (source.shape(), dtype));
        for (dims, home) in
            [(&[][..], device), (&[0], device), (&[7], &Device::Cpu), (&[2, 3], device)]
        {
            let indices = below(9, dims, DType::I64, home)?;
            let expected = rows_at(source, values(&indices)?.iter().map(|&it| it as usize))?;
            let rows = table.fetch(&indices)?;
            assert_holds(&rows, &expected, &[dims, &source.dims()[1..]].concat(), dtype, dims);
            assert!(rows.device().same_device(device));
        }
    }
    Ok(())
}

fn loads_the_batches_of_cumats_loader(device: &Device) -> Result<()> {
    let images = below(256, &[103, 4, 33], DType::U8, &Device::Cpu)?;
    let labels = HostTable::from_vec(Vec::from_iter(0..103i64), 103, device)?;
    let options = LoaderOptions::new(10).seed(3).epochs(2);
    let loader = Loader::new(&[&HostTable::new(&images, device)?, &labels], options.clone())?;
    assert_eq!(loader.batches_per_epoch(), 11);
    // All are kept, which shows any reuse of their memory.
    let batches = loader.collect::<Result<Vec<_>>>()?;
    assert_eq!(batches.len(), 22);

    let cpu = cumat::Device::cpu();
    let table = cumat::Matrix::<u8>::zeros(&cpu, (103, 1)).unwrap();
    for (batch, plain) in batches.iter().zip(cumat::Loader::new(&cpu, table, options).unwrap()) {
        let (plain, rows) = (plain.unwrap(), &batch.indices[..]);
        assert_eq!(
            (batch.epoch, batch.number, rows),
            (plain.epoch(), plain.number(), plain.indices())
        );
        let expected = rows_at(&images, rows.iter().copied())?;
        assert_holds(&batch.tensors[0], &expected, &[rows.len(), 4, 33], DType::U8, rows);
        let expected = Vec::from_iter(rows.iter().map(|&row| row as f64));
        assert_holds(&batch.tensors[1], &expected, &[rows.len()], DType::I64, rows);
    }
    Ok(())
}

fn refuses_bad_input(device: &Device) -> Result<()> {
    let table = HostTable::from_vec(vec![0f32; 6], (3, 2), device)?;
    assert_late_error(device, table.fetch(&Tensor::new(&[3u32], device)?), &["index 3", "0..3"]);
    assert_error(HostTable::from_vec(vec![0f32; 5], (3, 2), device), &["from_vec", "5", "6"]);
    assert_error(HostTable::from_vec(vec![0f32], (), device), &["scalar"]);
    assert_error(HostTable::new(&*Var::new(&[1f32], device)?, device), &["gradient", "detach"]);

    let (shorter, options) = (HostTable::from_vec(vec![0u8; 2], 2, device)?, LoaderOptions::new(1));
    assert_error(Loader::new(&[&table, &shorter], options.clone()), &["[3, 2] rows"]);
    assert_error(Loader::new(&[], options), &["at least one"]);
    assert_error(Loader::new(&[&table], LoaderOptions::new(0)), &["Loader::new", "batch"]);
    Ok(())
}
