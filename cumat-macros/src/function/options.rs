//! Reads an attribute's arguments, and lists the types that a function is compiled for.

use proc_macro2::{Group, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Error, Ident, Result, Token, Type, TypeParam, TypeParamBound, bracketed, parse_quote};

use super::Kind;
use super::signature::Function;

pub(super) struct Options {
    /// Those of an operator.
    pub identity: TokenStream,
    pub commutes: bool,
    pub instances: Vec<Instance>,
}

/// A type for each generic parameter.
#[derive(Clone, Default)]
pub(super) struct Instance(Vec<(TypeParam, Type)>);

impl Options {
    pub fn parse(kind: Kind, tokens: TokenStream, function: &Function) -> Result<Self> {
        let (mut identity, mut commutes, mut lists) = (TokenStream::new(), false, Vec::new());
        let read = |input: ParseStream| {
            while !input.is_empty() {
                let key: Ident = input.parse()?;
                if function.generics.type_params().any(|it| it.ident == key) {
                    let list;
                    input.parse::<Token![=]>()?;
                    bracketed!(list in input);
                    let types = Punctuated::<Type, Token![,]>::parse_separated_nonempty(&list)?;
                    lists.push((key, Vec::from_iter(types)));
                } else if kind == Kind::Operator && key == "commutes" {
                    commutes = true;
                } else if kind == Kind::Operator && key == "identity" {
                    input.parse::<Token![=]>()?;
                    while !input.is_empty() && !input.peek(Token![,]) {
                        input.parse::<TokenTree>()?.to_tokens(&mut identity);
                    }
                } else {
                    let others =
                        if kind == Kind::Operator { ", `identity = ..` or `commutes`" } else { "" };
                    let message = format!(
                        "expected a generic parameter's types, as in `T = [f32, f64]`{others}"
                    );
                    return Err(Error::new(key.span(), message));
                }
                if !input.is_empty() {
                    input.parse::<Token![,]>()?;
                }
            }
            Ok(())
        };
        read.parse2(tokens)?;
        if kind == Kind::Operator && identity.is_empty() {
            let message =
                "give the value that changes nothing, as in `#[operator(identity = 0.0)]`";
            return Err(Error::new(Span::call_site(), message));
        }

        let mut instances = vec![Instance::default()];
        for parameter in function.generics.type_params() {
            let listed = lists.iter().find(|(key, _)| *key == parameter.ident);
            let types = listed.map_or_else(|| floats(parameter), |(_, types)| Ok(types.clone()))?;
            let with = |it: &Instance, ty: &Type| {
                Instance([&it.0[..], &[(parameter.clone(), ty.clone())]].concat())
            };
            instances =
                instances.iter().flat_map(|it| types.iter().map(|ty| with(it, ty))).collect();
        }
        Ok(Self { identity, commutes, instances })
    }
}

/// The types of a parameter that has no list.
fn floats(parameter: &TypeParam) -> Result<Vec<Type>> {
    let is_float = |bound: &TypeParamBound| matches!(bound, TypeParamBound::Trait(it) if it.path.segments.last().is_some_and(|it| it.ident == "Float"));
    if !parameter.bounds.iter().any(is_float) {
        let name = &parameter.ident;
        let message = format!(
            "list the types that `{name}` may be in the attribute, as in `({name} = [i32, i64])`, or write `{name}: Float`"
        );
        return Err(Error::new(name.span(), message));
    }
    let halves = [parse_quote!(::cumat_device::f16), parse_quote!(::cumat_device::bf16)];
    Ok([halves, [parse_quote!(f32), parse_quote!(f64)]].concat())
}

impl Instance {
    pub fn types(&self) -> impl Iterator<Item = &Type> {
        self.0.iter().map(|(_, ty)| ty)
    }

    /// What follows the function's name in those of its kernels, such as `_bf16`.
    pub fn suffix(&self) -> String {
        let types = self.types();
        let text = quote!(#(#types),*).to_string();
        let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
        words
            .filter(|word| !["", "cumat_device"].contains(word))
            .flat_map(|word| ["_", word])
            .collect()
    }

    /// Gives expressions these types, under the parameters' names.
    pub fn aliases(&self) -> TokenStream {
        let alias = |(TypeParam { ident, .. }, ty): &(TypeParam, Type)| quote!(#[allow(dead_code)] type #ident = #ty;);
        self.0.iter().map(alias).collect()
    }

    /// A type with these filled in. `T::Wide` becomes `<f32 as Float>::Wide`, by the first bound of `T`.
    pub fn fill(&self, ty: &impl ToTokens) -> TokenStream {
        let (mut tokens, mut filled) =
            (ty.to_token_stream().into_iter().peekable(), TokenStream::new());
        while let Some(token) = tokens.next() {
            let is_path =
                matches!(tokens.peek(), Some(TokenTree::Punct(it)) if it.as_char() == ':');
            let found = self
                .0
                .iter()
                .find(|(it, _)| matches!(&token, TokenTree::Ident(name) if it.ident == *name));
            filled.extend(match (token, found) {
                (_, Some((parameter, ty))) => match parameter.bounds.first().filter(|_| is_path) {
                    Some(bound) => quote!(<#ty as #bound>),
                    None => quote!(#ty),
                },
                (TokenTree::Group(it), _) => {
                    Group::new(it.delimiter(), self.fill(&it.stream())).into_token_stream()
                }
                (other, _) => other.into(),
            });
        }
        filled
    }
}
