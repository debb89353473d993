//! The `#[kernel]` attribute. Use it through `cumat-device`, which does the work.

mod instances;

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
