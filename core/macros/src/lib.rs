//! The macros behind `dashr-sdk`, which re-exports them with examples.

mod data;
mod plugin;
mod service;

use proc_macro::TokenStream;
use quote::quote;
use syn::parse_macro_input;

/// Makes a trait a service: `#[service("name")]`.
///
/// Each method is `async fn(&self, ...) -> Result<T>`, and its arguments are owned data or a
/// reference to data that is cheap to clone. A method marked `#[later]` fails with `UNAVAILABLE`
/// unless the provider implements it, which is how a published service grows.
#[proc_macro_attribute]
pub fn service(name: TokenStream, item: TokenStream) -> TokenStream {
    let runtime = quote!(::dashr_sdk::__private);
    finish(service::expand(&runtime, &parse_macro_input!(name), parse_macro_input!(item)))
}

/// [`macro@service`] for the crates beneath the SDK.
#[doc(hidden)]
#[proc_macro_attribute]
pub fn core_service(name: TokenStream, item: TokenStream) -> TokenStream {
    let runtime = quote!(::dashr_wire::__private);
    finish(service::expand(&runtime, &parse_macro_input!(name), parse_macro_input!(item)))
}

/// Makes a struct data that can gain fields without breaking its users.
///
/// It is `non_exhaustive`, and camelCase in JSON. `new` takes the required fields in order. An
/// `Option`, or a field marked `#[optional]`, may be absent from JSON and has a `with_` method.
#[proc_macro_attribute]
pub fn data(_: TokenStream, item: TokenStream) -> TokenStream {
    finish(data::expand(parse_macro_input!(item)))
}

/// Makes `async fn(ctx: Context[, config: Config]) -> Result<()>` a plugin.
///
/// The first paragraph of the function's documentation describes the plugin. The keys are:
///
/// - `name`: what a preset row calls it.
/// - `inject`: the service traits that it needs. It runs only while all have a provider.
/// - `provide`: the service traits that it provides.
/// - `smoke`: the text of the scenario that `dashr plugin check` runs.
#[proc_macro_attribute]
pub fn plugin(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let mut options = plugin::Options::default();
    let parser = syn::meta::parser(|meta| options.parse(&meta));
    parse_macro_input!(arguments with parser);
    finish(plugin::expand(options, &parse_macro_input!(item)))
}

fn finish(expansion: syn::Result<proc_macro2::TokenStream>) -> TokenStream {
    expansion.unwrap_or_else(syn::Error::into_compile_error).into()
}

/// Removes a marker attribute, and says whether it was there.
fn take_marker(attributes: &mut Vec<syn::Attribute>, name: &str) -> bool {
    let before = attributes.len();
    attributes.retain(|attribute| !attribute.path().is_ident(name));
    attributes.len() < before
}
