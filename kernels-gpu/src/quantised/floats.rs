//! A matrix of `f32`, `f16` or `bf16`, whose type is known only at run time.

use bytemuck::{Pod, Zeroable};
use cumat_device::algorithm::{Global, Load, Memory, Place, Rounded, Run, Store};

use crate::ElementType;
use crate::lines::Lines;
use crate::number::{Number, bf16, f16};

/// The matrix.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Floats {
    /// Where its items lie.
    pub lines: Lines,
    /// An [`ElementType`] in the set `scaled`.
    pub element: u64,
}

impl Floats {
    #[inline(always)]
    fn is(&self, element: ElementType) -> bool {
        self.element == element as u64
    }

    /// Like [`read`](Self::read), for runs that are either empty, or whole aligned vectors. They are some `offsets`
    /// after one place.
    #[inline(always)]
    pub(super) unsafe fn read_whole<const K: usize>(
        &self,
        first: Place,
        (offsets, exists): ([u32; K], [bool; K]),
    ) -> [[f32; 8]; K] {
        // SAFETY: the caller vouches for the runs.
        unsafe {
            match self.is(ElementType::F32) {
                true => read_vectors(self.lines, first, (offsets, exists)),
                false => {
                    let words: [[u32; 4]; K] = read_vectors(self.lines, first, (offsets, exists));
                    self.widen(words.map(bytemuck::cast))
                }
            }
        }
    }

    #[inline(always)]
    fn widen<const N: usize, const K: usize>(&self, halves: [[u16; N]; K]) -> [[f32; N]; K] {
        match self.is(ElementType::Bf16) {
            true => widen::<bf16, N, K>(halves),
            false => widen::<f16, N, K>(halves),
        }
    }

    /// The values of each run, and then zeros. A run may be empty, but its line is not.
    #[inline(always)]
    pub(super) unsafe fn read<M: Memory, const N: usize, const K: usize>(
        &self,
        mut runs: [Run; K],
    ) -> [[f32; N]; K] {
        let exists = runs.map(|run| run.len > 0);
        // An empty run reads the first again, or any item, which spares a branch among the loads.
        let stand_in = if exists[0] { runs[0] } else { Run::single(runs[0].start.line, 0) };
        for k in 0..K {
            runs[k] = if exists[k] { runs[k] } else { stand_in };
        }
        // SAFETY: the caller vouches for the line, and for the runs that are not empty.
        let mut values = unsafe {
            match self.is(ElementType::F32) {
                true => self.lines.typed::<f32>().read::<M, N, K>(runs),
                false => self.widen(self.lines.typed::<u16>().read::<M, N, K>(runs)),
            }
        };
        for k in 0..K {
            values[k] = if exists[k] { values[k] } else { [0.0; N] };
        }
        values
    }
}

/// Runs of eight items, which together are an `R`.
#[inline(always)]
unsafe fn read_vectors<R: Pod, const K: usize>(
    lines: Lines,
    first: Place,
    (offsets, exists): ([u32; K], [bool; K]),
) -> [R; K] {
    let (mut runs, item_stride) = ([R::zeroed(); K], size_of::<R>() as u64 / 8);
    let first = Lines { item_stride, ..lines }.typed::<R>().starting_at(first);
    for k in 0..K {
        if exists[k] {
            // SAFETY: the caller vouches for the run.
            runs[k] =
                unsafe { Global::read_wide(first.at(Place { line: 0, item: offsets[k].into() })) };
        }
    }
    runs
}

#[inline(always)]
fn widen<T: Number<Sum = f32>, const N: usize, const K: usize>(
    halves: [[u16; N]; K],
) -> [[f32; N]; K] {
    let mut values = [[0.0; N]; K];
    for k in 0..K {
        for i in 0..N {
            values[k][i] = bytemuck::cast::<_, T>(halves[k][i]).widen();
        }
    }
    values
}

impl Store<f32> for Floats {
    #[inline(always)]
    unsafe fn write<M: Memory, const N: usize>(&self, run: Run, values: [f32; N]) {
        // SAFETY: the caller vouches for the run.
        unsafe {
            if self.is(ElementType::F32) {
                return Rounded::<f32>(self.lines.typed()).write::<M, N>(run, values);
            }
            let halves: [u16; N] = match self.is(ElementType::Bf16) {
                true => bf16::round_all(values).map(bf16::to_bits),
                false => f16::round_all(values).map(f16::to_bits),
            };
            self.lines.typed().write::<M, N>(run, halves);
        }
    }
}
