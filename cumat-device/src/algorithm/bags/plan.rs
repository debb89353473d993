//! How the lines and bags are cut into spans, bands and tiles. The host works it out.

use core::ops::Range;

use bytemuck::{Pod, Zeroable};

use super::block::Shared;
use super::{Offsets, chain, map};
use crate::algorithm::{Global, Load, Ptr};
use crate::raw::divisor::{Divisor, TileDivisor};

/// The most steps of a span that is fitted to a wave. It lists its ends in shared memory.
const MOST_LISTED_STEPS: u64 = 8192;

/// The steps at the end of a segment, for a team of a warp or more.
const LEAST_END_STEPS: u32 = 2;

fn path_steps(offsets: Offsets, end_steps: u32) -> u64 {
    offsets.len.saturating_add(offsets.segments() * u64::from(end_steps))
}

/// The `K` for a kernel whose `V` is one: as many values as have 128 bytes, or 32.
pub const fn lines_per_thread<T>() -> usize {
    if size_of::<T>() <= 4 { 32 } else { 1 << (128 / size_of::<T>()).ilog2() }
}

/// What a [`Plan`] must know of a kernel.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    /// Its `V`.
    pub run_len: u32,
    /// Its `K`.
    pub lines_per_thread: u32,
    /// The size of the load's items.
    pub item_bytes: u32,
    /// That of its values.
    pub value_bytes: u32,
}

impl Sizes {
    /// Those of a kernel with this load.
    pub const fn of<const V: usize, const K: usize, L: Load>(_: &L) -> Self {
        Self::new::<L::Item, L::Value>(V, K)
    }

    /// Those of a kernel whose load has these types.
    pub const fn new<Item, Value>(run_len: usize, lines_per_thread: usize) -> Self {
        Self {
            run_len: run_len as u32,
            lines_per_thread: lines_per_thread as u32,
            item_bytes: size_of::<Item>() as u32,
            value_bytes: size_of::<Value>() as u32,
        }
    }
}

/// The numbers that a [`Plan`] is made from.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    threads: u32,
    /// Threads that a whole GPU should be given.
    filling: u64,
    /// The most teams in a block.
    teams: u32,
    /// The most tiles in a span. More spread the cost of finding it, and fewer leave less of a GPU idle at the end.
    tiles: u64,
    /// The most steps in a span.
    steps: u64,
    /// The blocks that run at once, if spans are to be fitted to them.
    wave: Option<u64>,
    /// Those that run at once of any kernel, or zero if spans are never fitted to them. To start and end a block takes
    /// as long as several tiles, so it is quickest to give all the work to so many, unless that makes spans very long.
    lone_wave: u64,
    fan_log2: u16,
}

impl Tuning {
    /// For a GPU with this many multiprocessors. The numbers were measured on an H100.
    pub const fn new(sms: u64) -> Self {
        Self {
            threads: 128,
            filling: sms * 4096,
            teams: 128,
            tiles: 8,
            steps: u64::MAX,
            wave: None,
            lone_wave: sms * 4,
            fan_log2: 3,
        }
    }

    /// For tests, in which a few hundred lines are to take every path.
    pub const fn small_tiles() -> Self {
        Self {
            threads: 32,
            filling: 1,
            teams: 5,
            tiles: 3,
            steps: 200,
            wave: None,
            lone_wave: 4,
            fan_log2: 1,
        }
    }

    /// Makes spans so long that they fill few waves of this many blocks, and whole ones. That suits a kernel of which
    /// too few blocks are resident to hide the start and the end of each.
    #[doc(hidden)]
    pub const fn in_waves(self, blocks: u64) -> Self {
        Self { wave: Some(blocks), lone_wave: 0, ..self }
    }

    /// The steps in a span of that kind, or else zero.
    fn fitted_steps(&self, steps: u64, bands: u64, tile_lines: u64) -> u64 {
        let most = (128 * tile_lines).min(MOST_LISTED_STEPS).min(self.steps);
        self.wave.map_or(0, |wave| {
            let blocks = steps.div_ceil(most).saturating_mul(bands).div_ceil(wave) * wave;
            steps.div_ceil((blocks / bands).max(1))
        })
    }

