//! Loads, stores and atomics.
//!
//! A global address is a plain `u64`. An access moves a `Pod` of 1, 2, 4, 8 or 16 bytes, and its
//! address must be *valid*: in bounds, and a multiple of that size.

#[cfg(target_arch = "nvptx64")]
use core::arch::asm;

use bytemuck::Pod;

#[cfg(target_arch = "nvptx64")]
use super::ptx_access;

pub(super) const fn access_width<T>() -> usize {
    assert!(matches!(size_of::<T>(), 1 | 2 | 4 | 8 | 16));
    size_of::<T>()
}

/// Loads from global memory.
///
/// # Safety
/// The address must be valid, and no other thread may be writing there.
#[inline(always)]
pub unsafe fn load<T: Pod>(address: u64) -> T {
    per_target! {
        // SAFETY: the address is valid, and free of races.
        gpu: unsafe { ptx_access::load(address) },
        emulator: machine::from_bits(machine::load(address, const { access_width::<T>() })),
    }
}

/// Loads if `position` is below `len`, and otherwise gives zero. Unlike a branch, it lets later loads start
/// before the value is used.
#[inline(always)]
pub(crate) unsafe fn load_if<T: Pod>(address: u64, position: u32, len: u32) -> T {
    per_target! {
        // SAFETY: if it loads, the address is valid, and free of races.
        gpu: unsafe { ptx_access::load_if(address, position, len) },
        // SAFETY: as above.
        emulator: if position < len { unsafe { load(address) } } else { T::zeroed() },
    }
}

/// Stores to global memory.
///
/// # Safety
/// The address must be valid, and no other thread may be reading or writing there.
#[inline(always)]
pub unsafe fn store<T: Pod>(address: u64, value: T) {
    per_target! {
        // SAFETY: the address is valid, and free of races.
        gpu: unsafe { ptx_access::store(address, value) },
        emulator: machine::store(address, const { access_width::<T>() }, machine::to_bits(value)),
    }
}

/// As [`load`], at a byte offset into the block's shared memory.
#[inline(always)]
pub(crate) unsafe fn load_shared<T: Pod>(offset: u32) -> T {
    per_target! {
        // SAFETY: the offset is valid, and free of races.
        gpu: unsafe { ptx_access::load_shared(offset) },
        emulator: machine::from_bits(machine::load_shared(offset, const { access_width::<T>() })),
    }
}

/// As [`store`], at a byte offset into the block's shared memory.
#[inline(always)]
pub(crate) unsafe fn store_shared<T: Pod>(offset: u32, value: T) {
    per_target! {
        // SAFETY: the offset is valid, and free of races.
        gpu: unsafe { ptx_access::store_shared(offset, value) },
        emulator:
            machine::store_shared(offset, const { access_width::<T>() }, machine::to_bits(value)),
    }
}

/// As [`atomic_add`], at a byte offset into the block's shared memory.
#[inline(always)]
pub(crate) unsafe fn atomic_add_shared(offset: u32, amount: u32) -> u32 {
    per_target! {
        // SAFETY: the offset is valid, and only atomic updates race for it.
        gpu: unsafe {
            let address = ptx_access::shared_address(offset);
            let old;
            asm!("atom.shared.add.u32 {}, [{}], {};",
                out(reg32) old, in(reg32) address, in(reg32) amount, options(nostack));
            old
        },
        emulator: machine::update_shared(offset, |old| old.wrapping_add(amount)),
    }
}

/// Atomically replaces a word of the block's shared memory with `new` if it is `expected`. Returns
/// its old value.
#[inline(always)]
pub(crate) unsafe fn atomic_cas_shared(offset: u32, expected: u32, new: u32) -> u32 {
    per_target! {
        // SAFETY: the offset is valid, and only atomic updates race for it.
        gpu: unsafe {
            let address = ptx_access::shared_address(offset);
            let old;
            asm!("atom.shared.cas.b32 {}, [{}], {}, {};", out(reg32) old,
                in(reg32) address, in(reg32) expected, in(reg32) new, options(nostack));
            old
        },
        emulator: machine::update_shared(offset, |old| if old == expected { new } else { old }),
    }
}

/// As [`atomic_max_u32`], at a byte offset into the block's shared memory.
#[inline(always)]
pub(crate) unsafe fn atomic_max_shared(offset: u32, value: u32) -> u32 {
    per_target! {
        // SAFETY: the offset is valid, and only atomic updates race for it.
        gpu: unsafe {
            let address = ptx_access::shared_address(offset);
            let old;
            asm!("atom.shared.max.u32 {}, [{}], {};",
                out(reg32) old, in(reg32) address, in(reg32) value, options(nostack));
            old
        },
        emulator: {
            machine::note_operand(value);
            machine::update_shared(offset, |old| old.max(value))
        },
    }
}

/// The opposite of [`atomic_max_shared`].
#[inline(always)]
pub(crate) unsafe fn atomic_min_shared(offset: u32, value: u32) -> u32 {
    per_target! {
        // SAFETY: the offset is valid, and only atomic updates race for it.
        gpu: unsafe {
            let address = ptx_access::shared_address(offset);
            let old;
            asm!("atom.shared.min.u32 {}, [{}], {};",
                out(reg32) old, in(reg32) address, in(reg32) value, options(nostack));
            old
        },
        emulator: {
            machine::note_operand(value);
            machine::update_shared(offset, |old| old.min(value))
        },
    }
}

