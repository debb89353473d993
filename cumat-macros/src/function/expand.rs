//! Writes a function's items. The user's own tokens are never put within `unsafe`.

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Error, Ident, Result};

use super::combine::{self, Parts};
use super::options::{Instance, Options};
use super::signature::{Function, Parameter, Role};
use super::{Kind, ptx};

/// The most that a call passes.
const MAX_PARAMETERS: usize = 8;

pub(super) fn expand(kind: Kind, function: &Function, options: &Options) -> Result<TokenStream> {
    check(kind, function)?;
    let parts = kind.combines().then(|| combine::cut(function)).transpose()?;
    let it = Expansion {
        kind,
        function,
        options,
        parts,
        source: ptx::source_stamp() | (kind as u128) << 96,
    };

    let Function { attributes, visibility, name, .. } = function;
    let docs = attributes.iter().filter(|it| it.path().is_ident("doc"));
    let (methods, index) = (it.methods(), ptx::index());
    let instances = options.instances.iter().map(|instance| it.instance(instance));
    Ok(quote! {
        #(#docs)*
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy, Debug)]
        #visibility struct #name;

        #[allow(dead_code, unstable_name_collisions, clippy::too_many_arguments)]
        impl #name { #methods }

        const _: () = {
            #[cfg(not(target_arch = "nvptx64"))]
            const __INDEX: ::cumat_device::function::raw::Index = #index;
            #(const _: () = { #instances };)*
        };
    })
}

fn check(kind: Kind, Function { name, parameters, .. }: &Function) -> Result<()> {
    let passed =
        Vec::from_iter(parameters.iter().map(|it| it.role).filter(|&it| it != Role::Position));
    let fault = match kind {
        _ if passed.len() > MAX_PARAMETERS => {
            "a call passes at most 8 matrices and scalars: put scalars together in a struct"
        }
        Kind::Operator if passed != [Role::Element; 2] || parameters.len() != 2 => {
            "an operator takes two values of its result's type, and nothing else"
        }
        Kind::Filter if passed.first() != Some(&Role::Element) => {
            "a filter's first parameter is the element that it may keep"
        }
        Kind::Reduce if !passed.contains(&Role::Element) => {
            "a reduction needs a parameter for an element"
        }
        _ => return Ok(()),
    };
    Err(Error::new(name.span(), fault))
}

struct Expansion<'a> {
    kind: Kind,
    function: &'a Function,
    options: &'a Options,
    parts: Option<Parts>,
    source: u128,
}

/// A variable that the user's code cannot see.
fn hidden(name: &str) -> Ident {
    Ident::new(&format!("__{name}"), Span::mixed_site())
}

