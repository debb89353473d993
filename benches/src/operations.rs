//! Every operation, as a workload of any size. Criterion times each at two sizes, and the random calls
//! at sizes that are drawn.

use crate::Element::{self, Bf16, F32, F64, I32, I64, U8};
use crate::Workload;
use crate::data::Lengths;
use crate::data::{Lookup, Operand, Picks, Placement, Spread, Values};
use crate::twist::Twist::{self, Columns, Flat, Ids, Normal, Skewed, Times};
use crate::twist::{INDEXED, KEYS, LOGITS, PLACED};
use crate::workloads::bags::{BagIds, GatherBags, MakeBags, PadBags};
use crate::workloads::cached::{Access, Cached};
use crate::workloads::copy::{Arange, Cast, CopyMatrix, Fill, FillUniform, Scaled};
use crate::workloads::count::{Bincount, GroupBy, Nonzero};
use crate::workloads::draw::Draw;
use crate::workloads::experts::{Combine, Dispatch, DispatchBlocks, Layer};
use crate::workloads::fetch::{Epoch, Exchange, Fetch, FetchBack, FetchScaled, Source};
use crate::workloads::gather::{
    Gather, GatherCols, GatherOr, GatherScaled, ScatterAlong, TakeAlong,
};
use crate::workloads::order::{Sort, Unique};
use crate::workloads::own::{OwnFilter, OwnMap, OwnNorm, OwnScan};
use crate::workloads::parts::{Concat, Pack, PackScaled, Parts, Split, Unpack, UnpackScaled};
use crate::workloads::pooled_max::PooledMax;
use crate::workloads::quantised::{Dequantise, Quantise, Reading, Stored};
use crate::workloads::reduce::{Reduce, Softmax, Statistic};
use crate::workloads::running::{Recurrence, Running, RunningOperator};
use crate::workloads::scan::Scan;
use crate::workloads::scatter::{
    CopyRows, HalfUpdate, Scatter, ScatterAdd, ScatterCols, ScatterMax,
};
use crate::workloads::search::{Sample, Search};
use crate::workloads::segmented::{BagWork, OverBags};
use crate::workloads::select::{Argmax, TopK};
use crate::workloads::serve::{LogProb, Serve, Verify};
use crate::workloads::sort_bags::{SortBags, Wanted};
use crate::workloads::train::{PoolGradient, PooledGather, SumByKey};
use crate::workloads::transfer::{Download, Host, Snapshot, Upload};

/// The size of the main operand in the cases named `OPERATION-SIZE`.
const SIZES: [(&str, usize); 2] = [("64KiB", 64 << 10), ("256MiB", 256 << 20)];

const ANY: &[Element] = &[U8, Bf16, F32, F64];
const NUMBERS: &[Element] = &[Bf16, F32, F64, I32, I64];
const FLOATS: &[Element] = &[Bf16, F32, F64];
const CAST: &[Element] = &[U8, Bf16, F32, F64, I32, I64];
const REDUCED: &[Element] = &[U8, Bf16, F32, F64, I32];

const SCALE: f32 = 0.125;

/// One of cumat's operations.
pub struct Operation {
    /// It has no hyphen.
    pub name: &'static str,
    /// The types that it is timed with.
    pub elements: &'static [Element],
    /// What the random calls vary, besides the size.
    pub twists: &'static [Twist],
    /// Its workload of a given size.
    pub workload: fn(Size) -> Box<dyn Workload>,
}

macro_rules! operations {
    ($($name:ident in $elements:expr $(, $twists:expr)? => |$size:ident| $workload:expr,)+) => {
        &[$(Operation {
            name: stringify!($name),
            elements: $elements,
            twists: [$($twists,)? &[] as &[Twist]][0],
            workload: |$size| Box::new($workload),
        }),+]
    };
}

