//! A method of `Tensor` itself would win over the trait's, with no warning.

use candle_core::{DType, Device, Tensor};

/// An inherent method of the same name would be called instead, which could not compile.
macro_rules! assert_not_inherent {
    ($tensor:ident: $($method:ident),+) => {
        trait Probe {
            $(fn $method(&self) -> &'static str { stringify!($method) })+
        }
        impl Probe for Tensor {}
        $(assert_eq!($tensor.$method(), stringify!($method));)+
    };
}

#[test]
fn no_method_is_shadowed() {
    let tensor = Tensor::zeros(1, DType::F32, &Device::Cpu).unwrap();
    assert_not_inherent! {
        tensor: lent, lent_mut, prefix_sum, scan, recurrence, reduce_bags, softmax_bags, log_softmax_bags, scan_bags,
            dispatch, combine, sort, top_k, unique, nonzero, embedding_bag, add_at, draw, draw_into
    }
}
