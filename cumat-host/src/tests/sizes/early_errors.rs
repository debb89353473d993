//! Bad input is refused before a result is allocated, so a lack of memory cannot hide its error.

use bytemuck::allocation::zeroed_vec;

use crate::tests::support::{assert_error, isolated, with_room};
use crate::{Device, Direction, Draw, Error, HostMatrix, Matrix, Pod, Random, Result, Shape, f16};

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
