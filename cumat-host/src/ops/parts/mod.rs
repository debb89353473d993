//! One launch for many parts: what concat, split, pack and unpack share.

mod table;

use std::marker::PhantomData;

use bytemuck::Pod;
use cumat_kernels::table::WithTable;
pub(crate) use table::{Table, TableLaunch};

use crate::base::Result;
use crate::matrix::{AsView, AsViewMut, input};
use crate::runtime::{Call, Input, Output};

/// Which way the data goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    ToWhole,
    ToParts,
}

impl Direction {
    /// The source and the destination.
    pub fn orient<T>(self, part: T, in_whole: T) -> (T, T) {
        match self {
            Self::ToWhole => (part, in_whole),
            Self::ToParts => (in_whole, part),
        }
    }
}

/// Many matrices of `T`s, and one that they make up. The side that is written is exclusive.
pub(crate) struct Parts<'a, T, M> {
    pub parts: &'a [M],
    pub whole: Input<'a>,
    pub direction: Direction,
    element: PhantomData<T>,
}

impl<'a, T: Pod, M: AsView<T>> Parts<'a, T, M> {
    pub fn join(parts: &'a [M], whole: Output<'a>) -> Self {
        Self { parts, whole: *whole, direction: Direction::ToWhole, element: PhantomData }
    }

    pub fn split(whole: Input<'a>, parts: &'a mut [M]) -> Self
    where
        M: AsViewMut<T>,
    {
        Self { parts, whole, direction: Direction::ToParts, element: PhantomData }
    }

    pub fn inputs(&self) -> impl Iterator<Item = Input<'a>> + Clone + use<'a, T, M> {
        self.parts.iter().map(input)
    }

    /// A call on the home stream of the first destination. There is a part.
    pub fn call(&self, operation: &'static str) -> Result<Call<'a>> {
        if self.direction == Direction::ToWhole {
            // SAFETY: it came from an output.
            return Ok(Call::writing(operation, unsafe { Output::new(self.whole) }).0);
        }
        let mut call = Call::on(operation, input(&self.parts[0]).stream);
        call.read(self.whole).map(|_| call)
    }

    /// Queues `launch`, with `params` in place of its own.
    ///
    /// # Safety
    /// The parts are on the call's GPU. The launch moves each to or from its own place in the whole,
    /// and its table has been uploaded.
    pub unsafe fn launch<H>(
        &self,
        call: Call<'a>,
        launch: &TableLaunch<H>,
        params: &WithTable<H>,
    ) -> Result<()>
    where
        WithTable<H>: Pod,
    {
        if launch.grid.blocks == 0 {
            return Ok(());
        }
        let mut call = call;
        launch.device_table().map(|table| call.read(table)).transpose()?;
        let writes_parts = self.direction == Direction::ToParts;
        // SAFETY: the launch touches only the parts, the whole and its table.
        unsafe {
            call.run_with_parts(self.inputs(), writes_parts, |steps| {
                steps.launch(launch.kernel, launch.grid, params)
            })
        }
    }
}
