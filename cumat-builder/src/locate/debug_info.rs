//! Reads the line tables in LLVM's IR.

use std::collections::HashMap;
use std::path::Path;

/// The nodes of a module's metadata, such as `!7 = !DILocation(line: 5, column: 9, scope: !6)`, by name.
pub(super) struct DebugInfo<'a>(HashMap<&'a str, &'a str>);

impl<'a> DebugInfo<'a> {
    pub fn new(ir: &'a str) -> Self {
        let nodes = ir.lines().filter(|line| line.starts_with('!'));
        Self(nodes.filter_map(|line| line.split_once(" = ")).collect())
    }

    /// The `file:line` of the user's code that an instruction or a definition comes from. For a library's inlined
    /// code, that is the line which calls it.
    pub fn source_line(&self, instruction: &str) -> Option<String> {
        let first = instruction.rsplit_once("!dbg ")?.1.split([',', ' ']).next();
        let mut frames = std::iter::successors(first, |&node| self.field(node, "inlinedAt"));
        frames.find_map(|node| {
            // Code that is merged from several lines has line 0.
            let line = self.field(node, "line").filter(|&line| line != "0")?;
            let file = self
                .field(node, "file")
                .or_else(|| self.field(self.field(node, "scope")?, "file"))?;
            let path = Path::new(&self.text(file, "directory")?).join(self.text(file, "filename")?);
            (!is_library(&path)).then(|| format!("{}:{line}", path.display()))
        })
    }

    fn field(&self, node: &str, name: &str) -> Option<&'a str> {
        self.0.get(node)?.split_once(&format!("{name}: "))?.1.split([',', ')']).next()
    }

    /// A quoted field, in which a backslash is doubled, and other odd bytes are written as `\C3`.
    fn text(&self, node: &str, name: &str) -> Option<String> {
        let mut rest = self.0.get(node)?.split_once(&format!("{name}: \""))?.1.split('"').next()?;
        let mut bytes = Vec::new();
        while let Some((plain, escaped)) = rest.split_once('\\') {
            let code = escaped.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok());
            bytes.extend(plain.bytes().chain([code.unwrap_or(b'\\')]));
            rest = escaped.get(if code.is_some() { 2 } else { 1 }..)?;
        }
        Some(String::from_utf8_lossy(&bytes).into_owned() + rest)
    }
}

/// Whether a file is of `core`, of `cumat-device`, or of a crate that was downloaded.
fn is_library(path: &Path) -> bool {
    let path = path.to_string_lossy().replace('\\', "/");
    let is_ours = path
        .split("/src/")
        .any(|it| it.rsplit('/').next().is_some_and(|it| it.starts_with("cumat-device")));
    is_ours || ["/rustlib/src/", "/registry/src/", "/vendor/"].iter().any(|it| path.contains(it))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_the_innermost_that_is_the_users_own() {
        let info = DebugInfo::new(
            r#"!1 = !DIFile(filename: "src/view.rs", directory: "/deps/cumat-device-0.1.0")
!2 = !DIFile(filename: "lib.rs", directory: "/caf\C3\A9, (new)")
!3 = distinct !DISubprogram(name: "load", scope: !9, file: !1, line: 70)
!4 = distinct !DISubprogram(name: "mine", scope: !9, file: !2, line: 5)
!5 = !DILocation(line: 72, column: 9, scope: !3, inlinedAt: !6)
!6 = !DILocation(line: 0, scope: !4, inlinedAt: !7)
!7 = distinct !DILocation(line: 8, column: 1, scope: !4)"#,
        );
        let line =
            |number| format!("{}:{number}", Path::new("/café, (new)").join("lib.rs").display());
        assert_eq!(info.source_line("br label %a, !dbg !5, !prof !8"), Some(line(8)));
        assert_eq!(info.source_line("define void @mine() !dbg !4 {"), Some(line(5)));
        assert_eq!(info.source_line("define void @load() !dbg !3 {"), None);
    }
}
