//! The attributes of kernels and functions. Use them through `cumat-device`, which does the work.

mod function;
mod instances;

use function::Kind;
use proc_macro::{Delimiter, Group, TokenStream, TokenTree};

/// Makes a function a GPU kernel, which each thread of a launch runs.
///
/// | A parameter is | A launch passes |
/// |---|---|
/// | A `View<T>` | A `&` matrix. |
/// | A `ViewMut<T>` | A `&mut` matrix. |
/// | A `Shared<T>` | Its length, as a `SharedLen`. |
/// | A number, or any other `Pod` | Its value. |
///
/// It has 1 to 12 of them. On the host, the function's name is then a `Kernel`, and as a type the tuple of
/// its parameters, as in `Function<my_kernel>`. No two kernels of a crate may have one name.
///
/// `#[kernel(registers = N)]` caps each thread's registers below the default of 128, so that more threads
/// are resident at once.
///
/// A generic function needs a name for each instance, as in `#[kernel(scale_f32 = <f32, 4>, scale_bf16 = <bf16, 8>)]`.
/// Each name is then a kernel, and the function stays an ordinary one. In a parameter's type, write
/// `<T as Float>::Wide` for `T::Wide`.
#[proc_macro_attribute]
pub fn kernel(arguments: TokenStream, function: TokenStream) -> TokenStream {
    instances::expand(&arguments, &function, plain_kernel)
        .unwrap_or_else(|| plain_kernel(arguments, function))
}

fn plain_kernel(arguments: TokenStream, function: TokenStream) -> TokenStream {
    let group =
        |delimiter, tokens| TokenStream::from(TokenTree::from(Group::new(delimiter, tokens)));
    let input = TokenStream::from_iter([group(Delimiter::Bracket, arguments), function]);
    let call = "::cumat_device::function_kernel!".parse().expect("it is valid Rust");
    TokenStream::from_iter([call, group(Delimiter::Brace, input)])
}

/// Makes a function of elements one that `cumat`'s `map_from` applies to whole matrices.
///
/// ```ignore
/// #[map]
/// pub fn leaky_relu<T: Float>(x: T, #[scalar] slope: f32) -> T {
///     if x.to_f32() < 0.0 { T::from_f32(slope * x.to_f32()) } else { x }
/// }
/// ```
///
/// Its name is then a value, and `leaky_relu::call` is the plain function. The module `function` has the rules
/// for its parameters, its generics and its code.
#[proc_macro_attribute]
pub fn map(options: TokenStream, function: TokenStream) -> TokenStream {
    Kind::Map.apply(options.into(), function.into()).into()
}

/// Makes a function that combines two values an operator, for `cumat`'s `reduce` and `scan`, and for `combine!`.
///
/// ```ignore
/// #[operator(identity = Affine { a: 1.0, b: 0.0 })]
/// pub fn compose(first: Affine, second: Affine) -> Affine {
///     Affine { a: second.a * first.a, b: second.a * first.b + second.b }
/// }
/// ```
///
/// It must be associative, and the `identity` must change nothing on either side. Earlier values are on the left.
/// If their order makes no difference, add `commutes`, which makes reductions faster.
#[proc_macro_attribute]
pub fn operator(options: TokenStream, function: TokenStream) -> TokenStream {
    Kind::Operator.apply(options.into(), function.into()).into()
}

/// Makes a function with a `combine!` one that `cumat`'s `reduce_from` runs, for one result of each line.
///
/// ```ignore
/// #[reduce]
/// pub fn dot<T: Float>(a: T, b: T) -> f32 {
///     combine!(Add, a.to_f32() * b.to_f32())
/// }
/// ```
#[proc_macro_attribute]
pub fn reduce(options: TokenStream, function: TokenStream) -> TokenStream {
    Kind::Reduce.apply(options.into(), function.into()).into()
}

/// Makes a function with a `combine!` one that `cumat`'s `reduce_then_map_from` runs. Each element's result can use
/// the total of its line, as in a normalisation.
///
/// ```ignore
/// #[reduce_then_map]
/// pub fn share(x: f32) -> f32 {
///     let sum: f32 = combine!(Add, x);
///     x / sum
/// }
/// ```
#[proc_macro_attribute]
pub fn reduce_then_map(options: TokenStream, function: TokenStream) -> TokenStream {
    Kind::ReduceThenMap.apply(options.into(), function.into()).into()
}

/// Makes a function with a `combine!` one that `cumat`'s `scan_from` runs. Each element's result is made of the
/// total up to it.
///
/// ```ignore
/// #[scan]
/// pub fn running_norm(x: f32) -> f32 {
///     let squares: f32 = combine!(Add, x * x);
///     squares.sqrt()
/// }
/// ```
#[proc_macro_attribute]
pub fn scan(options: TokenStream, function: TokenStream) -> TokenStream {
    Kind::Scan.apply(options.into(), function.into()).into()
}

/// Makes a predicate one that `cumat`'s `filter` and `filter_positions` take. It says whether the element in its
/// first parameter is kept.
///
/// ```ignore
/// #[filter]
/// pub fn is_below(x: f32, #[scalar] limit: f32) -> bool {
///     x < limit
/// }
/// ```
#[proc_macro_attribute]
pub fn filter(options: TokenStream, function: TokenStream) -> TokenStream {
    Kind::Filter.apply(options.into(), function.into()).into()
}