/// As [`store_relaxed_u32`], at a byte offset into the block's shared memory.
#[inline(always)]
pub(crate) unsafe fn store_relaxed_shared(offset: u32, word: u32) {
    per_target! {
        // SAFETY: the offset is valid, and only atomic updates race for it.
        gpu: unsafe {
            let address = ptx_access::shared_address(offset);
            asm!("st.relaxed.cta.shared.b32 [{}], {};",
                in(reg32) address, in(reg32) word, options(nostack))
        },
        emulator: { machine::update_shared(offset, |_| word); },
    }
}

/// Reads a word of the parameter struct at a run-time offset. Indexing the struct in Rust would
/// first copy all of it to local memory.
///
/// # Safety
/// The address must be that of an aligned word of the struct, counted from
/// [`Params::param_address`](crate::Params::param_address).
#[inline(always)]
pub unsafe fn load_param(address: u64) -> u64 {
    per_target! {
        // SAFETY: the word is within the parameters, which never change.
        gpu: unsafe {
            let word;
            asm!("ld.param.b64 {}, [{}];",
                out(reg64) word, in(reg64) address, options(nostack, nomem));
            word
        },
        emulator: machine::load_param(address),
    }
}

/// An atomic load with relaxed ordering, coherent across the GPU.
///
/// # Safety
/// The address must be valid, and other threads may write there only atomically.
#[inline(always)]
pub unsafe fn load_relaxed(address: u64) -> u64 {
    per_target! {
        // SAFETY: the address is valid, and every write to it is atomic.
        gpu: unsafe {
            let word;
            asm!("ld.relaxed.gpu.global.b64 {}, [{}];",
                out(reg64) word, in(reg64) address, options(nostack));
            word
        },
        emulator: machine::from_bits(machine::load(address, 8)),
    }
}

/// An atomic store with relaxed ordering, coherent across the GPU.
///
/// # Safety
/// The address must be valid, and other threads may access it only atomically.
#[inline(always)]
pub unsafe fn store_relaxed(address: u64, word: u64) {
    per_target! {
        // SAFETY: the address is valid, and every access to it is atomic.
        gpu: unsafe {
            asm!("st.relaxed.gpu.global.b64 [{}], {};",
                in(reg64) address, in(reg64) word, options(nostack))
        },
        emulator: { machine::update(address, |_| word); },
    }
}

/// Like [`load_relaxed`], for 32 bits.
///
/// # Safety
/// As for [`load_relaxed`].
#[inline(always)]
pub unsafe fn load_relaxed_u32(address: u64) -> u32 {
    per_target! {
        // SAFETY: the address is valid, and every write to it is atomic.
        gpu: unsafe {
            let word;
            asm!("ld.relaxed.gpu.global.b32 {}, [{}];",
                out(reg32) word, in(reg64) address, options(nostack));
            word
        },
        emulator: machine::from_bits(machine::load(address, 4)),
    }
}

/// Like [`store_relaxed`], for 32 bits.
///
/// # Safety
/// As for [`store_relaxed`].
#[inline(always)]
pub unsafe fn store_relaxed_u32(address: u64, word: u32) {
    per_target! {
        // SAFETY: the address is valid, and every access to it is atomic.
        gpu: unsafe {
            asm!("st.relaxed.gpu.global.b32 [{}], {};",
                in(reg64) address, in(reg32) word, options(nostack))
        },
        emulator: { machine::update(address, |_| word); },
    }
}

/// Sets bits of a word atomically.
///
/// # Safety
/// As for [`store_relaxed`].
#[inline(always)]
pub unsafe fn atomic_or(address: u64, bits: u32) {
    per_target! {
        // SAFETY: the address is valid, and every access to it is atomic.
        gpu: unsafe {
            asm!("red.relaxed.gpu.global.or.b32 [{}], {};",
                in(reg64) address, in(reg32) bits, options(nostack))
        },
        emulator: { machine::update(address, |old: u32| old | bits); },
    }
}

/// Adds atomically, and returns the old value.
///
/// # Safety
/// As for [`store_relaxed`].
#[inline(always)]
pub unsafe fn atomic_add(address: u64, amount: u32) -> u32 {
    per_target! {
        // SAFETY: the address is valid, and every access to it is atomic.
        gpu: unsafe {
            let old;
            asm!("atom.relaxed.gpu.global.add.u32 {}, [{}], {};",
                out(reg32) old, in(reg64) address, in(reg32) amount, options(nostack));
            old
        },
        emulator: machine::update(address, |old: u32| old.wrapping_add(amount)),
    }
}

