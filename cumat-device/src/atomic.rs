//! The types that a kernel can update atomically.

#![cfg_attr(not(any(target_arch = "nvptx64", feature = "emulator")), allow(unused))]

use crate::raw::intrinsics::atomic_cas;

/// An integer of 32 or 64 bits, an `f32` or an `f64`. It cannot be implemented outside this crate.
pub trait Atomic: sealed::Add {}

/// An integer of 32 or 64 bits. It cannot be implemented outside this crate.
pub trait AtomicInteger: Atomic + sealed::Compare {}

// Each method needs the address of a value that other threads access only atomically.
mod sealed {
    pub trait Publish: bytemuck::Pod {
        unsafe fn load_acquire(address: u64) -> Self;
        unsafe fn store_release(address: u64, value: Self);
    }

    pub trait Add: Publish {
        unsafe fn add(address: u64, value: Self) -> Self;
    }

    pub trait Compare: Sized {
        unsafe fn min(address: u64, value: Self) -> Self;
        unsafe fn max(address: u64, value: Self) -> Self;
        unsafe fn cas(address: u64, expected: Self, new: Self) -> Self;
    }
}

macro_rules! update {
    ($name:ident($($operand:ident),+), $suffix:literal, $class:ident, $change:expr) => {
        #[inline(always)]
        unsafe fn $name(address: u64, $($operand: Self),+) -> Self {
            per_target! {
                // SAFETY: the address is valid, and every access to it is atomic.
                gpu: unsafe {
                    let old;
                    core::arch::asm!(
                        concat!("atom.relaxed.gpu.global.", stringify!($name), $suffix, " {}, [{}]",
                            $(update!(@placeholder $operand),)+ ";"),
                        out($class) old, in(reg64) address, $(in($class) $operand,)+ options(nostack));
                    old
                },
                emulator: {
                    $(machine::note_operand($operand);)+
                    machine::update::<Self>(address, $change)
                },
            }
        }
    };
    (@placeholder $operand:ident) => { ", {}" };
}

macro_rules! publish {
    ($($($type:ty),+: $class:ident, $bits:literal;)+) => {$($(
        impl sealed::Publish for $type {
            #[inline(always)]
            unsafe fn load_acquire(address: u64) -> Self {
                per_target! {
                    // SAFETY: the address is valid, and every access to it is atomic.
                    gpu: unsafe {
                        let value;
                        core::arch::asm!(concat!("ld.acquire.gpu.global", $bits, " {}, [{}];"),
                            out($class) value, in(reg64) address, options(nostack));
                        value
                    },
                    // Unlike a load, an update lets the awaited thread run.
                    emulator: machine::update::<Self>(address, |old| old),
                }
            }

            #[inline(always)]
            unsafe fn store_release(address: u64, value: Self) {
                per_target! {
                    // SAFETY: the address is valid, and every access to it is atomic.
                    gpu: unsafe {
                        core::arch::asm!(concat!("st.release.gpu.global", $bits, " [{}], {};"),
                            in(reg64) address, in($class) value, options(nostack))
                    },
                    emulator: _ = machine::update::<Self>(address, |_| value),
                }
            }
        }
    )+)+};
}

publish! {
    u32, i32, f32: reg32, ".b32";
    u64, i64, f64: reg64, ".b64";
}

macro_rules! integers {
    ($($type:ty: $class:ident, $wrapping:literal, $ordered:literal, $bits:literal;)+) => {$(
        impl Atomic for $type {}
        impl AtomicInteger for $type {}

        impl sealed::Add for $type {
            update!(add(value), $wrapping, $class, |old| old.wrapping_add(value));
        }

        impl sealed::Compare for $type {
            update!(min(value), $ordered, $class, |old| Ord::min(old, value));
            update!(max(value), $ordered, $class, |old| Ord::max(old, value));
            update!(cas(expected, new), $bits, $class, |old| if old == expected { new } else { old });
        }
    )+};
}

integers! {
    u32: reg32, ".u32", ".u32", ".b32";
    i32: reg32, ".u32", ".s32", ".b32";
    u64: reg64, ".u64", ".u64", ".b64";
    i64: reg64, ".u64", ".s64", ".b64";
}

impl Atomic for f32 {}
impl Atomic for f64 {}

/// A GPU's own atomic sum of `f32`s, in which a subnormal term or result counts as zero.
trait FlushingAdd {
    unsafe fn add(address: u64, value: Self) -> Self;
}

impl FlushingAdd for f32 {
    update!(add(value), ".f32", reg32, |old| {
        let flush = |it: f32| if it.is_subnormal() { 0.0f32.copysign(it) } else { it };
        flush(flush(old) + flush(value))
    });
}

impl sealed::Add for f32 {
    #[inline(always)]
    unsafe fn add(address: u64, value: f32) -> f32 {
        /// From here up, a subnormal is too small to change a term, and no sum with the term is one.
        const LEAST_UNAFFECTED: f32 = f32::MIN_POSITIVE * (1 << 25) as f32;

        // SAFETY: the address is valid, and every access to it is atomic.
        unsafe {
            if value.abs() >= LEAST_UNAFFECTED || value.is_nan() {
                return FlushingAdd::add(address, value);
            }
            // This only reads.
            let mut old = atomic_cas(address, 0, 0);
            loop {
                let sum = (f32::from_bits(old) + value).to_bits();
                // Most such terms change nothing, and need not compete for the element.
                let found = if sum == old { old } else { atomic_cas(address, old, sum) };
                if found == old {
                    return f32::from_bits(old);
                }
                old = found;
            }
        }
    }
}

impl sealed::Add for f64 {
    update!(add(value), ".f64", reg64, |old| old + value);
}
