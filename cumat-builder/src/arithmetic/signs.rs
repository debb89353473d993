//! Single instructions that give a result of the wrong sign for one operand.

use super::Instruction;

/// New text for the instruction, if it is one of them.
pub(super) fn rewrite(
    &Instruction { name, kind, ref operands, .. }: &Instruction,
) -> Option<String> {
    match (name, kind, &operands[..]) {
        // The back end makes this of `if x < 0.0 { x } else { 0.0 }`, but it puts -0.0 below 0.0. The
        // comparison suits `x.min(0.0)` too, which may give either zero.
        ("min", _, &[result, x, zero @ ("0f00000000" | "0d0000000000000000")]) => Some(format!(
            "{{.reg .pred %less; setp.lt.{kind} %less, {x}, {zero}; \
             selp.{kind} {result}, {x}, {zero}, %less;}}\n"
        )),
        // ptxas does these in 32 bits, and assumes that the result fits in 16. For `i16::MIN` it does
        // not, and a later widening would give 32,768.
        ("neg" | "abs", "s16", &[result, x]) => Some(format!(
            "{{.reg .b32 %wide; cvt.s32.s16 %wide, {x}; {name}.s32 %wide, %wide; \
             cvt.u16.u32 {result}, %wide;}}\n"
        )),
        _ => None,
    }
}
