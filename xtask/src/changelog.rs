//! Which items of the API the changelog lets go.

use std::collections::BTreeSet;

/// The names that the entries under "Unreleased" begin with, such as `Device::cpu` or `cumat::Pool`.
///
/// Names later in an entry do not count, since those are what a user should turn to.
pub struct Changelog(BTreeSet<(String, String)>);

impl Changelog {
    /// Reads the text of CHANGELOG.md.
    pub fn parse(text: &str) -> Self {
        let unreleased = text.lines().skip_while(|line| line.trim() != "## Unreleased").skip(1);
        let mut names = BTreeSet::new();
        for line in unreleased.take_while(|line| !line.starts_with("## ")) {
            let mut rest = line.strip_prefix("- `");
            while let Some((name, after)) = rest.and_then(|rest| rest.split_once('`')) {
                names.extend(steps(name).last());
                rest = [", `", " and `"].iter().find_map(|joint| after.strip_prefix(joint));
            }
        }
        Self(names)
    }

    /// Whether it names an item, as `api/` lists it, or the type or module that the item belongs to.
    pub fn names(&self, item: &str) -> bool {
        let item = without_generics(item);
        let declaration = item.split(['(', '=']).next().unwrap_or_default();
        let words = declaration.split_whitespace().take_while(|&word| word != "where");
        let mut paths = words.filter(|word| word.contains("::"));
        let is_named = |path| steps(path).any(|step| self.0.contains(&step));
        if !item.starts_with("impl ") {
            return paths.next().is_some_and(is_named);
        }
        // An `impl` block goes with its last method.
        let has_named_method =
            |path: &str| self.0.iter().any(|(parent, _)| path.rsplit("::").next() == Some(parent));
        paths.any(|path| is_named(path) || !item.contains(" for ") && has_named_method(path))
    }
}

/// Each name in a path, after that of its parent.
fn steps(path: &str) -> impl Iterator<Item = (String, String)> {
    let names = path.trim_end_matches([':', '!']).split("::").map(String::from);
    names.clone().zip(names.skip(1))
}

fn without_generics(item: &str) -> String {
    let mut depth = 0;
    let is_outside = |&letter: &char| {
        depth += i32::from(letter == '<') - i32::from(letter == '>');
        depth == 0 && letter != '>'
    };
    item.replace("->", "").chars().filter(is_outside).collect()
}

#[cfg(test)]
mod tests {
    use super::Changelog;

    const TEXT: &str = "\
## Unreleased
- `Pool::skip`, `Error::Device` and `cumat::Loan` are gone. Use `Pool::mean`.
- `sum` is slower.
## 0.1.0
- `Pool::sum` is gone.
";

    #[test]
    fn an_item_may_go_if_an_entry_begins_with_it_or_its_owner() {
        for item in [
            "pub const fn cumat::Pool<'a, W>::skip(self) -> Self",
            "impl<'a, W: Fn() -> u8> cumat::Pool<'a, W>",
            "#[non_exhaustive] pub cumat::Error::Device",
            "pub cumat::Error::Device::operation: &'static str",
            "pub struct cumat::Loan<P>",
            "pub cumat::Loan::shape: cumat::Shape",
            "impl<P> core::marker::Send for cumat::Loan<P> where P: core::marker::Send",
        ] {
            assert!(Changelog::parse(TEXT).names(item), "{item}");
        }
    }

    #[test]
    fn a_remedy_an_old_entry_or_a_like_name_lets_nothing_go() {
        for item in [
            "pub const fn cumat::Pool<'a, W>::mean() -> Self",
            "pub const fn cumat::Pool<'a, W>::sum() -> Self",
            "pub fn cumat::Pool<'a, W>::skip_all(self) -> Self",
            "pub fn cumat::Scan::skip(self) -> Self",
            "pub fn cumat::Scan::lend<F: Fn() -> cumat::Loan<u8>>(cumat::Loan<u8>) -> cumat::Loan<u8>",
            "pub cumat::Scan::loan: cumat::Loan<u8>",
            "pub struct cumat::Device",
            "pub struct cumat::Pool<'a, W>",
            "impl<'a, W> core::clone::Clone for cumat::Pool<'a, W>",
        ] {
            assert!(!Changelog::parse(TEXT).names(item), "{item}");
        }
    }
}
