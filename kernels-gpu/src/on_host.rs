//! Loops for the CPU device, each compiled twice.

/// A function of type `F` in two forms, which give the same bits.
pub struct OnHost<F> {
    /// For any operands and any processor.
    pub general: F,
    /// For contiguous lines only. On x86-64, it needs AVX2 and FMA.
    pub fast: F,
}

/// The [`OnHost`] of an unsafe function that is always inlined. Its first parameter tells it that lines are
/// contiguous, and these are the others.
macro_rules! on_host {
    ($function:expr, ($($name:ident: $type:ty),+) $(-> $result:ty)?) => {{
        unsafe fn general($($name: $type),+) $(-> $result)? {
            // SAFETY: the caller upholds the function's conditions.
            unsafe { $function(false, $($name),+) }
        }
        #[cfg_attr(target_arch = "x86_64", target_feature(enable = "avx2,fma"))]
        unsafe fn fast($($name: $type),+) $(-> $result)? {
            // SAFETY: as above, and the lines are contiguous.
            unsafe { $function(true, $($name),+) }
        }
        $crate::OnHost::<unsafe fn($($type),+) $(-> $result)?> { general, fast }
    }};
}

pub(crate) use on_host;
