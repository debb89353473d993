//! One launch for many parts: what concat, split, pack and unpack share.

mod list;
mod table;

use bytemuck::Pod;
use cumat_kernels::table::WithTable;
pub(crate) use list::{Identity, Likeness, PartList, Typed};
pub(crate) use table::{Table, TableLaunch};

use crate::base::Result;
use crate::matrix::AsViewMut;
use crate::runtime::gpu::Access;
use crate::runtime::{Call, Input, Output};

/// Which way the data goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flow {
    ToWhole,
    ToParts,
}

impl Flow {
    /// The source and the destination.
    pub fn orient<T>(self, part: T, in_whole: T) -> (T, T) {
        match self {
            Self::ToWhole => (part, in_whole),
            Self::ToParts => (in_whole, part),
        }
    }
}

/// Many matrices, and one that they make up. The side that is written is exclusive.
pub(crate) struct Parts<'a> {
    pub list: &'a dyn PartList,
    pub whole: Input<'a>,
    pub flow: Flow,
}

impl<'a> Parts<'a> {
    pub fn join(list: &'a dyn PartList, whole: Output<'a>) -> Self {
        Self { list, whole: *whole, flow: Flow::ToWhole }
    }

    pub fn split<T: Pod, M: AsViewMut<T>>(
        whole: Input<'a>,
        list: &'a Typed<T, M, &mut [M]>,
    ) -> Self {
        Self { list, whole, flow: Flow::ToParts }
    }

    /// A call on the home stream of the first destination. There is a part.
    pub fn call(&self, operation: &'static str) -> Result<Call<'a>> {
        if self.flow == Flow::ToWhole {
            // SAFETY: it came from an output.
            return Ok(Call::writing(operation, unsafe { Output::new(self.whole) }).0);
        }
        let mut call = Call::on(operation, self.list.input(0).stream);
        call.read(self.whole).map(|_| call)
    }

    pub fn accesses(&self) -> impl Iterator<Item = Option<Access>> + use<'a> {
        let writes = self.flow == Flow::ToParts;
        self.list.inputs().map(move |part| part.access(writes))
    }

    /// Queues `launch`.
    ///
    /// # Safety
    /// The parts are on the call's GPU. The launch moves each to or from its own place in the whole,
    /// and its table has been uploaded.
    pub unsafe fn launch<H>(&self, call: Call, launch: &TableLaunch<H>) -> Result<()>
    where
        WithTable<H>: Pod,
    {
        // SAFETY: the launch describes only these parts and the call's own operands.
        unsafe { launch.queue(call, &launch.params, self.accesses().flatten()) }
    }
}

impl<H> TableLaunch<H>
where
    WithTable<H>: Pod,
{
    /// Queues it, with `params` in place of its own.
    ///
    /// # Safety
    /// As for [`Parts::launch`], of the parts that have these accesses.
    pub unsafe fn queue<'a>(
        &'a self,
        mut call: Call<'a>,
        params: &WithTable<H>,
        accesses: impl Iterator<Item = Access>,
    ) -> Result<()> {
        if self.grid.blocks == 0 {
            return Ok(());
        }
        self.device_table().map(|table| call.read(table)).transpose()?;
        // SAFETY: the launch touches only the parts, the whole and its table.
        unsafe {
            call.run_with_parts(accesses, |steps| steps.launch(self.kernel, self.grid, params))
        }
    }
}
