//! Loads and stores of every width, in PTX.

use core::arch::{asm, global_asm};
use core::mem::transmute_copy;

use bytemuck::Pod;

use super::memory::access_width;
use crate::Vector;

// Rust cannot declare shared memory, so there is one dynamic array for all of it.
global_asm!(".extern .shared .align 128 .b8 shared_memory[];");

macro_rules! accessors {
    ($load:ident, $store:ident, $space:literal, $address:ty, $class:ident, $resolve:expr) => {
        #[inline(always)]
        pub unsafe fn $load<T: Pod>(address: $address) -> T {
            let address = $resolve(address);
            macro_rules! scalar {
                ($suffix:literal, $word:ty, $register:ident) => {{
                    let word: $word;
                    asm!(concat!("ld.", $space, $suffix, " {}, [{}];"),
                        out($register) word, in($class) address, options(nostack, readonly));
                    transmute_copy(&word)
                }};
            }
            // SAFETY: the address is readable and aligned. Each arm loads the size of `T` into the
            // low bytes of a word, and any bits are a valid `Pod`.
            unsafe {
                match const { access_width::<T>() } {
                    1 => scalar!(".u8", u16, reg16),
                    2 => scalar!(".b16", u16, reg16),
                    4 => scalar!(".b32", u32, reg32),
                    8 => scalar!(".b64", u64, reg64),
                    _ => {
                        let mut v: Vector = [0; 4];
                        asm!(concat!("ld.", $space, ".v4.b32 {{{}, {}, {}, {}}}, [{}];"),
                            out(reg32) v[0], out(reg32) v[1], out(reg32) v[2], out(reg32) v[3],
                            in($class) address, options(nostack, readonly));
                        transmute_copy(&v)
                    }
                }
            }
        }

        #[inline(always)]
        pub unsafe fn $store<T: Pod>(address: $address, value: T) {
            let address = $resolve(address);
            macro_rules! scalar {
                ($suffix:literal, $word:expr, $register:ident) => {
                    asm!(concat!("st.", $space, $suffix, " [{}], {};"),
                        in($class) address, in($register) $word, options(nostack))
                };
            }
            // SAFETY: the address is writable and aligned. Each arm reads and stores the size of
            // `T`, which has no padding.
            unsafe {
                match const { access_width::<T>() } {
                    1 => scalar!(".u8", u16::from(transmute_copy::<T, u8>(&value)), reg16),
                    2 => scalar!(".b16", transmute_copy::<T, u16>(&value), reg16),
                    4 => scalar!(".b32", transmute_copy::<T, u32>(&value), reg32),
                    8 => scalar!(".b64", transmute_copy::<T, u64>(&value), reg64),
                    _ => {
                        let v: Vector = transmute_copy(&value);
                        asm!(concat!("st.", $space, ".v4.b32 [{}], {{{}, {}, {}, {}}};"),
                            in($class) address,
                            in(reg32) v[0], in(reg32) v[1], in(reg32) v[2], in(reg32) v[3],
                            options(nostack))
                    }
                }
            }
        }
    };
}

accessors!(load, store, "global", u64, reg64, core::convert::identity);
accessors!(load_shared, store_shared, "shared", u32, reg32, shared_address);

#[inline(always)]
pub unsafe fn load_if<T: Pod>(address: u64, position: u32, len: u32) -> T {
    macro_rules! scalar {
        ($suffix:literal, $word:ty, $register:ident) => {{
            let mut word: $word = 0;
            asm!(concat!("{{.reg .pred p;setp.lt.u32 p,{},{};@p ld.global", $suffix, " {},[{}];}}"),
                in(reg32) position, in(reg32) len, inout($register) word, in(reg64) address,
                options(nostack, readonly));
            transmute_copy(&word)
        }};
    }
    // SAFETY: as for `load`, if it loads.
    unsafe {
        match const { access_width::<T>() } {
            1 => scalar!(".u8", u16, reg16),
            2 => scalar!(".b16", u16, reg16),
            4 => scalar!(".b32", u32, reg32),
            8 => scalar!(".b64", u64, reg64),
            _ => {
                let mut v: Vector = [0; 4];
                asm!("{{.reg .pred p;setp.lt.u32 p,{},{};@p ld.global.v4.b32 {{{},{},{},{}}},[{}];}}",
                    in(reg32) position, in(reg32) len,
                    inout(reg32) v[0], inout(reg32) v[1], inout(reg32) v[2], inout(reg32) v[3],
                    in(reg64) address, options(nostack, readonly));
                transmute_copy(&v)
            }
        }
    }
}

#[inline(always)]
pub fn shared_address(offset: u32) -> u32 {
    let base: u32;
    // SAFETY: takes the address of a symbol declared above.
    unsafe { asm!("mov.u32 {}, shared_memory;", out(reg32) base, options(pure, nomem, nostack)) };
    base + offset
}
