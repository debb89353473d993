//! The attributes of users' functions.
//!
//! A function becomes a unit struct of its name. For each choice of its generic types, a hidden type implements
//! `Body`, and the struct implements the trait of an algorithm with that type's kernels.

mod combine;
mod expand;
mod options;
mod ptx;
mod signature;

use proc_macro2::TokenStream;

/// The attribute that a function has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Map,
    Operator,
    Reduce,
    ReduceThenMap,
    Scan,
    Filter,
}

impl Kind {
    /// The traits that it implements, each with the names of its constants.
    fn traits(self) -> &'static [(&'static str, &'static [&'static str])] {
        const REDUCE: (&str, &[&str]) = ("Reduce", &["REDUCE"]);
        const SCAN: (&str, &[&str]) = ("Scan", &["SCAN"]);
        match self {
            Self::Map => &[("Map", &["MAP"])],
            Self::Operator => &[REDUCE, SCAN],
            Self::Reduce => &[REDUCE],
            Self::ReduceThenMap => {
                &[("ReduceThenMap", &["WHOLE_LINES", "REDUCE", "MAP", "MAP_BAGS"])]
            }
            Self::Scan => &[SCAN],
            Self::Filter => &[("Filter", &["FILTER"])],
        }
    }

    fn combines(self) -> bool {
        matches!(self, Self::Reduce | Self::ReduceThenMap | Self::Scan)
    }

    pub fn apply(self, options: TokenStream, function: TokenStream) -> TokenStream {
        let expanded = syn::parse2(function).and_then(|function| {
            expand::expand(self, &function, &options::Options::parse(self, options, &function)?)
        });
        expanded.unwrap_or_else(syn::Error::into_compile_error)
    }
}