/// Each has a twin in `peers/eager.py`, for the random calls.
pub const OPERATIONS: &[Operation] = operations! {
    copy in ANY, PLACED => |it| copy(it.matrix()),
    transpose in ANY => |it| copy(it.matrix().shaped((it.cols, it.rows)).placed(Placement::COLUMNS)),
    gather in ANY, INDEXED => |it| Gather { picks: it.picks(), ..Gather::new(it.matrix(), it.rows, Lookup::Lenient) },
    gather_cols in ANY, INDEXED => |it| GatherCols { table: it.matrix(), picks: it.col_picks() },
    take_along in ANY, PLACED => |it| TakeAlong { src: it.matrix(), taken: it.few },
    scatter_along in ANY, &[Columns] => |it| ScatterAlong { dst: it.matrix(), written: it.few },
    scatter in ANY, INDEXED => |it| Scatter { src: it.matrix(), picks: it.picks(), lookup: Lookup::Lenient },
    copy_within in ANY, &[Columns] => |it| CopyRows { src: it.matrix(), is_within: true },
    concat_rows in ANY => |it| Concat { parts: it.stacked(), is_side_by_side: false },
    concat_cols in ANY => |it| Concat { parts: it.side_by_side(), is_side_by_side: true },
    pack in ANY => |it| Pack { parts: it.stacked() },
    nonzero in ANY => |it| Nonzero::new(it.element, it.len(), 2),
    scatter_add in NUMBERS, INDEXED =>
        |it| ScatterAdd { src: it.terms(), picks: it.picks(), lookup: Lookup::Lenient },
    scatter_max in CAST, INDEXED => |it| ScatterMax { src: it.matrix(), picks: it.picks() },
    pool in FLOATS, INDEXED =>
        |it| PooledGather { table: it.matrix(), picks: it.picks(), bag: it.bag(), lookup: Lookup::Lenient },
    pool_max in &[Bf16, F32], &[Columns, Skewed] => |it| PooledMax { table: it.matrix(), picks: it.picks(), bag: it.bag(), is_backward: false },
    pool_max_gradient in &[Bf16, F32], &[Columns, Skewed] =>
        |it| PooledMax { table: it.matrix(), picks: it.picks(), bag: it.bag(), is_backward: true },
    pool_gradient in FLOATS, &[Columns, Skewed] => |it| PoolGradient { gradient: it.pooled(), picks: it.picks(), bag: it.bag() },
    sum_by_key in FLOATS, INDEXED => |it| SumByKey { src: it.matrix(), picks: it.picks() },
    scan in NUMBERS, PLACED => |it| Scan::new(it.terms(), false),
    scan_down in NUMBERS, PLACED => |it| Scan::new(it.terms(), true),
    scan_max in NUMBERS, PLACED => |it| Running::new(it.matrix(), RunningOperator::Max, false),
    scan_max_down in NUMBERS, PLACED => |it| Running::new(it.matrix(), RunningOperator::Max, true),
    scan_product in NUMBERS, PLACED => |it| Running::new(it.matrix(), RunningOperator::Product, false),
    recurrence in FLOATS, PLACED => |it| Recurrence::new(it.matrix(), false),
    recurrence_down in FLOATS, PLACED => |it| Recurrence::new(it.matrix(), true),
    own_map in &[Bf16] => |it| OwnMap { src: it.matrix() },
    own_norm in &[Bf16], &[Columns] => |it| OwnNorm { src: it.matrix(), is_down: false },
    own_scan in &[F64] => |it| OwnScan { shape: (it.rows, it.cols), is_down: false },
    own_filter in &[F32] => |it| OwnFilter { src: it.matrix() },
    sum in REDUCED, PLACED => |it| Reduce::new(it.matrix(), Statistic::Sum, false),
    sum_down in REDUCED, PLACED => |it| Reduce::new(it.matrix(), Statistic::Sum, true),
    mean in FLOATS, PLACED => |it| Reduce::new(it.matrix(), Statistic::Mean, false),
    max in REDUCED, PLACED => |it| Reduce::new(it.matrix(), Statistic::Max, false),
    max_down in REDUCED, PLACED => |it| Reduce::new(it.matrix(), Statistic::Max, true),
    argmin_down in REDUCED, PLACED => |it| Reduce::new(it.matrix(), Statistic::ArgMin, true),
    var in FLOATS, PLACED => |it| Reduce::new(it.matrix(), Statistic::Var, false),
    var_down in FLOATS, PLACED => |it| Reduce::new(it.matrix(), Statistic::Var, true),
    log_sum_exp in FLOATS, LOGITS => |it| Reduce::new(it.matrix(), Statistic::LogSumExp, false),
    softmax in FLOATS, LOGITS => |it| Softmax::new(it.matrix(), false),
    softmax_down in FLOATS, LOGITS => |it| Softmax { src: it.matrix(), is_log: false, is_down: true },
    log_softmax in FLOATS, LOGITS => |it| Softmax::new(it.matrix(), true),
    bags_sum in FLOATS, PLACED => |it| it.over_bags(BagWork::Reduce(Statistic::Sum)),
    bags_mean in FLOATS, PLACED => |it| it.over_bags(BagWork::Reduce(Statistic::Mean)),
    bags_max in FLOATS, PLACED => |it| it.over_bags(BagWork::Reduce(Statistic::Max)),
    bags_scan in FLOATS, PLACED => |it| it.over_bags(BagWork::Scan),
    bags_softmax in FLOATS, PLACED => |it| it.over_bags(BagWork::Softmax),
    search in NUMBERS, &[Ids, Times, Normal] => |it| Search { items: it.matrix(), queries: it.few },
    sort in NUMBERS, KEYS => |it| Sort { keys: it.matrix(), positions: None, is_descending: false },
    argsort in NUMBERS, KEYS => |it| Sort { keys: it.matrix(), positions: Some(I64), is_descending: true },
    sort_bags in &[Bf16, F32, I64], &[Ids, Times, Normal] => |it| SortBags::new(it.matrix(), it.rows, Wanted::Values),
    argsort_bags in &[Bf16, F32, I64], &[Ids, Times, Normal] => |it| SortBags::new(it.matrix(), it.rows, Wanted::Positions),
    top_k_bags in &[Bf16, F32, I64], &[Ids, Times, Normal] => |it| SortBags::new(it.matrix(), it.rows, Wanted::First(it.few)),
    top_k in NUMBERS, KEYS => |it| TopK { keys: it.matrix(), k: it.few },
    argmax in NUMBERS, KEYS => |it| Argmax { keys: it.matrix() },
    dispatch in ANY, PLACED => |it| Dispatch { layer: it.layer() },
    combine in &[Bf16, F32], &[Columns] => |it| Combine { layer: it.layer() },
    cast in CAST, &[Columns] => |it| it.cast(),
    sample in &[F32], &[Columns] => |it| Sample { weights: it.matrix() },
    draw in &[F32], LOGITS => |it| it.draw(),
    draw_filtered in &[F32], LOGITS => |it| Draw { top_k: Some(it.few), top_p: 0.9, ..it.draw() },
    serve in &[Bf16], &[Columns, Flat, Normal] => |it| Serve::new(Draw { top_k: Some(it.few), top_p: 0.9, ..it.draw() }, it.few),
    log_probs in &[Bf16], &[Columns, Flat, Normal] => |it| LogProb { logits: it.matrix() },
    uniform in &[F32] => |it| FillUniform { dst: it.matrix() },
    upload in &[F32] => |it| Upload { src: it.matrix(), host: Host::New },
    download in &[F32], &[Columns] => |it| Download { src: it.matrix(), host: Host::New },
    fetch in &[F32], &[Skewed] => |it| Fetch { table: it.matrix(), picks: it.picks(), source: Source::PageLocked },
    unique in &[I64], &[Skewed] => |it| Unique { keys: it.keys() },
    bincount in &[I64], &[Skewed] => |it| Bincount { keys: it.keys() },
    group_by in &[I64], &[Skewed] => |it| GroupBy { keys: it.keys() },
    arange in &[I64] => |it| Arange { len: it.len() },
    bag_ids in &[I64] => |it| BagIds { len: it.len(), bag: it.few },
    gather_bags in ANY, &[Columns] => |it| GatherBags { src: it.matrix(), bag: it.bag() },
    pad_bags in ANY, &[Columns] => |it| PadBags { src: it.matrix(), bag: it.bag(), is_undone: false },
    dispatch_blocks in ANY, &[Columns] => |it| DispatchBlocks { layer: it.layer(), block: 16 },
    verify in &[Bf16], &[Columns, Flat, Normal] => |it| Verify { logits: it.matrix().shaped((it.rows.next_multiple_of(4), it.cols)), drafts: 3, temperature: 1.0, noise: 0.3 },
    fill in &[F32] => |it| Fill { len: it.len(), waits: false },
    scaled in &[F32], &[Columns] => |it| Scaled { src: it.matrix() },
    gather_or in &[F32], &[Columns, Skewed] =>
        |it| GatherOr { table: it.matrix(), picks: it.twist.picks(it.rows, it.rows + it.rows / 8) },
    gather_scaled in &[F32], &[Columns, Skewed] => |it| GatherScaled { table: it.matrix(), picks: it.picks(), scale: SCALE },
    quantise_fp8 in &[Bf16, F32], &[Columns] => |it| it.quantise(Stored::Fp8),
    quantise_i8 in &[Bf16, F32], &[Columns] => |it| it.quantise(Stored::I8),
    quantise_packed8 in &[Bf16, F32], &[Columns] => |it| it.quantise(Stored::Packed8),
    quantise_packed4 in &[Bf16, F32], &[Columns] => |it| it.in_pairs().quantise(Stored::Packed4),
    gather_fp8 in &[Bf16, F32], &[Skewed] => |it| it.dequantise(Stored::Fp8, Reading::Gather),
    gather_i8 in &[Bf16, F32], &[Skewed] => |it| it.dequantise(Stored::I8, Reading::Gather),
    pool_packed8 in &[Bf16, F32], &[Skewed] => |it| it.dequantise(Stored::Packed8, Reading::Pool(it.bag())),
    pool_packed4 in &[Bf16, F32], &[Skewed] => |it| it.in_pairs().dequantise(Stored::Packed4, Reading::Pool(it.bag())),
    fetch_packed8 in &[Bf16, F32], &[Skewed] => |it| it.dequantise(Stored::Packed8, Reading::Fetch),
    scatter_cols in &[F32], &[Columns, Skewed] => |it| ScatterCols { src: it.matrix(), picks: it.col_picks() },
    copy_rows in ANY, &[Columns] => |it| CopyRows { src: it.matrix(), is_within: false },
    split_rows in &[F32] => |it| Split { parts: it.stacked(), is_side_by_side: false },
    split_cols in &[F32] => |it| Split { parts: it.side_by_side(), is_side_by_side: true },
    pack_scaled in &[F32] => |it| PackScaled { parts: it.stacked(), scale: SCALE },
    unpack in &[F32] => |it| Unpack { parts: it.stacked() },
    unpack_scaled in &[F32] => |it| UnpackScaled { parts: it.stacked(), scale: SCALE },
    unpad_bags in ANY, &[Columns] => |it| PadBags { src: it.matrix(), bag: it.bag(), is_undone: true },
    bag_lengths in &[I64] => |it| MakeBags { count: it.len(), bag: it.few, has_offsets: false },
    bag_offsets in &[I64] => |it| MakeBags { count: it.len(), bag: it.few, has_offsets: true },
    indices in &[I64] => |it| Snapshot { len: it.len() },
    upload_slice in &[F32] => |it| Upload { src: it.matrix(), host: Host::Slice },
    download_slice in &[F32] => |it| Download { src: it.matrix(), host: Host::Slice },
    upload_locked in &[F32] => |it| Upload { src: it.matrix(), host: Host::PageLocked },
    download_locked in &[F32] => |it| Download { src: it.matrix(), host: Host::PageLocked },
    fetch_pageable in &[F32], &[Skewed] =>
        |it| Fetch { table: it.matrix(), picks: it.picks(), source: Source::Pageable },
    fetch_scaled in &[F32] => |it| FetchScaled { table: it.matrix(), picks: it.picks(), scale: SCALE },
    fetch_back in &[F32] =>
        |it| FetchBack { src: it.matrix(), picks: Picks { spread: Spread::Distinct, ..it.picks() } },
    fetch_cached in &[F32] =>
        |it| Fetch { table: it.matrix(), picks: it.hot_picks(), source: Source::Cached },
    stochastic_update in &[Bf16], &[Columns, Skewed] => |it| HalfUpdate { src: it.matrix(), picks: it.picks(), is_stochastic: true },
    cached_pool in &[F32] => |it| it.cached(Access::Pool),
    cached_scatter in &[F32] => |it| it.cached(Access::Scatter),
    cached_scatter_add in &[F32] => |it| it.cached(Access::ScatterAdd),
    cached_gradient in &[F32] => |it| it.cached(Access::AddGradient),
    set_hot_rows in &[F32] => |it| it.cached(Access::SetHotRows),
    exchange in &[F32] => |it| Exchange { pool: it.matrix() },
    loader in &[F32] => |it| Epoch { table: it.matrix(), batch: it.rows.div_ceil(it.few) },
};

