//! Cuts a function's body at its `combine!`.

use proc_macro2::{TokenStream, TokenTree};
use quote::quote;
use syn::parse::{ParseStream, Parser};
use syn::{Error, Result, Token, Type};

use super::signature::{Function, pattern_and_type};

/// `before; let pattern: total = combine!(operator, value); after`
pub(super) struct Parts {
    pub before: TokenStream,
    pub pattern: TokenStream,
    pub total: Type,
    pub operator: TokenStream,
    pub value: TokenStream,
    pub after: TokenStream,
}

const FORM: &str = "`let total: Type = combine!(operator, value);`";

fn is_punct(token: &TokenTree, punct: char) -> bool {
    matches!(token, TokenTree::Punct(it) if it.as_char() == punct)
}

fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(it) if it == word)
}

fn stream(tokens: &[TokenTree]) -> TokenStream {
    tokens.iter().cloned().collect()
}

pub(super) fn cut(function: &Function) -> Result<Parts> {
    let tokens = Vec::from_iter(function.body.stream());
    let found = tokens.windows(3).enumerate().find_map(|(start, call)| match call {
        [name, bang, TokenTree::Group(arguments)]
            if is_word(name, "combine") && is_punct(bang, '!') =>
        {
            Some((start, arguments))
        }
        _ => None,
    });
    let missing =
        || Error::new(function.name.span(), format!("this needs a {FORM}, outside any block"));
    let (start, arguments) = found.ok_or_else(missing)?;
    let misused = || {
        Error::new(tokens[start].span(), format!("write {FORM}, or make it the function's result"))
    };

    let arguments = Vec::from_iter(arguments.stream());
    let comma = arguments.iter().position(|it| is_punct(it, ',')).ok_or_else(misused)?;
    let value = &arguments[comma + 1..];
    let value = if value.last().is_some_and(|it| is_punct(it, ',')) {
        &value[..value.len() - 1]
    } else {
        value
    };
    let (operator, value) = (stream(&arguments[..comma]), stream(value));

    let (before, after) = (&tokens[..start], &tokens[start + 3..]);
    let ends_statement = |it: &TokenTree| is_punct(it, ';') || matches!(it, TokenTree::Group(_));
    if after.is_empty() && before.last().is_none_or(ends_statement) {
        let (before, total) = (stream(before), function.output.clone());
        return Ok(Parts {
            before,
            pattern: quote!(total),
            total,
            operator,
            value,
            after: quote!(total),
        });
    }
    let statement = before.iter().rposition(|it| is_word(it, "let")).ok_or_else(misused)?;
    let read = |input: ParseStream| {
        pattern_and_type(input).and_then(|it| input.parse::<Token![=]>().map(|_| it))
    };
    match (read.parse2(stream(&before[statement + 1..])), after) {
        (Ok((pattern, total)), [end, after @ ..]) if is_punct(end, ';') => {
            let (before, after) = (stream(&before[..statement]), stream(after));
            Ok(Parts { before, pattern, total, operator, value, after })
        }
        _ => Err(misused()),
    }
}
