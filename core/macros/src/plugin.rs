//! Enters a plugin's function in the inventory of the binary or library that links it.

use proc_macro2::TokenStream;
use quote::quote;
use syn::meta::ParseNestedMeta;
use syn::{Error, Expr, ExprArray, FnArg, ItemFn, Lit, LitStr, Meta, Result};

#[derive(Default)]
pub struct Options {
    name: Option<LitStr>,
    inject: Vec<Expr>,
    provide: Vec<Expr>,
    smoke: Option<Expr>,
}

impl Options {
    pub fn parse(&mut self, meta: &ParseNestedMeta) -> Result<()> {
        let list =
            || Ok::<_, Error>(meta.value()?.parse::<ExprArray>()?.elems.into_iter().collect());
        match meta.path.require_ident()?.to_string().as_str() {
            "name" => self.name = Some(meta.value()?.parse()?),
            "inject" => self.inject = list()?,
            "provide" => self.provide = list()?,
            "smoke" => self.smoke = Some(meta.value()?.parse()?),
            _ => return Err(meta.error("expected `name`, `inject`, `provide` or `smoke`")),
        }
        Ok(())
    }
}

pub fn expand(options: Options, item: &ItemFn) -> Result<TokenStream> {
    let Options { name, inject, provide, smoke } = options;
    let name = name.ok_or_else(|| Error::new_spanned(&item.sig, "add `name = \"...\"`"))?;
    let function = &item.sig.ident;
    let apply = match item.sig.inputs.iter().collect::<Vec<&FnArg>>()[..] {
        [_] => quote!(|ctx, _: ::dashr_sdk::__private::NoConfig| #function(ctx)),
        [_, _] => quote!(#function),
        _ => return Err(Error::new_spanned(&item.sig, "take a `Context`, and perhaps a config")),
    };
    let description = first_paragraph(item);
    let smoke = smoke.map(|text| quote!(.with_smoke(#text)));
    Ok(quote! {
        #item

        const _: () = {
            use ::dashr_sdk::__private::{Entry, Manifest, Service, define, inventory};

            inventory::submit!(Entry(|| {
                let manifest = Manifest::new(#name, env!("CARGO_PKG_VERSION"))
                    .with_description(#description)
                    .with_inject(vec![#(<dyn #inject as Service>::NAME.into()),*])
                    .with_provide(vec![#(<dyn #provide as Service>::NAME.into()),*])
                    #smoke;
                define(manifest, #apply)
            }));
        };
    })
}

fn first_paragraph(item: &ItemFn) -> String {
    let lines = item.attrs.iter().filter_map(|attribute| match &attribute.meta {
        Meta::NameValue(pair) if pair.path.is_ident("doc") => match &pair.value {
            Expr::Lit(syn::ExprLit { lit: Lit::Str(line), .. }) => {
                Some(line.value().trim().to_owned())
            }
            _ => None,
        },
        _ => None,
    });
    lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
}
