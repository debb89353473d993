//! Makes the `%` of floats exact.
//!
//! The back end computes `x - trunc(x / y) * y`, which is wrong once the quotient is rounded:
//!
//! ```text
//! div.rn.f32 q, x, y;  cvt.rzi.f32.f32 t, q;  neg.f32 n, t;  fma.rn.f32 r, n, y, x;
//! testp.infinite.f32 p, y;  selp.f32 result, x, r, p;
//! ```
//!
//! The optimiser moves the signs, and drops the guard of the second line if `y` is a constant. But the
//! `fma` always has both operands, and nothing else in stable `core` truncates a float to a float.

use super::Instruction;

/// Infinity of either sign, in LLVM's IR. The back end folds `x % inf` to `x`, even if that is infinite.
const IR_INFINITIES: [&str; 2] = ["0x7FF0000000000000", "0xFFF0000000000000"];

/// New text for some lines of a kernel whose `%`s have these divisors, unless one is not recognised.
pub(super) fn rewrite(code: &[Instruction], divisors: &[&str]) -> Option<Vec<(usize, String)>> {
    let is_truncation = |it: &&Instruction| it.name.strip_prefix("cvt.rzi.") == Some(it.kind);
    let mut quotients = Vec::from_iter(code.iter().filter(is_truncation).map(|it| it.operands[0]));
    let is_infinite = |divisor: &&str| IR_INFINITIES.iter().any(|it| divisor.contains(it));
    if quotients.is_empty() || divisors.iter().any(is_infinite) {
        return None;
    }
    let mut edits = Vec::new();
    while let Some(quotient) = quotients.pop() {
        for user in users(code, quotient) {
            match (user.name, &user.operands[..]) {
                ("neg", &[negated, _]) => quotients.push(negated),
                // The divisor is 1 or -1, for which the formula is exact.
                ("add.rn" | "sub.rn", &[_, left, right]) if left != right => {}
                ("fma.rn", &[result, left, right, x]) if x != quotient => {
                    let y = if left == quotient { right } else { left };
                    edits.push((user.line, exact(user.kind, result, x, y)?));
                    if y.starts_with('%') {
                        edits.extend(without_guard(code, result, x)?);
                    }
                }
                _ => return None,
            }
        }
    }
    Some(edits)
}

fn users<'a>(
    code: &'a [Instruction<'a>],
    register: &'a str,
) -> impl Iterator<Item = &'a Instruction<'a>> {
    code.iter().filter(move |it| it.operands[1..].contains(&register))
}

/// Removes the choice of `x` for an infinite divisor, which is wrong if `x` is infinite too.
fn without_guard(code: &[Instruction], remainder: &str, x: &str) -> Option<Vec<(usize, String)>> {
    let tests_for_infinity = |test: &Instruction| match (test.name, Float::of(test.kind)) {
        ("setp.eq", Some(float)) => test.operands[2] == float.infinity,
        (name, _) => name == "testp.infinite",
    };
    let guards =
        users(code, remainder).filter(|it| it.name == "selp" && it.operands[1..].contains(&x));
    guards
        .map(|guard| {
            let [result, _, _, condition] = guard.operands[..] else { return None };
            let test = code.iter().find(|it| it.operands[0] == condition)?;
            let text = format!("mov.{} {result}, {remainder};\n", guard.kind);
            tests_for_infinity(test).then_some((guard.line, text))
        })
        .collect()
}

/// A type's constants, as PTX writes them.
struct Float {
    infinity: &'static str,
    nan: &'static str,
    max: &'static str,
    /// A power of two that is a little less than `max`.
    large: &'static str,
}

impl Float {
    fn of(kind: &str) -> Option<Self> {
        let [infinity, nan, max, large] = match kind {
            "f32" => ["0f7F800000", "0f7FC00000", "0f7F7FFFFF", "0f7B800000"],
            "f64" => [
                "0d7FF0000000000000",
                "0d7FF8000000000000",
                "0d7FEFFFFFFFFFFFFF",
                "0d7F70000000000000",
            ],
            _ => return None,
        };
        Some(Self { infinity, nan, max, large })
    }
}

/// Long division, with a float's worth of quotient in each turn. A quotient that is rounded toward zero
/// leaves a rest that is a float, so the `fma` does not round. One that overflows is tried again with a
/// larger multiple of the divisor.
fn exact(kind: &str, result: &str, x: &str, y: &str) -> Option<String> {
    let Float { infinity, nan, max, large } = Float::of(kind)?;
    Some(format!(
        "{{
        .reg .{kind} %rest, %divisor, %step, %times;
        .reg .pred %test;
        abs.{kind} %rest, {x};
        abs.{kind} %divisor, {y};
        setp.gt.{kind} %test, %divisor, 0.0;
        setp.lt.and.{kind} %test, %rest, {infinity}, %test;
        selp.{kind} %rest, %rest, {nan}, %test;
        $L_reduce:
        setp.ge.{kind} %test, %rest, %divisor;
        @!%test bra $L_reduced;
        mov.{kind} %step, %divisor;
        $L_divide:
        div.rz.{kind} %times, %rest, %step;
        setp.eq.{kind} %test, %times, {max};
        @%test mul.rn.{kind} %step, %step, {large};
        @%test bra $L_divide;
        cvt.rzi.{kind}.{kind} %times, %times;
        neg.{kind} %times, %times;
        fma.rn.{kind} %rest, %times, %step, %rest;
        bra $L_reduce;
        $L_reduced:
        copysign.{kind} {result}, {x}, %rest;
        }}\n"
    ))
}