/// The names of a small and a large case of each operation.
pub fn names() -> impl Iterator<Item = String> {
    OPERATIONS
        .iter()
        .flat_map(|operation| SIZES.map(|(size, _)| format!("{}-{size}", operation.name)))
}

/// The workload of one of the [`names`], with `scale` times the rows.
pub(crate) fn named(name: &str, scale: f64) -> Option<Box<dyn Workload>> {
    let (name, size) = name.split_once('-')?;
    let operation = OPERATIONS.iter().find(|it| it.name == name)?;
    let (_, bytes) = SIZES.into_iter().find(|it| it.0 == size)?;
    let element = if operation.elements.contains(&F32) { F32 } else { operation.elements[0] };
    let (cols, few) = (1024, 7);
    let rows = ((bytes / element.bytes() / cols) as f64 * scale).ceil() as usize;
    Some((operation.workload)(Size { element, rows, cols, few, twist: Twist::Plain }))
}

/// An operation's main operand.
#[derive(Clone, Copy, Debug)]
pub struct Size {
    /// One of the operation's own.
    pub element: Element,
    /// At least 1.
    pub rows: usize,
    /// At least 1.
    pub cols: usize,
    /// From 1 to `cols`: a `k`, a number of queries, or the length of a bag.
    pub few: usize,
    /// One of the operation's own, or none.
    pub twist: Twist,
}

