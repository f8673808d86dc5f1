//! Writes the proxy and the dispatcher of a service trait.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Error, FnArg, ItemTrait, LitStr, Pat, Result, Signature, TraitItem, Type, parse_quote};

pub fn expand(runtime: &TokenStream, name: &LitStr, mut item: ItemTrait) -> Result<TokenStream> {
    let (mut forwards, mut arms) = (Vec::new(), Vec::new());
    for member in &mut item.items {
        let TraitItem::Fn(method) = member else {
            return Err(Error::new_spanned(member, "a service has methods only"));
        };
        let signature = &method.sig;
        let (ident, label) = (&signature.ident, signature.ident.to_string());
        let Arguments { names, types, sent, passed } = Arguments::of(signature)?;
        forwards.push(quote! {
            #signature { self.0.call(#label, (#(#sent,)*)).await }
        });
        arms.push(quote! {
            #label => {
                let (#(#names,)*): (#(#types,)*) = __arguments.open()?;
                __this.#ident(#(#passed),*).await.map(#runtime::Parcel::new)
            }
        });
        if crate::take_marker(&mut method.attrs, "later") {
            method.default = Some(parse_quote!({
                let _ = (#(#names,)*);
                Err(#runtime::no_such_method(#name, #label))
            }));
        }
    }
    item.supertraits.extend::<[syn::TypeParamBound; 3]>([
        parse_quote!(Send),
        parse_quote!(Sync),
        parse_quote!('static),
    ]);
    let service = &item.ident;
    Ok(quote! {
        #[#runtime::async_trait]
        #item

        const _: () = {
            use ::std::{boxed::Box, future::Future, pin::Pin, string::String, sync::Arc};

            struct Proxy(#runtime::Dispatcher);

            #[#runtime::async_trait]
            impl #service for Proxy {
                #(#forwards)*
            }

            impl #runtime::Service for dyn #service {
                const NAME: &'static str = #name;

                fn dispatch(
                    __this: Arc<Self>,
                    __method: String,
                    __arguments: #runtime::Parcel,
                ) -> Pin<Box<dyn Future<Output = #runtime::Result<#runtime::Parcel>> + Send>> {
                    Box::pin(async move {
                        match __method.as_str() {
                            #(#arms)*
                            _ => Err(#runtime::no_such_method(#name, &__method)),
                        }
                    })
                }

                fn proxy(dispatcher: #runtime::Dispatcher) -> Arc<Self> {
                    Arc::new(Proxy(dispatcher))
                }
            }
        };
    })
}

/// A method's arguments, which cross as a tuple of owned values.
#[derive(Default)]
struct Arguments {
    names: Vec<TokenStream>,
    types: Vec<TokenStream>,
    /// How the proxy makes each owned value.
    sent: Vec<TokenStream>,
    /// How the dispatcher hands it to the method.
    passed: Vec<TokenStream>,
}

impl Arguments {
    fn of(signature: &Signature) -> Result<Self> {
        if signature.asyncness.is_none() || !signature.generics.params.is_empty() {
            return Err(Error::new_spanned(signature, "a service method is async, not generic"));
        }
        let mut arguments = Self::default();
        for input in &signature.inputs {
            let FnArg::Typed(input) = input else { continue };
            let Pat::Ident(syn::PatIdent { ident, .. }) = &*input.pat else {
                return Err(Error::new_spanned(input, "give this argument a plain name"));
            };
            let (owned, sent, passed) = match &*input.ty {
                Type::Reference(syn::TypeReference { elem, .. }) => (
                    quote!(<#elem as ::std::borrow::ToOwned>::Owned),
                    quote!(::std::borrow::ToOwned::to_owned(#ident)),
                    quote!(&#ident),
                ),
                owned => (quote!(#owned), quote!(#ident), quote!(#ident)),
            };
            arguments.names.push(quote!(#ident));
            arguments.types.push(owned);
            arguments.sent.push(sent);
            arguments.passed.push(passed);
        }
        Ok(arguments)
    }
}
