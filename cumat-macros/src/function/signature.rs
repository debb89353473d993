//! Reads a function's signature. Its body stays as tokens.

use proc_macro2::{Group, TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::{Parse, ParseStream};
use syn::punctuated::Punctuated;
use syn::{Attribute, Error, Generics, Ident, Result, Token, Type, Visibility, parenthesized};

pub(super) struct Function {
    pub attributes: Vec<Attribute>,
    pub visibility: Visibility,
    pub name: Ident,
    pub generics: Generics,
    pub parameters: Vec<Parameter>,
    pub output: Type,
    pub body: Group,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Element,
    Scalar,
    Position,
}

pub(super) struct Parameter {
    pub role: Role,
    pattern: TokenStream,
    pub ty: Type,
}

impl Parse for Function {
    fn parse(input: ParseStream) -> Result<Self> {
        let (attributes, visibility) = (input.call(Attribute::parse_outer)?, input.parse()?);
        input
            .parse::<Token![fn]>()
            .map_err(|_| input.error("expected a safe function, with `fn`"))?;
        let (name, mut generics): (Ident, Generics) = (input.parse()?, input.parse()?);
        if generics.type_params().count() < generics.params.len() {
            return Err(Error::new_spanned(generics, "only types can be generic here"));
        }
        let list;
        parenthesized!(list in input);
        let parameters = Vec::from_iter(Punctuated::<_, Token![,]>::parse_terminated(&list)?);
        input.parse::<Token![->]>().map_err(|_| input.error("the function needs a result"))?;
        let output = input.parse()?;
        generics.where_clause = input.parse()?;
        Ok(Self {
            attributes,
            visibility,
            name,
            generics,
            parameters,
            output,
            body: input.parse()?,
        })
    }
}

impl Parse for Parameter {
    fn parse(input: ParseStream) -> Result<Self> {
        let attributes = input.call(Attribute::parse_outer)?;
        if let Some(other) = attributes.iter().find(|it| !it.path().is_ident("scalar")) {
            return Err(Error::new_spanned(
                other,
                "the only attribute of a parameter is `#[scalar]`",
            ));
        }
        let (pattern, ty) = pattern_and_type(input)?;
        let role = match &ty {
            _ if !attributes.is_empty() => Role::Scalar,
            Type::Path(it) if it.path.segments.last().is_some_and(|it| it.ident == "Position") => {
                Role::Position
            }
            Type::Reference(_) => {
                return Err(Error::new_spanned(ty, "take the element, or a `#[scalar]`, by value"));
            }
            _ => Role::Element,
        };
        Ok(Self { role, pattern, ty })
    }
}

/// Reads `pattern: Type`.
pub(super) fn pattern_and_type(input: ParseStream) -> Result<(TokenStream, Type)> {
    let mut pattern = TokenStream::new();
    loop {
        if input.peek(Token![::]) {
            input.parse::<Token![::]>()?.to_tokens(&mut pattern);
        } else if input.parse::<Option<Token![:]>>()?.is_some() {
            return Ok((pattern, input.parse()?));
        } else {
            input.parse::<TokenTree>()?.to_tokens(&mut pattern);
        }
    }
}

impl ToTokens for Parameter {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        let Self { pattern, ty, .. } = self;
        tokens.extend(quote!(#pattern: #ty));
    }
}
