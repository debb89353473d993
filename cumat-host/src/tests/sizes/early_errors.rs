//! Bad input is refused before a result is allocated, so a lack of memory cannot hide its error.

use bytemuck::allocation::zeroed_vec;

use crate::tests::support::{assert_error, isolated, with_room};
use crate::{
    Bags, Device, Direction, Draw, Emulation, Error, Gradient, HostMatrix, Indices, Matrix, Pod,
    Pool, Random, Result, Shape, Side, f16,
};

/// Its pages are never touched, and so take no memory.
fn untouched<T: Pod>(shape: Shape) -> Result<HostMatrix<T>> {
    Ok(HostMatrix::from_vec(&Device::cpu(), shape, zeroed_vec(shape.0 * shape.1))?)
}

#[track_caller]
fn assert_refused<T>(call: impl FnOnce() -> Result<T>, words: &[&str]) {
    let error = assert_error(with_room(32 << 20, call).map(drop), words);
    assert!(!matches!(error, Error::OutOfMemory { .. }), "{error}");
}

#[test]
fn in_orderings() -> Result<()> {
    isolated(|| {
        let (keys, order) = (untouched::<f16>((1, (1 << 31) + 1))?, Direction::Descending);
        assert_refused(|| keys.top_k::<i32>(1 << 31, order), &["top_k", "2147483648", "use `i64`"]);
        assert_refused(|| keys.top_k::<i64>(1 << 32, order), &["top_k", "k is 4294967296"]);
        assert_refused(|| keys.argmax::<i32>(), &["argmax", "use `i64`"]);
        assert_refused(|| keys.argsort::<i32>(order), &["argsort", "use `i64`"]);
        let [all, one] = [keys.len(), 1].map(|len| Bags::uniform(&Device::cpu(), 1, len));
        let (all, one) = (all?, one?);
        assert_refused(|| keys.argsort_bags::<i32>(&all, order), &["argsort_bags", "use `i64`"]);
        assert_refused(|| keys.sort_bags(&one, order), &["sort_bags", "last offset"]);
        Ok(())
    })
}

#[test]
fn in_draws() -> Result<()> {
    isolated(|| {
        let (logits, plain) = (untouched::<f32>((1 << 26, 1))?, Draw::new());
        let one = Matrix::<f32>::zeros(&Device::cpu(), (1, 1))?;
        let draw = |options, uniforms| logits.draw::<i64>(options, uniforms);
        assert_refused(|| draw(plain.top_p(2.0), Random::uniforms(&logits)), &["top-p is 2"]);
        assert_refused(|| draw(plain, Random::uniforms(&one)), &["uniform", "1 x 1"]);

        assert_refused(|| one.sample(&logits), &["sample", "67108864 x 1"]);
        assert_refused(|| logits.t().sample(&logits.t()), &["sample", "16777216"]);
        let wide = untouched::<f64>((1 << 26, 1))?;
        assert_refused(|| one.sample_f64(&wide), &["sample_f64", "67108864 x 1"]);
        Ok(())
    })
}

/// Each of its rows is larger than the room that a refused call has.
fn wide_table() -> Result<HostMatrix<f32>> {
    untouched((2, 1 << 24))
}

#[test]
fn in_gathers() -> Result<()> {
    isolated(|| {
        let (table, cpu) = (wide_table()?, Device::cpu());
        let (prepared, one_bag) = (Indices::from_slice(&cpu, &[0, 7])?, Bags::uniform(&cpu, 1, 2)?);
        assert_refused(|| table.gather_rows(&[0, 7]), &["gather_rows", "7"]);
        assert_refused(|| table.gather_rows(&prepared), &["gather_rows", "7"]);
        assert_refused(|| table.gather_rows_or(&[0, 7], 1.0), &["gather_rows_or", "7"]);
        assert_refused(|| table.gather_rows_scaled::<f16>(&[0, 7], 1.0), &["scaled", "7"]);
        assert_refused(|| table.t().gather_cols(&[0, 7]), &["gather_cols", "7", "columns"]);
        let pooled = |indices: &[i32]| table.gather_rows_pooled(indices, &one_bag, Pool::sum());
        assert_refused(|| pooled(&[0, 7]), &["gather_rows_pooled", "7"]);
        assert_refused(|| pooled(&[0, 1, 1]), &["gather_rows_pooled", "3"]);

        let (records, columns) = (untouched::<[u64; 4096]>((1, 2))?, [7; 2048]);
        assert_refused(|| records.take_along_rows(&columns), &["take_along_rows", "7"]);
        Ok(())
    })
}

#[test]
fn in_bags_searches_and_sums() -> Result<()> {
    isolated(|| {
        let (table, cpu) = (wide_table()?, Device::cpu());
        let (three_rows, three_bags) = (Bags::uniform(&cpu, 1, 3)?, Bags::uniform(&cpu, 3, 1)?);
        assert_refused(|| table.pad_bags(&three_rows, 3, 0.0), &["pad_bags", "3", "2"]);
        assert_refused(|| table.unpad_bags(&three_bags, 0.0), &["unpad_bags", "each of 3 bags"]);
        assert_refused(|| table.gather_bags(&three_rows, &[0]), &["gather_bags", "3", "2"]);

        let (sorted, positions) = (untouched::<f32>((3, 1))?, untouched::<i32>((2, 1))?);
        assert_refused(|| sorted.search_sorted(&table, Side::Left), &["search_sorted", "values"]);
        assert_refused(|| table.combine_rows(&positions, &sorted), &["combine_rows", "weights"]);
        assert_refused(|| table.nonzero::<i64>(), &["nonzero", "one row or one column"]);
        let by_key = || Gradient::of_gather(&table).sum_by_key::<i64, f32>(&[0, 7], 2);
        assert_refused(by_key, &["sum_by_key", "7"]);
        Ok(())
    })
}

#[test]
fn from_another_device() -> Result<()> {
    isolated(|| {
        let (table, other) = (wide_table()?, Device::emulated(Emulation::new()));
        let (ids, bags) = (Matrix::<i32>::zeros(&other, (2, 1))?, Bags::uniform(&other, 2, 1)?);
        let (weights, other) = (untouched::<f32>((2, 1))?, &other.to_string());
        assert_refused(|| table.gather_rows(&ids), &["gather_rows", other]);
        assert_refused(|| table.gather_rows_pooled(&[0, 1], &bags, Pool::sum()), &[other]);
        assert_refused(|| table.pad_bags(&bags, 1, 0.0), &["pad_bags", other]);
        assert_refused(|| table.unpad_bags(&bags, 0.0), &["unpad_bags", other]);
        assert_refused(|| table.dispatch_rows(&ids, 1), &["dispatch_rows", other]);
        assert_refused(|| table.combine_rows(&ids, &weights), &["combine_rows", other]);
        Ok(())
    })
}
