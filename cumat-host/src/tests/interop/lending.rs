//! The other library is played by imports of lent pointers on adopted streams. cumat tracks those
//! apart from the matrices behind them, so only the calls under test order the two.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::{null, null_mut, without_provenance, without_provenance_mut};
use std::sync::Arc;

use fastrand::Rng;

use crate::tests::runtime::streams::busy;
use crate::tests::support::*;
use crate::{
    Device, Error, ForeignView, ForeignViewMut, HostMatrix, Imports, Layout, Loan, Matrix, Order,
    Result, Scan, Stream,
};

conformance!(
    a_loan_describes_any_view,
    a_loan_is_as_aligned_as_its_elements,
    a_loan_waits_for_writes_and_holds_back_later_ones,
    nested_loans_are_ordered_even_after_a_panic,
    a_free_waits_for_a_loan,
    an_import_follows_the_owners_work,
    the_owners_later_work_follows_every_use_of_an_import,
    imports_share_one_point_of_the_owners_work,
    an_adopted_stream_keeps_its_owner,
    an_import_needs_only_the_alignment_of_its_element,
    bad_imports_are_refused,
    an_adopted_stream_is_never_handed_out,
    work_stays_ordered_as_adopted_streams_come_and_go,
    the_default_stream_can_be_adopted,
);

pub const LEN: usize = 256;

/// Loading a kernel or locking a buffer can wait for the GPU, and so hide a missing wait once.
pub const ROUNDS: std::ops::Range<i32> = 10..13;

pub fn filled(home: &impl AsRef<Stream>, value: i32) -> Result<Matrix<i32>> {
    Matrix::from_slice(home, (LEN, 1), &[value; LEN])
}

fn handle_of(stream: &Stream) -> Result<*mut c_void> {
    Matrix::<u8>::zeros(stream, (0, 0))?.lend(|loan| loan.stream)
}

/// The same queue, as another library's.
pub fn adopted(stream: &Stream) -> Result<Stream> {
    // SAFETY: cumat's streams live as long as their device.
    unsafe { Stream::adopt(&stream.device(), handle_of(stream)?) }
}

fn layout_of<P>(loan: &Loan<P>) -> Result<Layout> {
    Layout::new(loan.order, 0, loan.shape, loan.leading_dim)
}

/// Queues a copy on the stream of `dst`, as another library would.
///
/// # Safety
/// Both loans are live, and on that stream.
unsafe fn copy<T: crate::Pod>(
    device: &Device,
    src: Loan<*const T>,
    dst: Loan<*mut T>,
) -> Result<()> {
    // SAFETY: the loans are open, so their streams and memory are live.
    unsafe {
        let stream = Stream::adopt(device, dst.stream)?;
        let src = ForeignView::from_raw_parts(&stream, src.pointer, layout_of(&src)?)?;
        ForeignViewMut::from_raw_parts(&stream, dst.pointer, layout_of(&dst)?)?.copy_from(&src)
    }
}

/// Has another library copy `src` to `dst` on `stream`, and then calls `after` within the loans.
fn copy_by_loan(
    src: &Matrix<i32>,
    dst: &mut Matrix<i32>,
    stream: &Stream,
    after: fn(),
) -> Result<()> {
    let mut dst = dst.view_mut().on(stream)?;
    src.view().on(stream)?.lend(|src| {
        // SAFETY: both loans are live, and on one stream.
        dst.lend_mut(|dst| unsafe { copy(&stream.device(), src, dst) }.map(|()| after()))
    })??
}

fn a_loan_describes_any_view(device: &Target) -> Result<()> {
    let mut rng = Rng::with_seed(1);
    for _ in 0..40 {
        let shape = random_shape(&mut rng, 500);
        let src = Placed::<u16>::random(device, &mut rng, shape)?;
        let mut dst = Placed::<u16>::random(device, &mut rng, shape)?;
        src.view().lend(|src| {
            // SAFETY: both loans are live, and on the device's stream.
            dst.view_mut().lend_mut(|dst| unsafe { copy(device, src, dst) })
        })???;
        dst.assert_holds(&src.initial(), shape);
    }
    let empty = Matrix::<u64>::zeros(device, (0, 3))?.lend(|loan| loan)?;
    assert!(empty.shape == (0, 3) && !empty.pointer.is_null() && empty.pointer.is_aligned());
    if device.is_cpu() {
        assert!(empty.stream.is_null());
    }
    Ok(())
}

