//! The tests of each operation. Its [`Suite`] also puts it through everything in `every_op`.

use crate::tests::model::Content::*;
use crate::tests::model::Type::*;
use crate::tests::model::formula::*;
use crate::tests::model::operation::*;
use crate::tests::model::reference::*;
use crate::tests::model::{Grid, Inputs, Size, Spec};
use crate::tests::support::Target;
use crate::*;

macro_rules! suites {
    ($($name:ident,)+) => {
        $(pub mod $name;)+
        pub static SUITES: &[Suite] = &[$($name::SUITE),+];
    };
}

suites! {
    arange,
    bincount,
    bags,
    cache,
    cast,
    columns,
    concat,
    draw,
    experts,
    flatten,
    functions,
    gather,
    gather_or,
    gradient,
    group_by,
    loader,
    matrix,
    nonzero,
    pack,
    pageable,
    pooled_max,
    quantised,
    ragged,
    random,
    reduce,
    sample,
    scaled,
    scan,
    scatter,
    scatter_reduce,
    search,
    sort,
    sort_bags,
    sums,
    take_along,
    top_k,
    unique,
    within_bags,
}
