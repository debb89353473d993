//! Copies and scans over widths, element sizes and layouts, in which to look for cliffs.

use crate::Element::{Bf16, F32, F64, U8};
use crate::Workload;
use crate::data::{Lookup, Operand, Placement};
use crate::workloads::copy::CopyMatrix;
use crate::workloads::gather::Gather;
use crate::workloads::parts::{Concat, Pack, Parts};
use crate::workloads::scan::Scan;

const WIDTHS: [usize; 24] = [
    1, 2, 3, 4, 7, 16, 17, 31, 33, 64, 65, 127, 129, 255, 429, 1024, 1025, 2049, 4097, 8192, 8193,
    20_001, 50_257, 70_000,
];

const DENSE: Placement = Placement::DENSE;
const OFFSET: Placement = Placement { offset: 1, ..DENSE };
const STRIDED: Placement = Placement { gap: 3, ..DENSE };
const COLUMNS: Placement = Placement::COLUMNS;

/// Each point's name, such as `gather-offset-u8-429`, and its workload, whose result has about `bytes`.
/// The first, `copy`, is the limit of the others.
pub fn points(bytes: usize) -> Vec<(String, Box<dyn Workload>)> {
    let plain = CopyMatrix { src: Operand::new(U8, (1, bytes)), dst: DENSE, turns: 1 };
    let mut points: Vec<(String, Box<dyn Workload>)> = vec![("copy".into(), Box::new(plain))];
    for element in [U8, Bf16, F32, F64] {
        for cols in WIDTHS {
            let matrix = Operand::new(element, ((bytes / element.bytes()).div_ceil(cols), cols));
            let mut add =
                |name: &str, workload| points.push((format!("{name}-{element}-{cols}"), workload));
            copies(matrix, &mut add);
            if element != U8 {
                scans(matrix, &mut add);
            }
        }
    }
    points
}

fn copies(matrix: Operand, add: &mut dyn FnMut(&str, Box<dyn Workload>)) {
    let Operand { element, shape: (rows, cols), .. } = matrix;
    for (name, from, dst) in [
        ("gather", DENSE, DENSE),
        ("gather-offset", OFFSET, DENSE),
        ("gather-strided", STRIDED, STRIDED),
        ("gather-from-columns", COLUMNS, DENSE),
        ("gather-to-columns", DENSE, COLUMNS),
    ] {
        let gather = Gather::new(matrix.placed(from), rows.min(1 << 22), Lookup::Prepared);
        add(name, Box::new(Gather { dst, ..gather }));
    }
    for (name, from, dst) in [
        ("copy-strided", STRIDED, DENSE),
        ("copy-from-columns", COLUMNS, DENSE),
        ("copy-to-columns", DENSE, COLUMNS),
    ] {
        add(name, Box::new(CopyMatrix { src: matrix.placed(from), dst, turns: 1 }));
    }
    let parts = |count| Parts { element, shapes: vec![(rows.div_ceil(count), cols); count] };
    add("concat-columns", Box::new(Concat { parts: parts(4), is_side_by_side: true }));
    add("pack", Box::new(Pack { parts: parts(rows.min(101)) }));
}

fn scans(matrix: Operand, add: &mut dyn FnMut(&str, Box<dyn Workload>)) {
    let (along, down) = (Scan::new(matrix, false), Scan::new(matrix, true));
    let placed = |from, dst| Scan { src: matrix.placed(from), dst, ..along };
    for (name, scan) in [
        ("scan", along),
        ("scan-exclusive-reverse", Scan { is_exclusive_reverse: true, ..along }),
        ("scan-offset", placed(OFFSET, DENSE)),
        ("scan-strided", placed(STRIDED, STRIDED)),
        ("scan-columns", placed(COLUMNS, COLUMNS)),
        ("scan-to-columns", placed(DENSE, COLUMNS)),
        ("scan-down", down),
        ("scan-down-exclusive-reverse", Scan { is_exclusive_reverse: true, ..down }),
    ] {
        add(name, Box::new(scan));
    }
}