impl Size {
    fn len(self) -> usize {
        self.rows * self.cols
    }

    fn matrix(self) -> Operand {
        self.twist.operand(Operand::new(self.element, (self.rows, self.cols)))
    }

    /// Integers are small, so that their sums can be checked as those of floats are.
    fn terms(self) -> Operand {
        match self.element {
            I32 | I64 => self.matrix().of(Values::Under { limit: 8 }),
            _ => self.matrix(),
        }
    }

    fn bag(self) -> usize {
        self.few.min(self.rows)
    }

    /// A row for each bag.
    fn pooled(self) -> Operand {
        self.matrix().shaped((self.rows.div_ceil(self.bag()), self.cols))
    }

    fn over_bags(self, work: BagWork) -> OverBags {
        OverBags { src: self.matrix(), bags: self.pooled().shape.0, lengths: Lengths::Skewed, work }
    }

    fn picks(self) -> Picks {
        self.twist.picks(self.rows, self.rows)
    }

    fn hot_picks(self) -> Picks {
        Picks { spread: Spread::Hot { period: 10 }, ..self.picks() }
    }

    fn col_picks(self) -> Picks {
        self.twist.picks(self.cols, self.cols)
    }

    fn keys(self) -> Picks {
        self.twist.picks(self.len(), self.cols)
    }

