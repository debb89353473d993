//! The macros that the attributes expand to, and `combine!`.

/// Stands for the total of a value over a line, in a [`reduce`](crate::reduce),
/// [`reduce_then_map`](crate::reduce_then_map) or [`scan`](crate::scan) function.
///
/// ```ignore
/// #[reduce]
/// pub fn distance(a: f32, b: f32) -> f32 {
///     let gap = a - b;                              // for each element
///     let squares: f32 = combine!(Add, gap * gap);
///     squares.sqrt()                                // for each line
/// }
/// ```
///
/// It takes an [`Operator`](crate::operator::Operator) and a value. A function has one, as a `let` with a type,
/// or else as its result. To combine several values, put them in a struct.
///
/// | In a | The total is of | What follows can use |
/// |---|---|---|
/// | `reduce` | The line | The total, the scalars and the position |
/// | `scan` | The line up to this element | The same |
/// | `reduce_then_map` | The line | Everything |
#[macro_export]
macro_rules! combine {
    ($($tokens:tt)*) => {
        ::core::compile_error!(
            "write `let total: Type = combine!(operator, value);` once, outside any block, in a function with \
             `#[reduce]`, `#[scan]` or `#[reduce_then_map]`"
        )
    };
}

/// Declares the kernel by which the builder checks a function, and which carries its stamp. It is unsafe, since
/// the stamp vouches for the kernels whose names start with this one's.
#[doc(hidden)]
#[macro_export]
macro_rules! function_stamp {
    ($body:ty, $name:literal, $source:expr) => {{
        #[cfg(target_arch = "nvptx64")]
        const _: () = {
            use $crate::function::raw as raw;

            #[inline(always)]
            unsafe fn stamped(params: $crate::Params<raw::Launch<u64>>) {
                // SAFETY: this is a comment, and the kernel never runs.
                unsafe {
                    ::core::arch::asm!("// stamp {}, {}, {}", const $source, const raw::layout::<$body>(),
                        const raw::LIBRARY, options(nomem, nostack));
                    raw::alone::<$body>(params)
                }
            }
            $crate::raw_kernel!($name, raw::Launch<u64>, 128, stamped);
        };
        $crate::function::raw::check_sizes::<$body>()
    }};
}

/// Declares some kernels of a function, as the constant of this name in its trait.
#[doc(hidden)]
#[macro_export]
macro_rules! function_code {
    (MAP $it:tt) => {
        const MAP: &$crate::function::raw::Pass<$crate::algorithm::map::Shape> =
            &$crate::function_code!(@pass $it $it map, map_loops, $crate::algorithm::map::Shape);
    };
    (WHOLE_LINES $it:tt) => {
        const WHOLE_LINES: &$crate::function::raw::Stage<$crate::algorithm::reduce::Schedule> =
            &$crate::function_code!(@stage $it whole_lines, along, $crate::algorithm::reduce::Schedule);
    };
    (MAP_BAGS $it:tt) => {
        const MAP_BAGS: &[$crate::function::raw::BagPass; 2] = &[
            $crate::function_code!(@bags $it $it map_bags, map_bags, map_bags_loop),
            $crate::function_code!(@bags $it $it map_narrow_bags, map_narrow_bags, map_bags_loop),
        ];
    };
    (REDUCE $it:tt) => {
        const REDUCE: &$crate::function::raw::ReduceCode =
            &$crate::function_code!(@reduce $it $it along along_loops across across_loops totals totals_loops);
    };
    (SCAN $it:tt) => {
        const SCAN: &$crate::function::raw::ScanCode =
            &$crate::function_code!(@scan $it $it scan_short scan_long scan_across scan_narrow scan_serial);
    };
    (FILTER $it:tt) => {
        const FILTER: &$crate::function::raw::FilterCode = &$crate::function_code!(@filter $it $it values positions);
    };
    (@reduce $it:tt ($body:ty, $($rest:tt)+) $($stage:ident $loops:ident)+) => {
        $crate::function::raw::ReduceCode {
            $($stage: $crate::function_code!(@pass $it $it $stage, $loops, $crate::algorithm::reduce::Schedule),)+
            bags: $crate::function_code!(@bags $it $it reduce_bags, bags, reduce_bags_loop),
            total_bytes: ::core::mem::size_of::<<$body as $crate::function::raw::Body>::Words>() as u64,
            commutes: $crate::function::raw::commutes::<$body>,
        }
    };
    (@scan $it:tt ($body:ty, $($rest:tt)+) $($stage:ident)+) => {
        $crate::function::raw::ScanCode {
            methods: [$($crate::function_code!(@stage $it $stage, scan, $crate::algorithm::scan::Schedule)),+],
            sizes: $crate::function::raw::scan_sizes::<
                $body,
                { $crate::function::raw::Batch::scan::<$body>().run_len },
            >,
            on_host: $crate::function::raw::scan_loop::<$body>,
            bags: $crate::function_code!(@bags $it $it scan_bags, bags, scan_bags_loop),
        }
    };
    (@filter $it:tt ($body:ty, $($rest:tt)+) $($stage:ident)+) => {
        $crate::function::raw::FilterCode {
            $($stage: $crate::function_code!(@stage $it $stage, $stage, $crate::function::raw::Filtering),)+
            on_host: $crate::function::raw::filter_loop::<$body>,
        }
    };
    (@pass $it:tt ($body:ty, $($rest:tt)+) $stage:ident, $loops:ident, $schedule:ty) => {
        $crate::function::raw::Pass {
            stage: $crate::function_code!(@stage $it $stage, $stage, $schedule),
            on_host: $crate::function::raw::$loops::<$body>(),
        }
    };
    (@bags $it:tt ($body:ty, $($rest:tt)+) $stage:ident, $batch:ident, $loop:ident) => {
        $crate::function::raw::BagPass {
            stage: $crate::function_code!(@stage $it $stage, $batch, $crate::algorithm::bags::Schedule),
            sizes: $crate::function::raw::bag_sizes::<
                $body,
                { $crate::function::raw::Batch::$batch::<$body>().run_len },
                { $crate::function::raw::Batch::$batch::<$body>().runs },
            >,
            on_host: $crate::function::raw::$loop::<$body>,
        }
    };
    (@stage ($body:ty, $name:literal, $built:expr) $stage:ident, $batch:ident, $schedule:ty) => {{
        use $crate::function::raw as raw;

        const BATCH: raw::Batch = raw::Batch::$batch::<$body>();
        static PTX: raw::Ptx = $built.stage(::core::stringify!($stage));
        raw::Stage {
            kernel: $crate::raw_kernel!(
                ::core::concat!($name, "__", ::core::stringify!($stage)), raw::Launch<$schedule>, BATCH.registers,
                raw::$stage::<$body, { BATCH.run_len }, { BATCH.runs }>
            ),
            ptx: &PTX,
            batch: BATCH,
            has_position: <$body as raw::Body>::HAS_POSITION,
        }
    }};
}
