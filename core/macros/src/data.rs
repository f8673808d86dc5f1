//! Writes the constructor and the serde attributes of a struct that can grow.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{Error, ItemStruct, Result, Type, parse_quote};

pub fn expand(mut item: ItemStruct) -> Result<TokenStream> {
    let (mut parameters, mut initialisers, mut setters) = (Vec::new(), Vec::new(), Vec::new());
    for field in &mut item.fields {
        let Some(name) = &field.ident else {
            return Err(Error::new_spanned(field, "give this field a name"));
        };
        let (ty, kind) = (&field.ty, outer_name(&field.ty));
        let (accepted, value) = match kind.as_str() {
            "String" | "Utf8PathBuf" | "Option" | "Arc" => {
                (quote!(impl Into<#ty>), quote!(#name.into()))
            }
            _ => (quote!(#ty), quote!(#name)),
        };
        if !crate::take_marker(&mut field.attrs, "optional") && kind != "Option" {
            parameters.push(quote!(#name: #accepted));
            initialisers.push(quote!(#name: #value));
            continue;
        }
        field.attrs.push(parse_quote!(#[serde(default)]));
        if let Some(is_absent) = absence_test(&kind) {
            field.attrs.push(parse_quote!(#[serde(skip_serializing_if = #is_absent)]));
        }
        let (setter, doc) = (format_ident!("with_{name}"), format!("Sets `{name}`."));
        initialisers.push(quote!(#name: Default::default()));
        setters.push(quote! {
            #[doc = #doc]
            #[must_use]
            pub fn #setter(mut self, #name: #accepted) -> Self {
                self.#name = #value;
                self
            }
        });
    }
    let name = &item.ident;
    Ok(quote! {
        #[derive(Clone, Debug, ::serde::Serialize, ::serde::Deserialize)]
        #[serde(rename_all = "camelCase")]
        #[non_exhaustive]
        #item

        impl #name {
            /// Takes the required fields, in order, and leaves the others empty.
            #[allow(clippy::new_without_default)]
            pub fn new(#(#parameters),*) -> Self {
                Self { #(#initialisers),* }
            }

            #(#setters)*
        }
    })
}

fn outer_name(ty: &Type) -> String {
    let Type::Path(ty) = ty else { return String::new() };
    ty.path.segments.last().map(|segment| segment.ident.to_string()).unwrap_or_default()
}

fn absence_test(kind: &str) -> Option<&'static str> {
    match kind {
        "Option" => Some("Option::is_none"),
        "Vec" => Some("Vec::is_empty"),
        "String" => Some("String::is_empty"),
        "bool" => Some("std::ops::Not::not"),
        _ => None,
    }
}
