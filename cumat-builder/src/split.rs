//! Splits a crate's PTX into a module for each kernel, so that the driver compiles only those used.

use crate::{CudaBuilderError, Modules};

/// The header that all modules start with, and the modules.
///
/// The header starts with `notice`. The only other comments give the loader a line's form for newer GPUs,
/// and a module's labels do not depend on other kernels.
pub(crate) fn split(ptx: &str, notice: &str) -> Result<(String, Modules), CudaBuilderError> {
    let mut header = notice.to_owned();
    let mut modules = Modules::new();
    let mut current = None;
    for line in ptx.lines() {
        let (line, comment) = line.split_once("//").unwrap_or((line, ""));
        let line = line.trim();
        if line.contains(".func") {
            return Err(CudaBuilderError::NotInlined { line: line.to_owned(), lines: Vec::new() });
        }
        if let Some(name) = line.strip_prefix(".visible .entry ") {
            let module = modules.entry(name.trim_end_matches('(').to_owned());
            current = Some(module.or_insert(header.clone()));
        }
        let text = current.as_deref_mut().unwrap_or(&mut header);
        if !line.is_empty() {
            *text += &local_label(line).replace(" \t", " ");
            if comment.starts_with(" sm_80: ") || comment.starts_with(" sm_90: ") {
                *text += &format!(" //{comment}");
            }
            text.push('\n');
        }
        // An entry point leaves this comment, because rustc cannot emit the directive.
        if let Some(registers) = comment.strip_prefix(" maxnreg ") {
            *text = text.replacen("\n)\n", &format!("\n)\n.maxnreg {registers}\n"), 1);
        }
    }
    Ok((header, modules))
}

/// One module with all the kernels.
pub(crate) fn join(header: &str, modules: &Modules) -> String {
    modules.values().fold(header.into(), |all: String, module| all + &module[header.len()..])
}

/// Drops the function's number from a label such as `$L__BB12_3`.
fn local_label(line: &str) -> String {
    match line.split_once("$L__BB") {
        Some((before, after)) => {
            format!("{before}$L{}", after.trim_start_matches(|c: char| c.is_ascii_digit()))
        }
        None => line.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_module_gets_the_header_and_its_own_entry() {
        let ptx = ".version 7.8\n\n.visible .entry a(\n)\n{\n\tbra \t$L__BB0_2; // x\n// maxnreg 40\n}\n\
                   \t// .globl b\n.visible .entry b(\n)\n{\n$L__BB11_2:\n}\n";
        let (header, modules) = split(ptx, "// n\n").unwrap();
        let lines = |name: &str| modules[name].lines().collect::<Vec<_>>().join("|");
        assert_eq!(lines("a"), "// n|.version 7.8|.visible .entry a(|)|.maxnreg 40|{|bra $L_2;|}");
        assert_eq!(lines("b"), "// n|.version 7.8|.visible .entry b(|)|{|$L_2:|}");
        assert_eq!(
            join(&header, &modules),
            modules["a"].clone() + ".visible .entry b(\n)\n{\n$L_2:\n}\n"
        );
    }

    #[test]
    fn a_line_keeps_its_form_for_newer_gpus() {
        let (_, modules) = split(".visible .entry a(\n\tslow; // sm_80: fast;\n", "").unwrap();
        assert!(modules["a"].ends_with("\nslow; // sm_80: fast;\n"));
    }

    #[test]
    fn a_function_that_was_not_inlined_is_named() {
        let error = split(".func helper(\n", "").unwrap_err();
        assert!(
            matches!(error, CudaBuilderError::NotInlined { line, .. } if line.contains("helper"))
        );
    }
}
