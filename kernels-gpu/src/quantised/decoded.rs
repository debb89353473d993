//! The load that gathers and decodes, and the store for what an algorithm makes of it.

use bytemuck::Zeroable;
use cumat_device::algorithm::{Global, Load, Memory, Place, Ptr, Run, Store};
use cumat_device::raw::intrinsics::{f16_to_f32, fma, opaque};

use super::words::Pieces;
use super::{Columns, Floats, Format, Source, Table};
use crate::index::Index;

/// The words that hold the longest run.
const WORDS: usize = 4;

/// Its line `i` has the values of line `members[i]` of a table, times weight `i`. Its items are those of [`Columns`].
#[derive(Clone, Copy)]
pub(crate) struct Decoded<'a> {
    /// The table's, as a constant.
    pub format: Format,
    pub source: &'a Source,
    pub members: Index,
    /// One line.
    pub weights: Option<Floats>,
    /// What is added to zero to give the values of a member that is out of range, whatever its weight.
    pub absent: f32,
}

impl<'a> Decoded<'a> {
    /// With no weights, and zeros for a member that is out of range.
    #[inline(always)]
    pub fn new(format: Format, source: &'a Source, members: Index) -> Self {
        Self { format, source, members, weights: None, absent: -0.0 }
    }

    /// Where results for its items go.
    #[inline(always)]
    pub fn results(&self, dst: Floats) -> Results<'a> {
        Results { format: self.format, columns: &self.source.table.columns, dst }
    }

    /// The table's, worked out where they are used. A pool has no register to keep them in.
    #[inline(always)]
    fn pieces(&self, bytes: u64) -> Pieces {
        let table = self.source.table;
        Table { alignment: opaque(table.alignment as u32).into(), ..table }.pieces(bytes)
    }

    /// The bits of the scale and any bias of one group, in each line that exists.
    #[inline(always)]
    unsafe fn read_scales<M: Memory, const K: usize>(
        &self,
        (lines, exists): ([u64; K], [bool; K]),
        group: u64,
    ) -> [[u32; 2]; K] {
        let (format, table) = (self.format, &self.source.table);
        let mut scales = [[0; 2]; K];
        // SAFETY: the caller vouches for the lines and the group.
        unsafe {
            if format.is_packed() {
                let tails = lines.map(
                    #[inline(always)]
                    |line| table.tail_of(format, line).0,
                );
                let pieces = self.pieces(format.tail_bytes().into());
                return pieces.read::<M, 2, K>((tails, exists), format.tail_bytes());
            }
            for k in 0..K {
                if exists[k] {
                    scales[k][0] = M::read(Ptr::new(table.scales.at(lines[k], group)));
                }
            }
        }
        scales
    }

    #[inline(always)]
    fn scale_and_bias(&self, [first, second]: [u32; 2]) -> [f32; 2] {
        match self.format {
            Format::Packed4 => [f16_to_f32(first as u16), f16_to_f32((first >> 16) as u16)],
            _ => [f32::from_bits(first), f32::from_bits(second)],
        }
    }

    /// The items of one run in each of some lines. Those that are not `wanted` are as if out of range. `meanwhile`
    /// runs while the codes are on their way.
    #[inline(always)]
    pub unsafe fn read_lines<M: Memory, const N: usize, const K: usize>(
        &self,
        run: Run,
        (positions, wanted): ([u64; K], [bool; K]),
        meanwhile: impl FnOnce(),
    ) -> [[Item; N]; K] {
        let (format, Source { table, scale_lines, .. }) = (self.format, self.source);
        const { assert!(N <= 4 * WORDS) };
        let (group, run) = table.columns.locate(format, run);
        let (mut weights, mut exists, mut addresses) = ([[1.0]; K], [false; K], [0; K]);
        let run_bytes = format.bytes_of(N as u64);
        // SAFETY: each position has a member and any weight. Only members in range are read, at columns that exist.
        let (words, scales) = unsafe {
            let members = self.members.read::<M, K>(positions);
            let (mut lines, mut limit) = (members, self.members.limit);
            if !format.is_packed() && scale_lines.width != 0 {
                (lines, limit) = (scale_lines.read::<M, K>(positions), scale_lines.limit);
            }
            for k in 0..K {
                exists[k] = wanted[k] & (run.len > 0) & (lines[k] < limit);
                addresses[k] = table.span_of(format, members[k], run).0;
            }
            let scales = self.read_scales::<M, K>((lines, exists), group);
            // The bound tells the compiler which words are never read.
            let len = table.span_of(format, 0, run).1.min(run_bytes.max(1) as u32);
            let words = self.pieces(run_bytes).read::<M, WORDS, K>((addresses, exists), len);
            if let Some(list) = self.weights {
                weights = list.read::<M, 1, K>(positions.map(|it| Run::single(0, it)));
            }
            (words, scales)
        };
        meanwhile();
        let mut items = [[Item::zeroed(); N]; K];
        let word_len = if format == Format::Packed4 { 8 } else { 4 };
        // Only a run of one can start within a byte.
        let lead = if N == 1 && format == Format::Packed4 { run.start.item as u32 % 2 } else { 0 };
        for k in 0..K {
            let ([scale, bias], [weight]) = (self.scale_and_bias(scales[k]), weights[k]);
            let (scale, bias) = match exists[k] {
                true => (scale * weight, if format.is_packed() { bias * weight } else { -0.0 }),
                false => (0.0, self.absent),
            };
            for i in 0..N {
                items[k][i] = Item {
                    word: words[k][i / word_len],
                    number: lead + (i % word_len) as u32,
                    scale,
                    bias,
                };
            }
        }
        items
    }
}

