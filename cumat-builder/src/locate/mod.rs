//! Finds the lines of the user's code that caused a refusal.
//!
//! Line tables would slow every build, and could change its PTX. So a refused crate is compiled once more with them,
//! and the culprits are looked up in the IR of that build.

mod debug_info;

use std::collections::{BTreeMap, HashSet};

use crate::{CudaBuilderError, Flaw};
use debug_info::DebugInfo;

/// What makes rustc write line tables. Only the kernel crate needs it, since that inlines the rest.
pub(crate) const LINE_TABLES: &str = "-Cdebuginfo=line-tables-only";

/// The most lines that an error names.
const MAX_LINES: usize = 5;

/// Adds its lines to a refusal, given a way to get IR with line tables. Other errors pass as they are.
pub(crate) fn with_lines(
    mut error: CudaBuilderError,
    compile: impl FnOnce() -> Option<String>,
) -> CudaBuilderError {
    let (cause, lines) = match &mut error {
        CudaBuilderError::Rejected { kernel, flaw, lines, .. } => {
            (Cause::Flaw(kernel, *flaw), lines)
        }
        CudaBuilderError::InexactRemainder { kernel, lines } => (Cause::Remainder(kernel), lines),
        CudaBuilderError::NotInlined { lines, .. } => (Cause::Call, lines),
        _ => return error,
    };
    *lines = compile().map_or_else(Vec::new, |ir| cause.lines(&ir));
    error
}

/// What to look for, and in which kernel.
enum Cause<'a> {
    Flaw(&'a str, Flaw),
    Remainder(&'a str),
    Call,
}

impl Cause<'_> {
    /// Those of the likeliest culprits that have any.
    fn lines(&self, ir: &str) -> Vec<String> {
        let info = DebugInfo::new(ir);
        let (kernel, mut suspects) = match *self {
            Self::Flaw(kernel, flaw) => {
                let code = function(ir, kernel);
                (kernel, suspects(flaw, &code))
            }
            Self::Remainder(kernel) => {
                (kernel, vec![containing(&function(ir, kernel), &[" = frem "])])
            }
            Self::Call => ("", not_inlined(ir)),
        };
        suspects.push(function(ir, kernel).into_iter().take(1).collect());
        let mut found = suspects.iter().map(|code| commonest(&info, code));
        let mut lines = found.find(|lines| !lines.is_empty()).unwrap_or_default();
        // Every line adds to a kernel's size, so only the one that adds most is named.
        lines.truncate(if let Self::Flaw(_, Flaw::TooLarge { .. }) = self { 1 } else { MAX_LINES });
        lines
    }
}

/// The source lines of these instructions, with the one that has the most of them first.
fn commonest(info: &DebugInfo, code: &[&str]) -> Vec<String> {
    let mut counts = BTreeMap::<_, usize>::new();
    for line in code.iter().filter_map(|instruction| info.source_line(instruction)) {
        *counts.entry(line).or_default() += 1;
    }
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    counts.into_iter().map(|(line, _)| line).collect()
}

/// A function's definition, and then its instructions and labels.
fn function<'a>(ir: &'a str, name: &str) -> Vec<&'a str> {
    let start = format!("@{name}(");
    let lines =
        ir.lines().skip_while(|line| !(line.starts_with("define ") && line.contains(&start)));
    lines.take_while(|&line| line != "}").map(str::trim).collect()
}

fn containing<'a>(code: &[&'a str], patterns: &[&str]) -> Vec<&'a str> {
    code.iter().copied().filter(|line| patterns.iter().any(|it| line.contains(it))).collect()
}

/// The names of the values and the labels that an instruction has, from its result on.
fn values(instruction: &str) -> impl Iterator<Item = &str> {
    let names = instruction.split('%').skip(1);
    names.filter_map(|rest| rest.split([',', ' ', ')', ']']).next())
}

/// Sets of instructions that may cause a flaw, with the likeliest first.
fn suspects<'a>(flaw: Flaw, code: &[&'a str]) -> Vec<Vec<&'a str>> {
    match flaw {
        Flaw::LocalMemory => local_accesses(code),
        Flaw::CanPanic => {
            vec![branches_to_traps(code), containing(code, &["@llvm.trap(", "trap;"])]
        }
        Flaw::AlignedBarrier => vec![containing(code, &["bar.sync", "barrier.cta.sync.aligned"])],
        Flaw::Cooperates => vec![containing(
            code,
            &["nvvm.bar", "nvvm.shfl", "nvvm.vote", "nvvm.read.ptx.sreg", ".shared"],
        )],
        Flaw::TooLarge { .. } => vec![code.to_vec()],
    }
}

/// The instructions that index a local array by a variable, and then all that use one.
fn local_accesses<'a>(code: &[&'a str]) -> Vec<Vec<&'a str>> {
    // A parameter that is indexed is copied to local memory too.
    let parameters = code.first().into_iter().flat_map(|it| it.split("byval(").skip(1));
    let mut pointers: HashSet<_> = parameters.filter_map(|it| values(it).next()).collect();
    let (mut indexing, mut others) = (Vec::new(), Vec::new());
    for &instruction in code.iter().skip(1) {
        let is_local = values(instruction).any(|name| pointers.contains(name));
        let makes = |kind| instruction.contains(&format!(" = {kind} "));
        if makes("alloca") || is_local && ["getelementptr", "phi", "select"].into_iter().any(makes)
        {
            pointers.extend(values(instruction).next());
        }
        // The result, the array, and an index.
        let has_index = makes("getelementptr")
            && instruction.split_once(", ptr ").is_some_and(|it| values(it.1).count() > 1);
        match (is_local, has_index) {
            (true, true) => indexing.push(instruction),
            (true, false) => others.push(instruction),
            (false, _) => {}
        }
    }
    vec![indexing, others]
}

/// The tests that lead to a panic. The traps themselves are merged, and so lose their lines.
fn branches_to_traps<'a>(code: &[&'a str]) -> Vec<&'a str> {
    let (mut traps, mut label) = (HashSet::new(), "");
    for instruction in code {
        let first = instruction.split(' ').next().unwrap_or_default();
        label = first.strip_suffix(':').unwrap_or(label);
        if instruction.contains("@llvm.trap(") {
            traps.insert(label);
        }
    }
    let branches = code.iter().copied().filter(|it| it.starts_with("br "));
    branches.filter(|branch| values(branch).any(|name| traps.contains(name))).collect()
}

/// The definitions of the functions that are not kernels, and for those of libraries, the calls of them.
fn not_inlined(ir: &str) -> Vec<Vec<&str>> {
    let is_helper = |line: &&str| line.starts_with("define ") && !line.contains("ptx_kernel");
    let is_call = |line: &&str| {
        line.split_once("call ")
            .is_some_and(|(_, call)| !call.contains("@llvm.") && !call.contains(" asm "))
    };
    vec![ir.lines().filter(is_helper).collect(), ir.lines().filter(is_call).collect()]
}
