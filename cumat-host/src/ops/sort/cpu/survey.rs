//! One quick read of a row, to learn how little sorting it needs.

use cumat_kernels::key::{Bits, KeyOrder};

use super::Line;

pub(super) enum Arrangement {
    /// No ordinal is less than the one before it.
    Ascending,
    /// None is greater.
    Descending,
    /// Neither. These bits are not the same in all ordinals.
    Mixed { varying: u64 },
}

/// The row has `len` keys, and at least one.
pub(super) unsafe fn survey<K: Bits>(order: KeyOrder, row: Line, len: u64) -> Arrangement {
    #[cfg(target_arch = "x86_64")]
    if row.stride == size_of::<K>() as u64 && is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2, and the row is dense.
        return unsafe { survey_with_avx2::<K>(order, row.address, len) };
    }
    // SAFETY: the CPU contract.
    unsafe { survey_anywhere::<K>(order, row, len) }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn survey_with_avx2<K: Bits>(order: KeyOrder, address: u64, len: u64) -> Arrangement {
    // SAFETY: the CPU contract; the row is dense.
    unsafe { survey_anywhere::<K>(order, Line { address, stride: size_of::<K>() as u64 }, len) }
}

#[inline(always)]
unsafe fn survey_anywhere<K: Bits>(order: KeyOrder, row: Line, len: u64) -> Arrangement {
    let keys = row.at::<K>(0);
    let (mut varying, mut rises, mut falls) = (K::zeroed(), false, false);
    for place in 1..len as usize {
        // SAFETY: the CPU contract; the row has this place and the one before it.
        let [before, here] = [place - 1, place]
            .map(|it| order.ordinal(unsafe { keys.byte_add(it * row.stride as usize).read() }));
        (varying, rises, falls) =
            (varying | before ^ here, rises | (before < here), falls | (here < before));
    }
    match (rises, falls) {
        (_, false) => Arrangement::Ascending,
        (false, true) => Arrangement::Descending,
        (true, true) => Arrangement::Mixed { varying: varying.into() },
    }
}
