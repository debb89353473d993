//! The most that one call takes. `docs/safety.md` lists these.

/// Indices in a scatter-add, whose sort numbers them in 32 bits.
pub(crate) const MAX_ADDED_ROWS: usize = 1 << 31;

/// Keys in a group-by, whose sort numbers them in 32 bits.
pub(crate) const MAX_GROUPED_KEYS: usize = 1 << 31;

/// Rows that a combine adds for one token, which one thread does in turn.
pub(crate) const MAX_COMBINED_CHOICES: usize = 1024;

/// Experts of a dispatch in blocks, whose offsets fit in shared memory.
pub(crate) const MAX_BLOCKED_EXPERTS: usize = 4096;

/// Rows in one of its blocks, so that its places fit in 32 bits.
pub(crate) const MAX_BLOCK_ROWS: usize = 1 << 16;

/// The largest `k` that a top-k is sure to select within one block, from a row of any length.
pub(crate) const MAX_SMALL_K: usize = 1024;

/// Columns in a row of a top-k with a larger `k`, which counts them in 32 bits.
pub(crate) const MAX_SELECTED_COLUMNS: usize = u32::MAX as usize;

/// Parts in a pack, concat or split. The host keeps up to a kilobyte for each.
pub(crate) const MAX_PARTS: usize = 1 << 22;

/// Rows in a loader's batch. The host lists them, even if they have no bytes.
pub(crate) const MAX_BATCH_ROWS: usize = 1 << 28;

/// Hot rows of a cache, whose map has 32 bits for a row's place.
pub(crate) const MAX_HOT_ROWS: usize = u32::MAX as usize;

/// Bins of a `bincount`, whose kernels number them in 32 bits.
pub(crate) const MAX_BINS: usize = u32::MAX as usize;

/// Open streams of a GPU. Each has a ring of events, and a word for every other stream.
pub(crate) const MAX_STREAMS: usize = 4096;

/// Blocks in a launch, which is CUDA's limit.
pub(crate) const MAX_BLOCKS: usize = i32::MAX as usize;

/// Columns that a uniform `f32`, with its 24 bits, can tell apart.
pub(crate) const MAX_SAMPLED_COLUMNS: usize = 1 << f32::MANTISSA_DIGITS;

/// Logits in a row of a draw, whose integer masses must add up within 64 bits.
pub(crate) const MAX_DRAWN_COLUMNS: usize = cumat_kernels::draw::rules::MAX_COLUMNS;

/// Tokens in one list of a draw, such as a history. A kernel numbers the bits of their codes in a `u32`.
pub(crate) const MAX_LISTED_TOKENS: usize = cumat_kernels::draw::server::MAX_LIST_LEN;

/// Drafts of one request, which one thread goes through in turn.
pub(crate) const MAX_DRAFTS: usize = 1024;

/// Columns in a row whose positions are sorted, which travel in 32 bits.
pub(crate) const MAX_ARGSORTED_COLUMNS: usize = 1 << 32;

/// Elements whose distinct values are found, which are counted in 32 bits.
pub(crate) const MAX_UNIQUE_LEN: usize = u32::MAX as usize;
