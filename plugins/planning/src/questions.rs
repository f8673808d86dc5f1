//! `ask_user_question`.

use std::collections::HashSet;

use dashr_sdk::prelude::*;
use dashr_sdk::tools::{Call, SideEffect, Tool, Tools};
use dashr_sdk::user::{self, Question};

const DESCRIPTION: &str = "Asks the user, and waits.

Ask only what you cannot find out or fairly decide. The user may choose one of `options` or type \
something else. `answers` is [{id, answer}], in order. With no person there it is UNAVAILABLE.";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Args {
    #[schemars(length(min = 1, max = 10))]
    questions: Vec<Asked>,
}

#[derive(Deserialize, JsonSchema)]
struct Asked {
    id: String,
    question: String,
    #[schemars(length(max = 20))]
    options: Option<Vec<String>>,
}

#[derive(Serialize, JsonSchema)]
struct Answers {
    answers: Vec<Answer>,
}

#[derive(Serialize, JsonSchema)]
struct Answer {
    id: String,
    answer: String,
}

pub async fn register(ctx: &Context) -> Result<()> {
    let tool = Tool::typed("ask_user_question", DESCRIPTION, ctx.clone(), ask);
    ctx.service::<dyn Tools>().await?.register(ctx, tool.doing(&[SideEffect::Loop])).await.map(drop)
}

async fn ask(ctx: Context, args: Args, call: Call) -> Result<Answers> {
    let person = crate::person(&ctx, "decide for yourself, and say what you assumed").await?;
    let mut ids = HashSet::new();
    for asked in &args.questions {
        crate::require_text("question", &asked.question)?;
        if !ids.insert(&asked.id) {
            return Err(Code::InvalidArgs.error("two questions have one id; give each its own"));
        }
    }
    let _waiting = user::waiting(&ctx, &call.agent).await;
    let mut answers = Vec::new();
    for Asked { id, question, options } in args.questions {
        let question = Question::new(&call.agent.id, question)
            .with_options(options.unwrap_or_default())
            .with_open_ended(true);
        answers.push(Answer { id, answer: person.ask(question, call.cancel.clone()).await? });
    }
    Ok(Answers { answers })
}