impl Expansion<'_> {
    /// Whether the code after `combine!` has a parameter.
    fn is_kept(&self, parameter: &Parameter) -> bool {
        self.kind == Kind::ReduceThenMap || parameter.role != Role::Element
    }

    /// The user's code, still generic: as `call`, or as `before` and `after`.
    fn methods(&self) -> TokenStream {
        let Function { attributes, visibility, generics, parameters, output, body, .. } =
            self.function;
        let others = attributes
            .iter()
            .filter(|it| !it.path().is_ident("doc") && !it.path().is_ident("inline"));
        let (attributes, bounds) = (quote!(#(#others)* #[inline(always)]), &generics.where_clause);
        let Some(Parts { before, pattern, total, value, after, .. }) = &self.parts else {
            return quote! {
                /// The function itself.
                #attributes
                #visibility fn call #generics(#(#parameters),*) -> #output #bounds #body
            };
        };
        let (kept, found) = (parameters.iter().filter(|it| self.is_kept(it)), hidden("total"));
        let again = (self.kind == Kind::ReduceThenMap).then_some(before);
        quote! {
            #attributes
            #[allow(unused_mut, unused_variables)]
            fn before #generics(#(#parameters),*) -> #total #bounds { #before #value }

            #attributes
            #[allow(unused_mut, unused_variables, clippy::let_and_return)]
            fn after #generics(#(#kept,)* #found: #total) -> #output #bounds {
                #again
                let #pattern: #total = #found;
                #after
            }
        }
    }

    fn instance(&self, instance: &Instance) -> TokenStream {
        let (Function { name, .. }, source) = (self.function, self.source);
        let (aliases, raw) = (instance.aliases(), quote!(::cumat_device::function::raw));
        let (parameters, output) = self.signature(instance);
        let body = self.body(instance);
        let operator = (self.kind == Kind::Operator).then(|| self.operator(instance));

        let label = format!("{}{}", name.unraw(), instance.suffix());
        let missing = format!(
            "`{name}` has no PTX: move it to the module that build.rs names, or build the PTX again"
        );
        let stale =
            format!("the PTX of `{name}` is stale, or is that of another function: build it again");
        let traits = self.kind.traits().iter().map(|&(algorithm, constants)| {
            let algorithm = format_ident!("{algorithm}");
            let constants = constants.iter().map(|it| format_ident!("{it}"));
            quote! {
                unsafe impl ::cumat_device::function::#algorithm<__Parameters, __Output> for #name {
                    #(::cumat_device::function_code!(#constants (__Body, #label, __BUILT));)*
                }
            }
        });
        quote! {
            #aliases
            type __Parameters = #parameters;
            type __Output = #output;
            struct __Body;
            #body
            #operator
            const _: () = unsafe { ::cumat_device::function_stamp!(__Body, #label, #source) };

            #[cfg(target_arch = "nvptx64")]
            const __BUILT: #raw::Built = #raw::Built::NOTHING;
            #[cfg(not(target_arch = "nvptx64"))]
            const __BUILT: #raw::Built = unsafe {
                #raw::Built::find::<__Body>(__INDEX, (#label, #source), [#missing, #stale])
            };
            #(#traits)*
        }
    }

    /// Those that a call passes.
    fn passed(&self) -> impl Iterator<Item = &Parameter> {
        let count = if self.kind == Kind::Operator { 1 } else { MAX_PARAMETERS };
        self.function.parameters.iter().filter(|it| it.role != Role::Position).take(count)
    }

    /// The two types of the function's trait.
    fn signature(&self, instance: &Instance) -> (TokenStream, TokenStream) {
        let parameters =
            self.passed().map(|Parameter { role, ty, .. }| match (role, instance.fill(ty)) {
                (Role::Element, filled) => {
                    quote_spanned!(ty.span()=> ::cumat_device::function::Each<#filled>)
                }
                (_, filled) => filled,
            });
        let first = self.passed().next().filter(|_| self.kind == Kind::Filter);
        (
            quote!((#(#parameters,)*)),
            instance.fill(first.map_or(&self.function.output, |it| &it.ty)),
        )
    }

    fn body(&self, instance: &Instance) -> TokenStream {
        let (Function { name, .. }, raw) = (self.function, quote!(::cumat_device::function::raw));
        let (at, total) = (hidden("at"), hidden("total"));
        let names = Vec::from_iter((0..self.passed().count()).map(|i| hidden(&i.to_string())));
        let values = names.iter().rfold(quote!(()), |rest, name| quote!((#name, #rest)));
        let call = |method: &str, is_passed: &dyn Fn(&Parameter) -> bool, last: Option<&Ident>| {
            let (method, types, mut names) =
                (format_ident!("{method}"), instance.types(), names.iter());
            let arguments = self.function.parameters.iter().filter_map(|it| {
                let argument = if it.role == Role::Position { Some(&at) } else { names.next() };
                argument.filter(|_| is_passed(it))
            });
            quote!(#name::#method::<#(#types),*>(#(#arguments,)* #last))
        };
        let whole = call("call", &|_| true, None);
        let (total_type, before, operator, after) = match (&self.parts, self.kind, names.first()) {
            (Some(parts), ..) => (
                instance.fill(&parts.total),
                call("before", &|_| true, None),
                parts.operator.clone(),
                call("after", &|it| self.is_kept(it), Some(&total)),
            ),
            (_, Kind::Operator, first) => {
                (quote!(__Output), quote!(#first), quote!(#name), quote!(#total))
            }
            (_, Kind::Filter, first) => {
                let is_kept = quote_spanned!(self.function.output.span()=> { let kept: bool = #whole; kept.into() });
                (quote!(u32), is_kept, quote!(::cumat_device::operator::Add), quote!(#first))
            }
            _ => (quote!(()), quote!(), quote!(), whole),
        };
        let maps = self.kind == Kind::ReduceThenMap;
        let has_position = self.function.parameters.iter().any(|it| it.role == Role::Position);
        let position = quote!(::cumat_device::function::Position);
        quote! {
            type __Total = #total_type;

            impl #raw::Body for __Body {
                type Parameters = __Parameters;
                type Total = __Total;
                type Words = #raw::Words<{ #raw::words::<__Total>() }>;
                type Output = __Output;
                const MAPS: bool = #maps;
                const HAS_POSITION: bool = #has_position;

                #[inline(always)]
                fn before(#values: #raw::Values<Self>, #at: #position) -> Self::Total { #before }
                #[inline(always)]
                fn operator() -> impl ::cumat_device::operator::Operator<__Total> { #operator }
                #[inline(always)]
                fn after(#values: #raw::Values<Self>, #total: Self::Total, #at: #position) -> Self::Output { #after }
            }
        }
    }

    fn operator(&self, instance: &Instance) -> TokenStream {
        let (Function { name, .. }, Options { identity, commutes, .. }) =
            (self.function, self.options);
        let (types, left, right) = (instance.types(), hidden("left"), hidden("right"));
        quote! {
            impl ::cumat_device::operator::Operator<__Output> for #name {
                const IDENTITY: __Output = #identity;
                const COMMUTES: bool = #commutes;

                #[inline(always)]
                fn combine(self, #left: __Output, #right: __Output) -> __Output {
                    Self::call::<#(#types),*>(#left, #right)
                }
            }
        }
    }
}