    fn stacked(self) -> Parts {
        let Self { element, rows, cols, .. } = self;
        Parts { element, shapes: vec![(rows / 3, cols), (rows - rows / 3, cols)] }
    }

    fn side_by_side(self) -> Parts {
        let Self { element, rows, cols, .. } = self;
        Parts { element, shapes: vec![(rows, cols / 3), (rows, cols - cols / 3)] }
    }

    /// Tokens with up to eight choices each, which together are at most the rows.
    fn layer(self) -> Layer {
        let choices = (1 + self.few % 8).min(self.rows);
        Layer {
            tokens: self.matrix().shaped((self.rows / choices, self.cols)),
            choices,
            experts: 64,
        }
    }

    /// To any other type. With the `few` of the named cases, `f32` goes to `bf16`.
    fn cast(self) -> Cast {
        let others = Vec::from_iter(CAST.iter().filter(|&&it| it != self.element));
        Cast::new(self.matrix(), *others[(self.few - 1) % others.len()])
    }

    fn draw(self) -> Draw {
        Draw { logits: self.matrix(), temperature: 1.0, top_k: None, top_p: 1.0 }
    }

    /// Codes of 4 bits fill whole bytes.
    fn in_pairs(self) -> Self {
        Self { cols: self.cols.next_multiple_of(2), ..self }
    }

    fn quantise(self, stored: Stored) -> Quantise {
        Quantise { src: self.matrix(), stored }
    }

    fn dequantise(self, stored: Stored, reading: Reading) -> Dequantise {
        Dequantise { table: self.matrix(), stored, picks: self.picks(), reading }
    }

    fn cached(self, access: Access) -> Cached {
        Cached { table: self.matrix(), picks: self.hot_picks(), bag: self.bag(), access }
    }
}

fn copy(src: Operand) -> CopyMatrix {
    CopyMatrix { src, dst: Placement::DENSE, turns: 1 }
}