fn a_loan_is_as_aligned_as_its_elements(device: &Target) -> Result<()> {
    #[derive(Clone, Copy, crate::Pod, bytemuck::Zeroable)]
    #[repr(C, align(4096))]
    struct Page([u8; 4096]);

    let mut kept = Vec::new();
    for rows in [0, 1, 1, 2, 3] {
        kept.push(Matrix::<u8>::zeros(device, (1, 300))?);
        let pages = Matrix::from_slice(device, (rows, 1), &vec![Page([7; 4096]); rows])?;
        let (copy, host) = (pages.to_matrix()?, HostMatrix::<Page>::zeros(device, (rows, 1))?);
        for view in [pages.view(), copy.view(), host.view()] {
            assert!(view.lend(|loan| loan.pointer.is_aligned())?);
        }
        assert!(copy.to_vec()?.iter().all(|page| page.0 == [7; 4096]));
    }
    Ok(())
}

fn a_loan_waits_for_writes_and_holds_back_later_ones(device: &Target) -> Result<()> {
    let (mut src, mut dst) = (filled(device, 1)?, filled(device, 2)?);
    for value in ROUNDS {
        let idle = device.new_stream()?;
        device.synchronize()?;
        src.view_mut().on(&busy(device)?)?.fill(value)?;
        copy_by_loan(&src, &mut dst, &idle, || ())?;
        assert_eq!(dst.view().on(&idle)?.to_vec()?, [value; LEN]);

        device.synchronize()?;
        copy_by_loan(&src, &mut dst, &busy(device)?, || ())?;
        src.fill(-1)?;
        src.wait()?;
        assert_eq!(dst.to_vec()?, [value; LEN]);

        // A loan for writing also waits for reads.
        let before = dst.view().on(&busy(device)?)?.to_matrix()?;
        copy_by_loan(&src, &mut dst, &idle, || ())?;
        idle.synchronize()?;
        assert_eq!(before.to_vec()?, [value; LEN]);
    }
    Ok(())
}

fn nested_loans_are_ordered_even_after_a_panic(device: &Target) -> Result<()> {
    for value in ROUNDS {
        let (src, mut dst) = (filled(device, value)?, filled(device, 2)?);
        let stream = busy(device)?;
        let panicking = || copy_by_loan(&src, &mut dst, &stream, || resume_unwind(Box::new(7)));
        let panic = catch_unwind(AssertUnwindSafe(panicking)).expect_err("the panic should pass");
        assert_eq!(panic.downcast_ref(), Some(&7));
        assert_eq!(dst.to_vec()?, [value; LEN]);
    }
    Ok(())
}

fn a_free_waits_for_a_loan(device: &Target) -> Result<()> {
    for value in ROUNDS {
        let (src, mut dst) = (filled(device, value)?, filled(device, 2)?);
        copy_by_loan(&src, &mut dst, &busy(device)?, || ())?;
        // The free now goes to the device's stream.
        src.to_vec()?;
        drop(src);
        filled(device, -1)?.wait()?;
        assert_eq!(dst.to_vec()?, [value; LEN]);
    }
    Ok(())
}

fn an_import_follows_the_owners_work(device: &Target) -> Result<()> {
    let mut theirs = filled(device, 1)?;
    for value in ROUNDS {
        let owner = busy(device)?;
        let foreign = adopted(&owner)?;
        let loan = theirs.view().on(&owner)?.lend(|loan| loan)?;
        theirs.view_mut().on(&owner)?.fill(value)?;
        // SAFETY: the matrix outlives the view, and its last write is on the owner's stream.
        let view =
            unsafe { ForeignView::from_raw_parts(&foreign, loan.pointer, layout_of(&loan)?) }?;
        assert_eq!(view.stream(), &foreign);
        assert_eq!(view.view().on(device.stream())?.to_vec()?, [value; LEN]);
    }
    Ok(())
}