    /// The steps in a span with which all blocks run at once, or that is the only one, unless it would be too long.
    fn steps_of_lone_wave(&self, steps: u64, bands: u64, teams: u32, sizes: Sizes) -> Option<u64> {
        // A scan reads the tiles of a long bag twice, so the cache must hold them. Longer streams have not been timed.
        let thread_lines = if sizes.run_len == 1 { 4 * sizes.lines_per_thread } else { 128 };
        let most = u64::from(teams * thread_lines).min(MOST_LISTED_STEPS).min(self.steps);
        let span_steps = steps.div_ceil((self.lone_wave / bands).max(1));
        (self.lone_wave > 0 && span_steps <= most).then_some(span_steps)
    }

    /// The most threads in a team, for lines of so many runs.
    fn widest_team(&self, offsets: Offsets, runs: u64, sizes: Sizes) -> u32 {
        // A team reads at least a line of the cache.
        let mut widest =
            (128 / (sizes.run_len * sizes.item_bytes).max(1)).max(32).min(self.threads);
        // A few lines would leave most teams of a tile idle. If they are long, fewer and wider teams fill a GPU as well.
        let steps = path_steps(offsets, LEAST_END_STEPS);
        while sizes.run_len == 1 && widest < self.threads {
            let (bands, teams) = (runs / u64::from(2 * widest), self.threads / (2 * widest));
            if bands < self.lone_wave.max(1)
                || self.steps_of_lone_wave(steps, bands, teams, sizes).is_none()
            {
                break;
            }
            widest *= 2;
        }
        widest
    }
}

/// What is to be reduced, scanned or mapped.
#[derive(Clone, Copy, Debug)]
pub struct Problem {
    /// The bags, and the number of lines.
    pub offsets: Offsets,
    /// The items in a line. There is at least one.
    pub items: u64,
    /// Whether the next line's item is nearer in memory than the next item of this line.
    pub is_column_major: bool,
    /// No bag has more lines, nor has what lies outside them. A low bound may spare the scratch memory, and changes
    /// no bit. If it does not hold, results are slow and may round differently.
    pub longest: u64,
    /// For a scan: whether the load and the store have the lines in reverse.
    pub is_reversed: bool,
}

/// How the work is shared among threads. It is a kernel's parameter.
///
/// A block takes one *band* of the items of each line in one span. A *team* has a thread for each run in the band.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Schedule {
    pub(super) offsets: Offsets,
    pub(super) items: u64,
    /// The steps of the path in a span. A line is one.
    pub(super) span_steps: Divisor,
    pub(super) bands: Divisor,
    /// Bags of up to this many lines are never cut.
    pub(super) longest_whole: u64,
    /// Zero if no bag is cut.
    pub(super) scratch: u64,
    /// Threads in a team.
    pub(super) width: TileDivisor,
    /// Teams in a group, which is about the root of those in a block.
    pub(super) group_len: TileDivisor,
    pub(super) teams: u32,
    /// The size of a team's values of one line.
    pub(super) line_bytes: u32,
    /// The steps at the end of a segment.
    pub(super) end_steps: u32,
    /// The room in a block's list of [`Ends`](super::ends::Ends), if it has one.
    pub(super) listed_ends: u32,
    /// Those of the tree by which the spans of a bag pass on their totals.
    pub(super) levels: u32,
    pub(super) fan_log2: u16,
    is_reversed: u16,
}

impl Schedule {
    /// The same, with the plan's scratch memory. It must be aligned to 8 bytes.
    #[inline(always)]
    #[must_use]
    pub fn with_scratch(self, scratch: Ptr<u8>) -> Self {
        Self { scratch: if self.levels == 0 { 0 } else { scratch.address() }, ..self }
    }

    /// The bags that it is for.
    #[inline(always)]
    pub fn offsets(&self) -> &Offsets {
        &self.offsets
    }

    /// The same, in which the compiler knows that the lines are not in reverse.
    #[inline(always)]
    pub(super) fn forward(&self) -> Self {
        Self { is_reversed: 0, ..*self }
    }

    #[inline(always)]
    pub(super) unsafe fn end_of(&self, segment: u64) -> u64 {
        // SAFETY: the caller vouches for the offsets.
        unsafe { self.offsets.end_of::<Global>(segment, self.is_reversed != 0) }
    }

    #[inline(always)]
    pub(super) unsafe fn lines_of(&self, segment: u64) -> Range<u64> {
        // SAFETY: the caller vouches for the offsets.
        unsafe { self.offsets.segment::<Global>(segment, self.is_reversed != 0) }
    }
}