/// One code of a word. A run's items share their registers, and each is decoded only when its turn comes.
#[derive(Clone, Copy, Zeroable)]
pub(crate) struct Item {
    word: u32,
    number: u32,
    scale: f32,
    bias: f32,
}

/// The runs of a read have the same items.
impl Load for Decoded<'_> {
    type Item = Item;
    type Value = f32;

    const PADS: bool = true;

    #[inline(always)]
    unsafe fn read<M: Memory, const N: usize, const K: usize>(
        &self,
        runs: [Run; K],
    ) -> [[Item; N]; K] {
        // SAFETY: the caller vouches for the runs.
        unsafe {
            self.read_lines::<M, N, K>(runs[0], (runs.map(|run| run.start.line), [true; K]), || ())
        }
    }

    #[inline(always)]
    unsafe fn read_batch<const N: usize, const K: usize>(
        &self,
        top: Run,
        lines: [u32; K],
        end: u32,
    ) -> [[Item; N]; K] {
        let (mut positions, mut wanted) = ([0; K], [true; K]);
        for k in 0..K {
            positions[k] = top.start.below(lines[k]).line;
            wanted[k] = k == 0 || lines[k] != lines[k - 1];
        }
        // Hidden, or all that follows from the run would stay in registers throughout the stream.
        let top = Run {
            start: Place { item: top.start.item + u64::from(opaque(0)), ..top.start },
            ..top
        };
        let (mut next, later) = (0, top.start.below((lines[K - 1] + K as u32).min(end - 1)).line);
        // SAFETY: they are the caller's runs, and the later line is in its stream.
        let mut items = unsafe {
            self.read_lines::<Global, N, K>(
                top,
                (positions, wanted),
                #[inline(always)]
                || [next] = self.members.lookup([later]),
            )
        };
        // That brought the next batch's members into the nearest cache. Unused, the load would be dropped.
        let last = &mut items[K - 1][N - 1];
        last.bias = f32::from_bits(last.bias.to_bits() | (next & self.source.never) as u32);
        items
    }

    #[inline(always)]
    fn value(&self, item: Item, _: Place) -> f32 {
        fma(self.format.number(item.word, item.number), item.scale, item.bias)
    }
}

/// A matrix with a table's columns, as the store of an algorithm that has its items.
#[derive(Clone, Copy)]
pub(crate) struct Results<'a> {
    format: Format,
    columns: &'a Columns,
    dst: Floats,
}

impl Store<f32> for Results<'_> {
    #[inline(always)]
    unsafe fn write<M: Memory, const N: usize>(&self, run: Run, values: [f32; N]) {
        let (_, run) = self.columns.locate(self.format, run);
        if run.len > 0 {
            // SAFETY: the caller vouches for the items, which no other run shares a column with.
            unsafe { self.dst.write::<M, N>(run, values) }
        }
    }
}