fn the_owners_later_work_follows_every_use_of_an_import(device: &Target) -> Result<()> {
    let owner = device.new_stream()?;
    for value in ROUNDS {
        let mut theirs = filled(&owner, value)?;
        let (loan, foreign) = (theirs.lend_mut(|loan| loan)?, adopted(&owner)?);
        let (reader, writer) = (busy(device)?, busy(device)?);
        // SAFETY: the matrix is left alone until the view is dropped, and then used on `owner`.
        let mut view =
            unsafe { ForeignViewMut::from_raw_parts(&foreign, loan.pointer, layout_of(&loan)?) }?;
        let top = view.rows(..LEN / 2)?.on(&reader)?.to_matrix()?;
        view.set_stream(&writer)?;
        view.rows_mut(LEN / 2..)?.fill(-value)?;
        drop(view);

        theirs.rows_mut(..LEN / 2)?.fill(0)?;
        assert_eq!(theirs.to_vec()?, [[0; LEN / 2], [-value; LEN / 2]].concat());
        assert_eq!(top.to_vec()?, [value; LEN / 2]);
    }
    Ok(())
}

fn imports_share_one_point_of_the_owners_work(device: &Target) -> Result<()> {
    let (mut src, mut dst) = (filled(device, 1)?, filled(device, 2)?);
    for value in ROUNDS {
        let (owner, other) = (busy(device)?, busy(device)?);
        src.set_stream(&owner).and_then(|()| dst.set_stream(&owner))?;
        let (from, to) = (src.lend(|loan| loan)?, dst.lend_mut(|loan| loan)?);
        src.fill(value)?;
        let imports = Imports::new(&adopted(&owner)?)?;
        // SAFETY: the matrices are left alone until the views are dropped, and are then used on `owner`.
        let (from, mut to) = unsafe {
            (
                imports.view(from.pointer, layout_of(&from)?)?,
                imports.view_mut(to.pointer, layout_of(&to)?)?,
            )
        };
        assert_eq!(from.view().on(device.stream())?.to_vec()?, [value; LEN]);
        to.rows_mut(..LEN / 2)?.fill(0)?;
        to.rows_mut(LEN / 2..)?.on(&other)?.copy_from(&from.rows(LEN / 2..)?)?;
        drop((from, to));
        src.fill(-1)?;
        assert_eq!(dst.to_vec()?, [[0; LEN / 2], [value; LEN / 2]].concat());
    }
    Ok(())
}

fn an_adopted_stream_keeps_its_owner(device: &Target) -> Result<()> {
    let (theirs, owner) = (device.new_stream()?, Arc::new(()));
    // SAFETY: cumat's streams live as long as their device.
    let stream = unsafe { Stream::adopt_owned(device, handle_of(&theirs)?, owner.clone()) }?;
    let matrix = filled(&stream, 1)?;
    drop(stream);
    // The CPU has no stream to keep alive.
    assert_eq!(Arc::strong_count(&owner), if device.is_cpu() { 1 } else { 2 });
    drop(matrix);
    assert_eq!(Arc::strong_count(&owner), 1);
    Ok(())
}

fn an_import_needs_only_the_alignment_of_its_element(device: &Target) -> Result<()> {
    let bytes: Vec<u8> = random_values(&mut Rng::with_seed(2), 16 * 41);
    let buffer = Matrix::from_slice(device, (1, bytes.len()), &bytes)?;
    for skipped in [0, 1, 2, 4, 8] {
        let layout = Layout::new(Order::RowMajor, 0, (5, 8), 8)?;
        let items: &[[u8; 16]] = bytemuck::cast_slice(&bytes[skipped..][..16 * 40]);
        let (rows, cols) = buffer.cols(skipped..)?.lend(|loan| {
            // SAFETY: the loan holds the layout, and outlives the view.
            let view = unsafe {
                ForeignView::<[u8; 16]>::from_raw_parts(device, loan.pointer.cast(), layout)
            }?;
            Ok::<_, Error>((view.gather_rows(&[4, 0])?, view.t().gather_rows(&[3])?))
        })??;
        assert_eq!(rows.to_vec()?, [&items[32..], &items[..8]].concat());
        assert_eq!(cols.to_vec()?, [3, 11, 19, 27, 35].map(|at| items[at]));
    }
    Ok(())
}