/// A launch.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    /// The kernel's parameter.
    pub schedule: Schedule,
    /// Blocks in the grid.
    pub blocks: u64,
    /// Threads in a block.
    pub threads: u32,
    /// The shared memory of a block.
    pub shared_bytes: u32,
    /// The scratch memory, which may be none.
    pub scratch_bytes: u64,
}

impl Plan {
    /// For [`reduce`](super::reduce) or [`scan`](super::scan()).
    pub fn new(problem: &Problem, sizes: Sizes, tuning: &Tuning) -> Self {
        let Self { mut schedule, blocks, threads, .. } = Self::spans(problem, sizes, tuning, 1);
        let spans = blocks / schedule.bands.get();
        // A bag that is kept whole can lengthen a span by its own lines, which few waves cannot make up for.
        let usual = Self::spans(problem, sizes, &Tuning { wave: None, ..*tuning }, 1);
        let longest_whole = usual.schedule.span_steps.get();
        let mut scratch_bytes = 0;
        if spans > 1 && problem.longest > longest_whole {
            schedule.longest_whole = longest_whole;
            schedule.levels = (spans - 1).ilog2() / u32::from(tuning.fan_log2) + 1;
            scratch_bytes = chain::scratch_bytes(spans, problem.items, sizes.value_bytes);
        }
        let mut cells = 1;
        if sizes.run_len == 1 {
            (cells, schedule.listed_ends) = (sizes.lines_per_thread, 0);
        }
        let shared_bytes = Shared::new(&schedule, cells).bytes;
        Self { schedule, blocks, threads, shared_bytes, scratch_bytes }
    }

    /// For [`map`](super::map()), which needs no scratch memory.
    pub fn for_map(problem: &Problem, sizes: Sizes, tuning: &Tuning) -> Self {
        let mut plan = Self::spans(problem, sizes, &Tuning { lone_wave: 0, ..*tuning }, 4);
        (plan.schedule.longest_whole, plan.shared_bytes) = (1, map::shared(&plan.schedule).1);
        plan
    }

    /// Cuts the work, and leaves every bag whole. A thread takes this many `turns` where others take a tile.
    fn spans(problem: &Problem, sizes: Sizes, tuning: &Tuning, turns: u64) -> Self {
        let Problem { offsets, items, .. } = *problem;
        let runs = items.div_ceil(sizes.run_len.into());
        let widest = tuning.widest_team(offsets, runs, sizes);
        let bands = runs.div_ceil(if problem.is_column_major { 1 } else { widest.into() });
        let width = runs.div_ceil(bands) as u32;
        let teams = (tuning.threads / width).min(tuning.teams);

        // In a tile, a thread loads one offset at a time, and many lines. In a stream, an end cuts a batch short.
        let end_steps = (sizes.lines_per_thread / if sizes.run_len == 1 { 4 * width } else { 2 })
            .max(LEAST_END_STEPS);
        let steps = path_steps(offsets, end_steps);
        let tile_lines = u64::from(teams * sizes.lines_per_thread);
        let all_threads = (steps / tile_lines).saturating_mul(bands * u64::from(tuning.threads));
        let most_tiles = tuning.tiles
            * if sizes.run_len == 1 { turns } else { 16 / u64::from(sizes.lines_per_thread) };
        let tiles = (all_threads / tuning.filling).clamp(1, most_tiles);
        let span_steps = (tiles * tile_lines).min(tuning.steps);
        let span_steps = span_steps.max(tuning.fitted_steps(steps, bands, tile_lines));
        let span_steps =
            span_steps.max(tuning.steps_of_lone_wave(steps, bands, teams, sizes).unwrap_or(0));

        let schedule = Schedule {
            offsets,
            items,
            span_steps: Divisor::new(span_steps),
            bands: Divisor::new(bands),
            longest_whole: u64::MAX,
            scratch: 0,
            width: TileDivisor::new(width),
            group_len: TileDivisor::new((teams - 1).isqrt() + 1),
            teams,
            line_bytes: width * sizes.run_len * sizes.value_bytes,
            end_steps,
            listed_ends: span_steps as u32 / end_steps + 2,
            levels: 0,
            fan_log2: tuning.fan_log2,
            is_reversed: problem.is_reversed.into(),
        };
        let blocks = steps.div_ceil(span_steps).saturating_mul(bands);
        Self { schedule, blocks, threads: tuning.threads, shared_bytes: 0, scratch_bytes: 0 }
    }
}
