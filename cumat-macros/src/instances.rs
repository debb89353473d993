//! Generic kernels. The function stays as it is, and each instance is a plain kernel that calls it.

use proc_macro::{Delimiter, Group, Spacing, TokenStream, TokenTree};

const USAGE: &str = "name each instance of a generic kernel, with an argument for each generic parameter, as in \
                     `#[kernel(scale_f32 = <f32, 4>, scale_bf16 = <bf16, 8>)]`";

/// Expands a generic kernel, or gives `None` for any other. `plain` expands each instance, given its attribute's
/// arguments and its function.
pub fn expand(
    arguments: &TokenStream,
    function: &TokenStream,
    plain: impl Fn(TokenStream, TokenStream) -> TokenStream,
) -> Option<TokenStream> {
    let (arguments, tokens) = (Vec::from_iter(arguments.clone()), Vec::from_iter(function.clone()));
    let generic = Generic::parse(&tokens)?;
    let (options, instances): (Vec<_>, Vec<_>) =
        split(&arguments).into_iter().partition(|it| it[0].to_string() == "registers");
    let instances = instances
        .into_iter()
        .map(|instance| Some(plain(stream(&options.concat()), generic.instance(instance)?)));
    let instances = instances.collect::<Option<TokenStream>>().filter(|it| !it.is_empty());
    Some(TokenStream::from_iter([
        rust("#[inline(always)] #[allow(clippy::too_many_arguments, unstable_name_collisions)]"),
        function.clone(),
        instances.unwrap_or_else(|| rust(&format!("::core::compile_error!({USAGE:?});"))),
    ]))
}

/// The signature of a generic function.
struct Generic<'a> {
    visibility: &'a [TokenTree],
    name: &'a TokenTree,
    /// The names of its type and const parameters.
    generics: Vec<String>,
    parameters: Vec<TokenTree>,
}

impl<'a> Generic<'a> {
    fn parse(mut tokens: &'a [TokenTree]) -> Option<Self> {
        while is_punct(tokens.first()?, '#') {
            tokens = tokens.get(2..)?;
        }
        let keyword = tokens.iter().position(|it| it.to_string() == "fn")?;
        let (name, rest) = tokens[keyword + 1..].split_first()?;
        let (generics, [TokenTree::Group(parameters), ..]) = in_angles(rest)? else { return None };
        let name_of =
            |it: &[TokenTree]| it.iter().map(TokenTree::to_string).find(|it| it != "const");
        let generics = split(generics).into_iter().filter_map(name_of).collect();
        let parameters = parameters.stream().into_iter().collect();
        Some(Self { visibility: &tokens[..keyword], name, generics, parameters })
    }

    /// The function for one such as `scale_f32 = <f32, 4>`.
    fn instance(&self, instance: &[TokenTree]) -> Option<TokenStream> {
        let [name, equals, angled @ ..] = instance else { return None };
        let (inside, []) = in_angles(angled)? else { return None };
        let arguments = split(inside);
        if !is_punct(equals, '=') || arguments.len() != self.generics.len() {
            return None;
        }
        let (mut declared, mut passed) = (TokenStream::new(), TokenStream::new());
        for (i, parameter) in split(&self.parameters).into_iter().enumerate() {
            let colon = parameter.iter().position(|it| is_punct(it, ':'))?;
            let kind = self.substitute(stream(&parameter[colon + 1..]), &arguments);
            // Its own name could hide the function's.
            declared.extend([rust(&format!("parameter_{i}:")), kind, rust(",")]);
            passed.extend(rust(&format!("parameter_{i},")));
        }
        let doc = format!("The kernel [`{}()`], for `{}`.", self.name, stream(inside));
        let callee = [self.name.clone().into(), rust("::"), stream(angled)];
        let call = callee.into_iter().chain([group(Delimiter::Parenthesis, passed)]).collect();
        Some(TokenStream::from_iter([
            rust(&format!("#[doc = {doc:?}]")),
            stream(self.visibility),
            rust("fn"),
            name.clone().into(),
            group(Delimiter::Parenthesis, declared),
            group(Delimiter::Brace, call),
        ]))
    }

    /// A type, with each generic parameter replaced by its argument.
    fn substitute(&self, kind: TokenStream, arguments: &[&[TokenTree]]) -> TokenStream {
        let replace = |token: TokenTree| match token {
            TokenTree::Group(it) => group(it.delimiter(), self.substitute(it.stream(), arguments)),
            _ => match self.generics.iter().position(|name| *name == token.to_string()) {
                Some(position) => stream(arguments[position]),
                None => token.into(),
            },
        };
        kind.into_iter().map(replace).collect()
    }
}

/// How many `<`s are open after each token.
fn depths(tokens: &[TokenTree]) -> impl Iterator<Item = i32> {
    let (mut depth, mut is_arrow) = (0, false);
    tokens.iter().map(move |token| {
        depth += i32::from(is_punct(token, '<')) - i32::from(is_punct(token, '>') && !is_arrow);
        is_arrow =
            matches!(token, TokenTree::Punct(it) if *it == '-' && it.spacing() == Spacing::Joint);
        depth
    })
}

/// What is between a first `<` and its `>`, and what follows.
fn in_angles(tokens: &[TokenTree]) -> Option<(&[TokenTree], &[TokenTree])> {
    let end = depths(tokens).position(|depth| depth <= 0).filter(|&end| end > 0)?;
    Some((&tokens[1..end], &tokens[end + 1..]))
}

/// The items of a list, between the commas that are outside all `<>`.
fn split(tokens: &[TokenTree]) -> Vec<&[TokenTree]> {
    let mut depths = depths(tokens);
    let items = tokens.split(|token| depths.next() == Some(0) && is_punct(token, ','));
    items.filter(|item| !item.is_empty()).collect()
}

fn is_punct(token: &TokenTree, symbol: char) -> bool {
    matches!(token, TokenTree::Punct(it) if *it == symbol)
}

fn stream(tokens: &[TokenTree]) -> TokenStream {
    tokens.iter().cloned().collect()
}

fn group(delimiter: Delimiter, tokens: TokenStream) -> TokenStream {
    TokenTree::from(Group::new(delimiter, tokens)).into()
}

fn rust(text: &str) -> TokenStream {
    text.parse().expect("it is valid Rust")
}
