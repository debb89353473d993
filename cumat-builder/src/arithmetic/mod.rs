//! Rewrites the instructions with which the back end or ptxas would compute something else than Rust does.

mod remainder;
mod signs;

use std::collections::HashMap;

use crate::CudaBuilderError;

const ENTRY: &str = ".visible .entry ";

/// The crate's `ptx`, corrected. `ir` is the LLVM IR that it was made from.
pub(crate) fn correct(ptx: &str, ir: &str) -> Result<String, CudaBuilderError> {
    let divisors = float_divisors(ir);
    let mut corrected = String::with_capacity(ptx.len());
    for text in ptx.split_inclusive(ENTRY) {
        let kernel = text.split_once('(').map_or("", |(name, _)| name);
        let mut lines = Vec::from_iter(text.split_inclusive('\n').map(str::to_owned));
        let code = parse(text);
        if let Some(divisors) = divisors.get(kernel) {
            let error =
                || CudaBuilderError::InexactRemainder { kernel: kernel.into(), lines: Vec::new() };
            for (line, exact) in remainder::rewrite(&code, divisors).ok_or_else(error)? {
                lines[line] = exact;
            }
        }
        for instruction in &code {
            if let Some(exact) = signs::rewrite(instruction) {
                lines[instruction.line] = exact;
            }
        }
        corrected.extend(lines);
    }
    Ok(corrected)
}

/// The right side of each float `%`, by function.
fn float_divisors(ir: &str) -> HashMap<&str, Vec<&str>> {
    let (mut divisors, mut function) = (HashMap::<_, Vec<_>>::new(), "");
    for line in ir.lines() {
        if line.starts_with("define ") {
            function = line.split(['@', '(']).nth(1).unwrap_or_default();
        } else if let Some((_, operands)) = line.split_once(" = frem ") {
            let divisor = operands.split_once(", ").map_or("", |(_, divisor)| divisor);
            divisors.entry(function).or_default().push(divisor);
        }
    }
    divisors
}

/// A line such as `add.rn.f32 %r3, %r1, %r2;`.
struct Instruction<'a> {
    /// Its number in the kernel's text.
    line: usize,
    /// All of the name but the type: `add.rn`.
    name: &'a str,
    /// `f32`.
    kind: &'a str,
    /// The destination, and then the sources.
    operands: Vec<&'a str>,
}

/// The instructions that the compiler chose. Inline PTX is the user's own, and is left out.
fn parse(text: &str) -> Vec<Instruction<'_>> {
    let (mut code, mut is_inline) = (Vec::new(), false);
    for (line, text) in text.lines().map(str::trim).enumerate() {
        match text {
            "// begin inline asm" => is_inline = true,
            "// end inline asm" => is_inline = false,
            _ if is_inline => {}
            _ => code.extend(Instruction::new(line, text)),
        }
    }
    code
}

impl<'a> Instruction<'a> {
    fn new(line: usize, text: &'a str) -> Option<Self> {
        let (name, operands) = text.split_once(';')?.0.split_once(char::is_whitespace)?;
        let (name, kind) = name.rsplit_once('.')?;
        let operands = operands.split(',').map(|it| it.trim().trim_matches(['{', '}']));
        Some(Self { line, name, kind, operands: operands.collect() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As the back end writes `x % y`, with `x` in `%r1` and `y` in `%r2`.
    const REMAINDER: &str = "div.rn.f32 %r3, %r1, %r2;\ncvt.rzi.f32.f32 %r4, %r3;\n\
        neg.f32 %r5, %r4;\nfma.rn.f32 %r6, %r5, %r2, %r1;\ntestp.infinite.f32 %p1, %r2;\n\
        selp.f32 %r7, %r1, %r6, %p1;\n";

    fn corrected(body: &str, ir_body: &str) -> Result<String, CudaBuilderError> {
        let ir = format!("define ptx_kernel void @k(float %x) {{\n{ir_body}\n}}\n");
        let head = format!(".version 7.8\n{ENTRY}k(\n");
        Ok(correct(&format!("{head}{body}"), &ir)?[head.len()..].into())
    }

    #[test]
    fn a_remainder_is_replaced_with_its_guard() {
        let ptx = corrected(REMAINDER, "%r = frem float %x, %y").unwrap();
        assert!(!ptx.contains("fma.rn.f32 %r6") && ptx.contains("copysign.f32 %r6, %r1,"), "{ptx}");
        assert!(ptx.ends_with("mov.f32 %r7, %r6;\n"), "{ptx}");
    }

    #[test]
    fn a_remainder_of_an_unknown_form_is_refused() {
        for (body, divisor) in [
            (REMAINDER.replace("fma.rn.f32 %r6, %r5, %r2, %r1", "mul.rn.f32 %r6, %r5, %r2"), "%y"),
            (REMAINDER.replace("%r6, %p1", "%r6, %p9"), "%y"),
            (REMAINDER.into(), "0x7FF0000000000000"),
            (String::new(), "%y"),
        ] {
            let error = corrected(&body, &format!("%r = frem float %x, {divisor}")).unwrap_err();
            assert!(error.to_string().starts_with("k has a float `%`"), "{error}");
        }
    }

    #[test]
    fn what_the_user_wrote_is_left_alone() {
        assert_eq!(corrected(REMAINDER, "").unwrap(), REMAINDER);
        let least = "min.f32 %r2, %r1, 0f00000000;\n";
        assert_ne!(corrected(least, "").unwrap(), least);
        let inline = format!("// begin inline asm\n{least}// end inline asm\n");
        assert_eq!(corrected(&inline, "").unwrap(), inline);
    }
}
