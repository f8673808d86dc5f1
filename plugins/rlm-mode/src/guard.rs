//! What a model is told when it calls a kernel's function as if it were a tool.

use dashr_sdk::kernels::{self, function_name};
use dashr_sdk::prelude::*;
use dashr_sdk::text;
use dashr_sdk::tools::{Call, Spec};

/// A longer argument is not worth its tokens: the model has just written it.
const MAX_ARGUMENT: usize = 2_000;

pub fn refusal(call: &Call, on_wire: &[String], functions: &[Arc<Spec>]) -> String {
    let direct: Vec<_> = on_wire.iter().map(|name| format!("`{name}`")).collect();
    let rule = format!("nothing ran: only {} can be called directly.", direct.join(", "));
    let is_meant = |spec: &&Arc<Spec>| spec.name == call.name || function_name(spec) == call.name;
    if let Some(spec) = functions.iter().find(is_meant) {
        let cell = format!("await {}({})", function_name(spec), arguments(spec, &call.arguments));
        return format!("{rule} Call `ipython` with this as its `cell`:\n{cell}");
    }
    let names: Vec<_> = functions.iter().map(|spec| function_name(spec)).collect();
    let nearest = text::nearest(&call.name, names.iter().map(String::as_str));
    let hint = nearest.map(|name| format!(" The nearest is `{name}`.")).unwrap_or_default();
    format!(
        "{rule} Call `ipython` with Python code as its `cell`. There is no function `{}` there \
         either; use those in the catalog.{hint}",
        text::clip(&call.name, 64)
    )
}

fn arguments(spec: &Spec, arguments: &Value) -> String {
    let Value::Object(given) = arguments else { return "...".into() };
    let parameters = kernels::parameters(spec);
    let argument = |(key, value): (&String, &Value)| {
        let parameter = parameters.iter().find(|parameter| parameter.key == *key);
        let name = parameter.map_or_else(|| kernels::identifier(key), |it| it.name.clone());
        match kernels::literal(value) {
            source if source.len() > MAX_ARGUMENT => format!("{name}=<the same value>"),
            source => format!("{name}={source}"),
        }
    };
    given.iter().map(argument).collect::<Vec<_>>().join(", ")
}
