//! Inputs that the model works on without reading them: `--context`, and long piped input.

use std::str::FromStr;

use dashr_sdk::agents::{Agent, Agents, Delivery};
use dashr_sdk::kernels::{Kernels, identifier};
use dashr_sdk::message::Message;
use dashr_sdk::prelude::*;

/// A file, and the variable that its text goes in.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Binding {
    pub name: String,
    pub path: Utf8PathBuf,
}

impl FromStr for Binding {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, path) =
            text.split_once('=').ok_or("write it as NAME=PATH, such as log=server.log")?;
        if name.is_empty() || identifier(name) != name {
            return Err(format!(
                "`{name}` cannot name a Python variable; try `{}`",
                identifier(name)
            ));
        }
        let readable = std::fs::metadata(path).and_then(|file| match file.is_file() {
            true => std::fs::File::open(path).and_then(|_| Utf8Path::new(path).canonicalize_utf8()),
            false => Err(std::io::Error::other("it is not a plain file")),
        });
        let path = readable.map_err(|error| format!("cannot read {path}: {error}"))?;
        Ok(Self { name: name.to_owned(), path })
    }
}

impl Binding {
    /// Gives the agent the variable, or with no kernel the path, and tells its model.
    pub async fn give(&self, ctx: &Context, agent: &Agent) -> Result<()> {
        let Self { name, path } = self;
        let bytes = path.metadata()?.len();
        let news = match ctx.optional::<dyn Kernels>().await? {
            Some(kernels) => {
                kernels.bind_file(agent, name, path.clone()).await?;
                format!(
                    "The user's input `{name}` is already in the kernel variable `{name}`: a str of \
                     {bytes} bytes. Examine it with code, and print only what you need."
                )
            }
            None => format!(
                "The user's input `{name}` is in the file {path} ({bytes} bytes). Search it, and \
                 read only the parts that you need."
            ),
        };
        let agents = crate::launch::service::<dyn Agents>(ctx).await?;
        agents.send(&agent.id, Message::user("context", news), Delivery::Inject).await.map(drop)
    }
}
