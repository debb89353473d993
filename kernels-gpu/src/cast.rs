//! Casts between any two number types, as a [`map`] whose store converts.
//!
//! `cast_I_O` reads items of `I` bytes and writes items of `O` bytes. It learns their types at run time,
//! for two uniform branches in each run. The grid has a thread for each [`Share`].

use bytemuck::{Pod, Zeroable};
use cumat_device::Params;
use cumat_device::algorithm::map::{Shape, map};
use cumat_device::algorithm::{Memory, Run, Store, Strided};
use cumat_device::raw::convert::{Convertible, convert};
use cumat_device::raw::divisor::Divisor;

use crate::check::Note;
use crate::copy::vector_items;
use crate::element::kernel_tables;
use crate::key::Bits;
use crate::lines::Lines;
use crate::number::{bf16, f16};
use crate::{ByWidth, ElementType, Kernel, element_table};

/// What one thread takes.
pub struct Share {
    /// Items in a run, which is one access of the wider type.
    pub run_len: usize,
    /// Runs, with at least 32 bytes of loads and stores in all.
    pub runs: usize,
}

impl Share {
    /// That for items of these widths.
    pub const fn of(src_bytes: usize, dst_bytes: usize) -> Self {
        let run_len = vector_items(src_bytes, dst_bytes);
        Self { run_len, runs: if run_len > 8 { 1 } else { 2 } }
    }
}

/// Parameters of the cast kernels.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct CastParams {
    /// That of both sides.
    pub shape: Shape,
    /// The numbers.
    pub src: Lines,
    /// Receives them. It shares no bytes with `src`.
    pub dst: Lines,
    /// The [`ElementType`] of each side, as a number.
    pub types: [u32; 2],
    /// How errors count the items.
    pub numbering: Numbering,
    /// Receives the first number that an integer type cannot hold.
    pub note: Note,
}

/// Gives an item its position in the matrix, counted row after row, however its lines run.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Numbering {
    /// Items in a line.
    pub line_len: u64,
    /// The number of rows if the lines run down the columns, and otherwise one.
    pub column_len: Divisor,
    /// The number of columns.
    pub cols: u64,
}

impl Numbering {
    #[inline(always)]
    fn position(&self, run: Run, i: u32) -> u64 {
        let number = run.start.line * self.line_len + run.start.item + u64::from(i);
        let (col, row) = self.column_len.div_rem(number);
        row * self.cols + col
    }
}

/// A destination that takes the bits of numbers of another type.
#[derive(Clone, Copy)]
struct Converted<O> {
    dst: Strided<O>,
    types: [u32; 2],
    numbering: Numbering,
    note: Note,
}

impl<I: Bits, O: Bits> Store<I> for Converted<O> {
    #[inline(always)]
    unsafe fn write<M: Memory, const N: usize>(&self, run: Run, items: [I; N]) {
        let mut misfits = 0;
        let converted = convert_bits::<I, O, N>(self.types, items, &mut misfits);
        // SAFETY: the caller vouches for the run.
        unsafe { self.dst.write::<M, N>(run, converted) };
        misfits &= u32::MAX >> (u32::BITS - run.len);
        if self.note.is_wanted() && misfits != 0 {
            core::hint::cold_path();
            // A run may go on into the next column, whose items come earlier.
            let (mut position, mut first) = (u64::MAX, 0);
            while misfits != 0 {
                let i = misfits.trailing_zeros();
                let own = self.numbering.position(run, i);
                (position, first) = if own < position { (own, i) } else { (position, first) };
                misfits &= misfits - 1;
            }
            // Choosing by index would take local memory.
            let mut bits = I::zeroed();
            for i in 0..N {
                bits = bits | if i as u32 == first { items[i] } else { I::zeroed() };
            }
            // SAFETY: the launch contract.
            unsafe { self.note.report(position, bits.into()) };
        }
    }
}

/// Returns `$value` with `$alias` as the type that has the number `$code`. Only types as wide as `$bits` are
/// compiled.
macro_rules! return_for_type {
    (($alias:ident = $code:expr, $bits:ty, $value:expr) $($variant:ident $type:ident $($other:ident)* [$($set:ident)*])+) => {$(
        if const { size_of::<$type>() == size_of::<$bits>() } {
            if $code == ElementType::$variant as u32 {
                type $alias = $type;
                return $value;
            }
        }
    )+};
}

#[inline(always)]
fn convert_bits<I: Bits, O: Bits, const N: usize>(
    [from, to]: [u32; 2],
    items: [I; N],
    misfits: &mut u32,
) -> [O; N] {
    element_table!(
        return_for_type,
        (T = from, I, convert_to(to, items.map(bytemuck::cast::<I, T>), misfits))
    );
    [O::zeroed(); N]
}

#[inline(always)]
fn convert_to<S: Convertible, O: Bits, const N: usize>(
    to: u32,
    values: [S; N],
    misfits: &mut u32,
) -> [O; N] {
    element_table!(
        return_for_type,
        (T = to, O, convert::<S, T, N>(values, misfits).map(bytemuck::cast))
    );
    [O::zeroed(); N]
}

macro_rules! body {
    ($from:ty, $to:ty) => {
        cast_runs::<
            $from,
            $to,
            { Share::of(size_of::<$from>(), size_of::<$to>()).run_len },
            { Share::of(size_of::<$from>(), size_of::<$to>()).runs },
        >
    };
}

kernel_tables! { CastParams, O in [1 2 4 8]:
    cast_1 = body!(u8, O), registers = registers::<u8, O>();
    cast_2 = body!(u16, O), registers = registers::<u16, O>();
    cast_4 = body!(u32, O), registers = registers::<u32, O>();
    cast_8 = body!(u64, O), registers = registers::<u64, O>();
}

/// Each item takes a register, however narrow it is.
const fn registers<I, O>() -> u32 {
    if size_of::<I>() + size_of::<O>() <= 4 { 56 } else { 40 }
}

/// The kernels, by the width of the source and then by that of the destination.
#[allow(non_upper_case_globals)]
pub static cast: ByWidth<&ByWidth<Kernel<CastParams>>> =
    ByWidth(&[(1, &cast_1), (2, &cast_2), (4, &cast_4), (8, &cast_8)]);

#[inline(always)]
unsafe fn cast_runs<I: Bits, O: Bits, const N: usize, const K: usize>(p: Params<CastParams>) {
    let CastParams { types, numbering, note, .. } = *p;
    let dst = Converted { dst: p.dst.typed::<O>(), types, numbering, note };
    // SAFETY: the launch contract.
    unsafe { map::<N, K, _>(&p.shape, p.src.typed::<I>(), dst) };
}
