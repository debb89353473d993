//! The arithmetic of a paged KV cache. The `sampling` example puts it together. Throughout, -1 is padding.

use cumat_device::prelude::*;

/// The tokens of a page.
pub const PAGE: usize = 4;

/// Where in its sequence a new token goes.
#[map]
pub fn next_position(len: i32, token: i32) -> i32 {
    if token < 0 { -1 } else { len }
}

/// Which of its sequence's pages has a position.
#[map]
pub fn page_number(position: i32) -> i32 {
    position.div_euclid(PAGE as i32)
}

/// The row of the cache that has it.
#[map]
pub fn slot(page: i32, position: i32) -> i32 {
    if page < 0 { -1 } else { page * PAGE as i32 + position % PAGE as i32 }
}

/// The length of a sequence after a step.
#[map]
pub fn grown(len: i32, token: i32) -> i32 {
    len + i32::from(token >= 0)
}
