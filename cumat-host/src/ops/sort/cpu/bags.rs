//! Sorts within bags on the CPU. Each thread takes the bags that begin in its share of the keys.

use std::ops::Range;

use cumat_kernels::key::Bits;
use cumat_kernels::ragged::{NONE, Offsets};

use super::{LONGEST_COMPARED, Line, Pairs, keep, share, sort_row, worth};
use crate::base::{Fault, Region, pointer};
use crate::indices::cpu::{read_integer, write_integer};
use crate::ops::sort::RowSort;
use crate::ops::sort::bags::BagTopK;
use crate::runtime::host::{HostScratch, TASK_BYTES, for_each_block, threads};

/// The operands of `list` are one row each.
pub(crate) unsafe fn sort(list: &RowSort, bags: &Offsets) -> Result<(), Fault> {
    // SAFETY: the CPU contract; the keys have this width.
    unsafe {
        match list.src.item_bytes {
            1 => sort_as::<u8>(list, bags),
            2 => sort_as::<u16>(list, bags),
            4 => sort_as::<u32>(list, bags),
            _ => sort_as::<u64>(list, bags),
        }
    }
}

pub(crate) unsafe fn top_k(top_k: &BagTopK) -> Result<(), Fault> {
    let BagTopK { order, src, bags, fill, values, positions } = *top_k;
    let (key_bytes, shape) = (src.item_bytes, (1, src.cols));
    let scratch = HostScratch::new((src.cols * (4 + key_bytes) + 8) as usize)?;
    let places = Region::dense(scratch.address(), shape, 4);
    let sorted =
        Region::dense((places.address + 4 * src.cols).next_multiple_of(8), shape, key_bytes);
    // SAFETY: the CPU contract; the scratch has a place for each key, and each task has results of its own.
    unsafe {
        sort(&RowSort { order, src, values: sorted, positions: Some(places) }, &bags)?;
        let offsets = offsets_of(&bags);
        for_each_block(values.chunks(TASK_BYTES), |rows, cols| {
            for (row, col) in rows.flat_map(|row| cols.clone().map(move |col| (row, col))) {
                let place = offsets[row as usize].saturating_add(col);
                let (key, position) = match place < offsets[row as usize + 1].min(src.cols) {
                    true => (
                        pointer::<u8>(sorted.at(0, place)).cast_const(),
                        read_integer(places.at(0, place), 4),
                    ),
                    false => (fill.as_ptr(), NONE),
                };
                pointer::<u8>(values.at(row, col)).copy_from(key, key_bytes as usize);
                write_integer(positions.at(row, col), positions.item_bytes, position);
            }
        });
    }
    Ok(())
}

unsafe fn offsets_of(bags: &Offsets) -> &[u64] {
    // SAFETY: the CPU contract; there is one more offset than there are bags.
    unsafe { std::slice::from_raw_parts(pointer(bags.address), bags.bags as usize + 1) }
}

unsafe fn sort_as<K: Bits>(list: &RowSort, bags: &Offsets) -> Result<(), Fault> {
    // SAFETY: the CPU contract.
    let (offsets, len) = (unsafe { offsets_of(bags) }, list.src.cols);
    let key_bytes = list.src.row_bytes().next_multiple_of(8);
    let scratch = HostScratch::new((key_bytes + list.positions.map_or(0, |_| 4 * len)) as usize)?;
    let sort_bag = |bag: Range<u64>, entries: &mut [u128; LONGEST_COMPARED], parts| {
        let line = |start, stride| Line {
            address: scratch.address() + start + bag.start * stride,
            stride,
        };
        let spare = Pairs {
            keys: line(0, size_of::<K>() as u64),
            positions: list.positions.map(|_| line(key_bytes, 4)),
        };
        // SAFETY: the CPU contract; bags do not overlap, in the list or in the scratch.
        unsafe { for_part(list, bag, |part| sort_row::<K>(part, 0, entries, spare, parts)) }
    };

    let tasks = worth(list.src.row_bytes());
    let own_bags = |task| {
        let Range { start, end } = share(len, task, tasks);
        let [first, last] = [start, end].map(|it| offsets.partition_point(|&offset| offset < it));
        offsets[first..offsets.len().min(last + 1)].windows(2).map(|it| it[0]..it[1].min(len))
    };
    // A bag that is longer than a share is the last to begin in one. All threads sort it together, afterwards.
    let is_long = |bag: &Range<u64>| bag.end - bag.start > len.div_ceil(tasks);
    threads::for_each(tasks, &|task| {
        let entries = &mut [0; _];
        own_bags(task).filter(|bag| !is_long(bag)).for_each(|bag| sort_bag(bag, entries, 1));
    });
    for bag in (0..tasks).filter_map(|task| own_bags(task).next_back().filter(is_long)) {
        sort_bag(bag.clone(), &mut [0; _], worth((bag.end - bag.start) * list.src.item_bytes));
    }
    for outside in [0..offsets[0].min(len), offsets[offsets.len() - 1].min(len)..len] {
        // SAFETY: the CPU contract; these keys are in the list.
        unsafe { for_part(list, outside, |part| keep::<K>(part, 0)) }
    }
    Ok(())
}

/// Has `sort` write the results for some of the keys, and then counts their positions from the start of the list.
unsafe fn for_part(list: &RowSort, keys: Range<u64>, sort: impl FnOnce(&RowSort)) {
    if keys.is_empty() {
        return;
    }
    let cut = |row: Region| row.block(0..1, keys.clone());
    let positions = list.positions.map(cut);
    sort(&RowSort { src: cut(list.src), values: cut(list.values), positions, ..*list });
    let Some(row @ Region { item_bytes: width, .. }) = positions else { return };
    for address in (0..row.cols).map(|col| row.at(0, col)) {
        // SAFETY: the CPU contract; `sort` has just written it.
        unsafe { write_integer(address, width, keys.start + read_integer(address, width)) }
    }
}