fn bad_imports_are_refused(device: &Target) -> Result<()> {
    let matrix = filled(device, 1)?;
    let good = matrix.lend(|loan| loan.pointer)?;
    let import = |pointer: *const i32, rows| {
        let layout = Layout::new(Order::RowMajor, 0, (rows, 1), 1)?;
        // SAFETY: each call is refused, empty, or of the live matrix, and none is used for more.
        unsafe { ForeignView::from_raw_parts(device, pointer, layout) }
    };
    let error = assert_error(import(null(), 1), &["ForeignView::from_raw_parts", "null"]);
    assert!(matches!(error, Error::InvalidImport { .. }));
    assert_error(import(good.wrapping_byte_add(2), 1), &["aligned to 4 bytes", "i32"]);
    assert_error(import(good, usize::MAX / 2), &["address space"]);
    assert_error(import(without_provenance(usize::MAX - 3), 2), &["address space"]);
    assert_eq!(import(null(), 0)?.to_matrix()?.shape(), (0, 1));

    let unusable = if device.is_cuda() { usize::MAX } else { 1 << 20 };
    // SAFETY: -1 is refused as it stands, and the other devices only compare the number.
    assert_error(
        unsafe { Stream::adopt(device, without_provenance_mut(unusable)) },
        &["Stream::adopt", "stream"],
    );
    if !device.is_cpu() {
        assert_error(import(good, 1 << 44), &["cannot reach", "layout"]);
        assert_error(import(without_provenance(4096), 1), &["cannot reach", "0x1000"]);
    }
    assert_eq!(import(good, LEN)?.to_vec()?, [1; LEN]);
    Ok(())
}

fn an_adopted_stream_is_never_handed_out(device: &Target) -> Result<()> {
    let theirs = device.new_stream()?;
    let (foreign, again) = (adopted(&theirs)?, adopted(&theirs)?);
    assert_eq!(foreign, again);
    assert_eq!(handle_of(&foreign)?, handle_of(&theirs)?);
    drop((foreign, again));
    for new in [device.new_stream()?, device.new_stream()?] {
        assert_eq!(handle_of(&new)? == handle_of(&theirs)?, device.is_cpu());
    }
    Ok(())
}

/// The sums use scratch memory, which passes from one adopted stream to the next.
fn work_stays_ordered_as_adopted_streams_come_and_go(device: &Target) -> Result<()> {
    let theirs = [busy(device)?, device.new_stream()?, device.new_stream()?];
    let mut rng = Rng::with_seed(3);
    let mut expected: Vec<u32> = random_values(&mut rng, 3000);
    let mut sums = Matrix::from_slice(device, (1, expected.len()), &expected)?;
    for _ in 0..20 {
        let foreign = adopted(&theirs[rng.usize(..theirs.len())])?;
        let mut next = sums.view().on(&foreign)?.prefix_sum(Scan::along_rows())?;
        next.set_stream(device.stream())?;
        drop(foreign);
        sums = next;
        (1..expected.len()).for_each(|i| expected[i] = expected[i].wrapping_add(expected[i - 1]));
        if rng.u8(..4) == 0 {
            sums.wait()?;
        }
    }
    assert_eq!(sums.to_vec()?, expected);
    drop(sums);
    device.synchronize()
}

fn the_default_stream_can_be_adopted(device: &Target) -> Result<()> {
    let legacy = without_provenance_mut(usize::from(device.is_cuda()));
    for handle in [null_mut(), legacy] {
        // SAFETY: the default stream is never destroyed.
        let default = unsafe { Stream::adopt(device, handle) }?;
        assert_eq!(handle_of(&default)?, handle);
        let mut table = filled(&default, 1)?;
        table.view_mut().on(&busy(device)?)?.fill(7)?;
        assert_eq!(table.gather_rows(&[3, 0])?.to_vec()?, [7, 7]);
    }
    Ok(())
}
