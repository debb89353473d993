//! The types that a kernel can update atomically.

#![cfg_attr(not(any(target_arch = "nvptx64", feature = "emulator")), allow(unused))]

/// An integer of 32 or 64 bits, an `f32` or an `f64`. It cannot be implemented outside this crate.
pub trait Atomic: sealed::Add {}

/// An integer of 32 or 64 bits. It cannot be implemented outside this crate.
pub trait AtomicInteger: Atomic + sealed::Compare {}

// Each method needs the address of a value that other threads access only atomically.
mod sealed {
    pub trait Add: bytemuck::Pod {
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
                emulator: machine::update::<Self>(address, $change),
            }
        }
    };
    (@placeholder $operand:ident) => { ", {}" };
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

impl sealed::Add for f32 {
    update!(add(value), ".f32", reg32, |old| old + value);
}

impl sealed::Add for f64 {
    update!(add(value), ".f64", reg64, |old| old + value);
}
