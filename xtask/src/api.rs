//! Guards the released API: `api/` lists it item by item, and one may go only if the changelog names it.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Result, ensure};
use changelog::Changelog;
use clap::Parser;
use regex_lite::{Captures, Regex};
use xshell::{Shell, cmd};

/// Each has a list of the items that it adds to the default build.
const FEATURES: [&str; 4] = ["cuda", "dlpack", "emulator", "ndarray"];

/// Each has a list of its own.
const KERNEL_CRATES: [&str; 2] = ["cumat-builder", "cumat-device"];

/// A bound of functions, and one that it implies. Putting the second in its place breaks no program.
const LOOSENED: (&str, &str) = ("<T: cumat_device::operator::Scalar>(", "<T: bytemuck::pod::Pod>(");

/// Fails if an item of cumat's released API is gone or has changed, with any feature, unless an entry under
/// "Unreleased" in CHANGELOG.md begins with its name.
#[derive(Parser)]
struct Cli {
    /// Also make the lists those of today's API. Do this at a release, before "Unreleased" gets its version.
    #[arg(long)]
    freeze: bool,
}

type Items = BTreeSet<String>;

fn main() -> Result<()> {
    let (cli, shell) = (Cli::parse(), Shell::new()?);
    shell.change_dir(Path::new(&shell.var("CARGO_MANIFEST_DIR")?).join(".."));
    let released = |name: &str| -> Result<Items> {
        Ok(shell.read_file(format!("api/{name}.txt"))?.lines().map(without_private_field).collect())
    };

    let changelog = Changelog::parse(&shell.read_file("CHANGELOG.md")?);
    let default = public_items(&shell, "cumat", "")?;
    for name in ["default"].into_iter().chain(FEATURES).chain(KERNEL_CRATES) {
        let is_feature = FEATURES.contains(&name);
        let found = match name {
            "default" => default.clone(),
            _ if is_feature => public_items(&shell, "cumat", name)?,
            _ => public_items(&shell, name, "")?,
        };
        let promised = &released(if is_feature { "default" } else { name })? | &released(name)?;
        let breaks = breaks(&promised, &found, &changelog);
        ensure!(
            breaks.is_empty(),
            "the API of `{name}` breaks:\n{}\nIf that is meant, begin an entry under \"Unreleased\" in \
             CHANGELOG.md with each name, as `Type::method` or `crate_name::Item`.",
            breaks.join("\n")
        );
        if cli.freeze {
            let own = if is_feature {
                &(&found - &default) | &(&released(name)? & &found)
            } else {
                found
            };
            let lines = String::from_iter(own.into_iter().map(|item| item + "\n"));
            shell.write_file(format!("api/{name}.txt"), lines)?;
        }
    }
    println!("The released API is intact, but for what the changelog names.");
    Ok(())
}

fn public_items(shell: &Shell, package: &str, feature: &str) -> Result<Items> {
    let library = package.replace('-', "_");
    cmd!(
        shell,
        "cargo rustdoc --quiet --package {package} --lib --features={feature} --target-dir target/api
         -- -Zunstable-options --output-format json --cap-lints allow"
    )
    .env("RUSTC_BOOTSTRAP", &library)
    .quiet()
    .run()?;
    let json = shell.current_dir().join(format!("target/api/doc/{library}.json"));
    let api = public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build()?;
    // Programs cannot name the traits that seal others, so those may move and be renamed.
    let sealing = Regex::new(r"\b(\w+::)*sealed::\w+")?;
    Ok(api
        .items()
        .map(|item| without_private_field(&sealing.replace_all(&item.to_string(), "Sealed")))
        .collect())
}

/// Programs cannot tell a tuple struct whose one field is private from a struct with named private fields.
fn without_private_field(item: &str) -> String {
    item.strip_suffix("(_)").filter(|_| item.starts_with("pub struct ")).unwrap_or(item).into()
}

/// Programs cannot see what a type parameter is called, so each one-letter name becomes its number.
fn numbering_generics(item: &str) -> String {
    static LETTER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[<( &\[][A-Z]\b").unwrap());
    let mut seen = String::new();
    let numbered = LETTER.replace_all(item, |found: &Captures| {
        let (before, letter) = found[0].split_at(1);
        let number = seen.find(letter).unwrap_or_else(|| {
            seen += letter;
            seen.len() - 1
        });
        format!("{before}#{number}")
    });
    numbered.into()
}

/// Items that are gone, and new variants of enums that programs may match exhaustively, unless the
/// changelog names them.
fn breaks(released: &Items, found: &Items, changelog: &Changelog) -> Vec<String> {
    let exhaustive = released.iter().filter_map(|item| item.strip_prefix("pub enum "));
    let variants = Vec::from_iter(exhaustive.map(|name| format!("pub {name}::")));
    let shapes = Items::from_iter(found.iter().map(|item| numbering_generics(item)));
    let is_kept = |item: &str| shapes.contains(&numbering_generics(item));
    let gone = released
        .iter()
        .filter(|item| !is_kept(item) && !is_kept(&item.replace(LOOSENED.0, LOOSENED.1)));
    let gone = gone.map(|item| ("gone", item));
    let added = found.difference(released).filter(|it| variants.iter().any(|v| it.starts_with(v)));
    let all = gone.chain(added.map(|item| ("new variant", item)));
    let unnamed = all.filter(|(_, item)| !changelog.names(item));
    unnamed.map(|(how, item)| format!("  {how}: {item}")).collect()
}
