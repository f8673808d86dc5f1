//! Goes on with another model once a failure has outlasted the retries.

use dashr_sdk::agents::Agents;
use dashr_sdk::llm::{Llm, Purpose, Reply, Request, Setback};
use dashr_sdk::prelude::*;
use dashr_sdk::sessions::Record;
use dashr_sdk::text;
use dashr_sdk::user::Notice;

use crate::router::Router;

/// A model has stayed unavailable, and the request goes to another.
#[derive(Serialize, Deserialize)]
struct FallingBack {
    from: String,
    to: String,
    error: Error,
}

impl Record for FallingBack {
    const TYPE: &'static str = "llm/fallback";
}

impl Router {
    /// The reply of the model that was asked, or else of the first fallback that gives one.
    pub async fn with_fallbacks(&self, mut request: Request) -> Result<Reply> {
        let (asked, ctx) = (request.model.id(), self.ctx.within(&request.agent.scope));
        let mut error = match self.ask(request.clone()).await {
            // With no `retry` row, the first passing failure is also the last.
            Err(error) if error.code == Code::Transient || Setback::of(&error).is_exhausted => {
                error
            }
            outcome => return outcome,
        };
        // An agent that has fallen back already goes on down the list.
        let is_asked = |name: &String| name.trim().eq_ignore_ascii_case(&asked);
        let first = self.config.fallback.iter().position(is_asked).map_or(0, |place| place + 1);
        for name in &self.config.fallback[first..] {
            let model = match self.model(Some(name.clone())).await {
                Ok(model) => model,
                Err(why) => {
                    let text = format!("The fallback {name} is passed over: {why}");
                    ctx.emit(Notice::warning(text)).await;
                    continue;
                }
            };
            let (from, to) = (request.model.id(), model.id());
            let cause = text::clip(&error.message, 200);
            ctx.emit(Notice::warning(format!("Going on with {to}, after: {cause}"))).await;
            request.agent.session.log(&FallingBack { from, to: to.clone(), error }).await?;
            request.model = model;
            error = match self.ask(request.clone()).await {
                Ok(reply) => return self.move_agent(request).await.map(|()| reply.with_model(to)),
                Err(error) if matches!(error.code, Code::Limit | Code::Overflow) => {
                    return Err(error);
                }
                Err(error) => error,
            };
        }
        Err(error)
    }

    /// Its later steps then neither wait out the retries again, nor count on the wrong window.
    async fn move_agent(&self, request: Request) -> Result<()> {
        match self.ctx.optional::<dyn Agents>().await? {
            Some(agents) if request.purpose == Purpose::Agent => {
                agents.set_model(&request.agent.id, request.model).await
            }
            _ => Ok(()),
        }
    }
}