/// Adds to a 64-bit word atomically.
///
/// # Safety
/// As for [`store_relaxed`].
#[inline(always)]
pub unsafe fn atomic_add_u64(address: u64, amount: u64) {
    per_target! {
        // SAFETY: the address is valid, and every access to it is atomic.
        gpu: unsafe {
            asm!("red.relaxed.gpu.global.add.u64 [{}], {};",
                in(reg64) address, in(reg64) amount, options(nostack))
        },
        emulator: { machine::update(address, |old: u64| old.wrapping_add(amount)); },
    }
}

/// Raises a word atomically to at least `value`.
///
/// # Safety
/// As for [`store_relaxed`].
#[inline(always)]
pub unsafe fn atomic_max(address: u64, value: u64) {
    per_target! {
        // SAFETY: the address is valid, and every access to it is atomic.
        gpu: unsafe {
            asm!("red.relaxed.gpu.global.max.u64 [{}], {};",
                in(reg64) address, in(reg64) value, options(nostack))
        },
        emulator: { machine::update(address, |old: u64| old.max(value)); },
    }
}

/// Like [`atomic_max`], for 32 bits. It returns the old value.
///
/// # Safety
/// As for [`store_relaxed`].
#[inline(always)]
pub unsafe fn atomic_max_u32(address: u64, value: u32) -> u32 {
    per_target! {
        // SAFETY: the address is valid, and every access to it is atomic.
        gpu: unsafe {
            let old;
            asm!("atom.relaxed.gpu.global.max.u32 {}, [{}], {};",
                out(reg32) old, in(reg64) address, in(reg32) value, options(nostack));
            old
        },
        emulator: machine::update(address, |old: u32| old.max(value)),
    }
}

/// Which of two integers an atomic update keeps.
#[derive(Clone, Copy, Debug)]
pub struct Keep {
    /// Whether their top bits are signs.
    pub is_signed: bool,
    /// Whether it keeps the smaller, and not the larger.
    pub is_minimum: bool,
}

/// Atomically keeps one of `value` and the word at `address`, both of 32 or 64 bits as `T` is. With `None` it does
/// nothing. It takes no branch, since neighbouring threads often differ in their choice.
///
/// # Safety
/// As for [`store_relaxed`], unless it does nothing.
#[inline(always)]
pub unsafe fn atomic_keep<T: Pod + Into<u64>>(address: u64, value: T, keep: Option<Keep>) {
    const { assert!(matches!(size_of::<T>(), 4 | 8)) };
    per_target! {
        // SAFETY: if it updates, the address is valid, and every access to it is atomic.
        gpu: unsafe {
            let choice = keep.map_or(4, |it| u32::from(it.is_signed) | u32::from(it.is_minimum) << 1);
            macro_rules! one_of {
                ($bits:literal, $class:ident, $value:expr; $($number:literal $kind:literal),+) => {
                    asm!(concat!("{{.reg .pred p;", $("setp.eq.u32 p,{0},", $number,
                        ";@p red.relaxed.gpu.global.", $kind, $bits, " [{1}],{2};",)+ "}}"),
                        in(reg32) choice, in(reg64) address, in($class) $value, options(nostack))
                };
            }
            match size_of::<T>() {
                4 => one_of!(32, reg32, value.into() as u32; 0 "max.u", 1 "max.s", 2 "min.u", 3 "min.s"),
                _ => one_of!(64, reg64, value.into(); 0 "max.u", 1 "max.s", 2 "min.u", 3 "min.s"),
            }
        },
        emulator: if let Some(Keep { is_signed, is_minimum }) = keep {
            let rank = |it: T| it.into() ^ u64::from(is_signed) << (8 * size_of::<T>() - 1);
            machine::update(address, |old| if (rank(value) < rank(old)) == is_minimum { value } else { old });
        },
    }
}

/// Atomically replaces a word with `new` if it is `expected`, and returns its old value.
///
/// # Safety
/// As for [`store_relaxed`].
#[inline(always)]
pub unsafe fn atomic_cas(address: u64, expected: u32, new: u32) -> u32 {
    per_target! {
        // SAFETY: the address is valid, and every access to it is atomic.
        gpu: unsafe {
            let old;
            asm!("atom.relaxed.gpu.global.cas.b32 {}, [{}], {}, {};", out(reg32) old,
                in(reg64) address, in(reg32) expected, in(reg32) new, options(nostack));
            old
        },
        emulator: machine::update(address, |old: u32| if old == expected { new } else { old }),
    }
}

/// Starts moving the bytes around `address` into the L2 cache.
///
/// # Safety
/// The address must be in bounds.
#[inline(always)]
pub unsafe fn prefetch(address: u64) {
    per_target! {
        // SAFETY: the address is in bounds, and no value is read.
        gpu: unsafe { asm!("prefetch.global.L2 [{}];", in(reg64) address, options(nostack)) },
        emulator: { machine::load(address, 1); },
    }
}

/// The same address, of which the compiler then knows nothing. Unlike with [`opaque`](super::opaque), equal ones
/// may be merged.
#[inline(always)]
pub fn opaque_address(address: u64) -> u64 {
    gpu_or_host! {
        // SAFETY: the instruction touches only registers.
        gpu: unsafe {
            let same;
            asm!("mov.b64 {}, {};", out(reg64) same, in(reg64) address, options(pure, nomem, nostack));
            same
        },
        host: address,
    }
}
