//! Reads the declarations of entry points from PTX. The driver checks no argument against them.

use cumat_device::OUTSIDE_REGISTER;
use cumat_kernels::check::Note;

/// Fails unless the PTX has an entry point `name`, whose parameters have these sizes. Returns whether it
/// takes a note after those, as a `#[kernel]` does to report a bad index.
pub(super) fn check_entry(ptx: &str, name: &str, sizes: &[usize]) -> Result<bool, String> {
    let code = without_comments(ptx);
    let entries = Vec::from_iter(code.split(".entry").skip(1).map(|entry| {
        let head = entry.split_once('{').map_or(entry, |(head, _)| head);
        let (name, parameters) = head.split_once('(').unwrap_or((head, ""));
        let name = name.split_whitespace().next().unwrap_or("");
        (name, parameters.split(')').next().unwrap_or(""), entry.contains(OUTSIDE_REGISTER))
    }));
    let Some(&(_, parameters, has_note)) = entries.iter().find(|(found, ..)| *found == name) else {
        let names = Vec::from_iter(entries.iter().map(|(name, ..)| name));
        return Err(format!(
            "the PTX has no kernel `{name}`, but {names:?}; build it again, and in C++ use `extern \"C\"`"
        ));
    };
    let found = parameters.split(',').filter(|it| !it.trim().is_empty()).map(parameter_bytes);
    let (found, note) = (found.collect::<Option<Vec<_>>>(), [size_of::<Note>()]);
    match found.as_ref().and_then(|it| it.strip_suffix(&note[..usize::from(has_note)])) {
        Some(found) if found == sizes => Ok(has_note),
        Some(found) => Err(format!(
            "in the PTX, the parameters of `{name}` have {found:?} bytes, but those of its signature have \
             {sizes:?}; build the PTX again, or correct the signature"
        )),
        None => {
            Err(format!("`{name}` has a parameter that is not plain data: {}", parameters.trim()))
        }
    }
}

/// The size of one such as `.param .align 8 .b8 name[40]` or `.param .u64 .ptr .global name`.
fn parameter_bytes(declaration: &str) -> Option<usize> {
    let (kind, len) = match declaration.split_once('[') {
        Some((kind, len)) => (kind, len.trim().strip_suffix(']')?.trim().parse().ok()?),
        None => (declaration, 1),
    };
    let words = kind.split('.').filter_map(|directive| directive.split_whitespace().next());
    let mut bits =
        words.filter_map(|word| word.strip_prefix(['b', 'u', 's', 'f'])?.parse::<usize>().ok());
    (bits.next()? / 8).checked_mul(len)
}

fn without_comments(mut ptx: &str) -> String {
    let mut code = String::with_capacity(ptx.len());
    while let Some(start) = ptx.find(['/', '"']) {
        code += &ptx[..start];
        let rest = &ptx[start + 1..];
        // A path in a `.file` directive may look like either kind of comment.
        let (rest, end) = match (&ptx[start..=start], rest.strip_prefix('*')) {
            ("\"", _) => (rest, "\""),
            (_, Some(comment)) => (comment, "*/"),
            _ if rest.starts_with('/') => (rest, "\n"),
            _ => (rest, ""),
        };
        ptx = rest.split_once(end).map_or("", |(_, after)| after);
        code.push(' ');
    }
    code + ptx
}

#[cfg(test)]
mod tests {
    use super::check_entry;

    const PTX: &str = "// .entry gone(.param .u32 a)\r\n.file 1 \"/a/*/b.cu\"\n\
        .visible .entry\tfirst(\n.param .u64 .ptr .global .align 16 a, /* ( */\n.param.f32 f32,\n\
        .param .align 8 .b8 c[40] // ,\n) .maxnreg 32 { call (x), f, (y); }\n\
        .entry bare { ret; } .entry first_too(.param .texref t) {}";

    #[test]
    fn parameters_are_read_past_comments_and_attributes() {
        assert_eq!(check_entry(PTX, "first", &[8, 4, 40]), Ok(false));
        assert_eq!(check_entry(PTX, "bare", &[]), Ok(false));
        let noting = ".entry a(.param .u64 x, .param .b8 note[8]) { .reg .b32 %cumat_outside; }";
        assert_eq!(check_entry(noting, "a", &[8]), Ok(true));
        assert!(check_entry(noting, "a", &[8, 8]).is_err());
        let error = |name, sizes| check_entry(PTX, name, sizes).unwrap_err();
        assert!(error("first", &[8, 4]).contains("[8, 4, 40] bytes"));
        assert!(error("gone", &[4]).contains(r#"["first", "bare", "first_too"]"#));
        assert!(error("first_too", &[8]).contains("not plain data"));
    }
}
