//! Every route of the API.

use axum::Router;
use dashr_sdk::prelude::Arc;

use crate::api::{Api, DELETE, GET, POST};
use crate::app::App;
use crate::{branches, changes, context, events, files, messages, notebook, sessions, variables};

#[rustfmt::skip]
pub fn all(app: Arc<App>) -> Router {
    let mut api = Api::new(app);
    api.route(GET, "/server", sessions::server, "Where new sessions work");
    api.route(GET, "/sessions", sessions::list, "The sessions of all projects, the newest first");
    api.route(POST, "/sessions", sessions::start, "Start a session");
    api.route(GET, "/sessions/{id}", sessions::one, "One session");
    api.route(DELETE, "/sessions/{id}", sessions::remove, "Delete an ended session, with its children");
    api.route(POST, "/sessions/{id}/resume", sessions::resume, "Start an ended session again");
    api.route(POST, "/sessions/{id}/stop", sessions::stop, "End a session, and save its variables");
    api.route(POST, "/sessions/{id}/fork", sessions::fork, "Copy an idle or ended session");
    api.route(GET, "/sessions/{id}/export", files::export, "The session and its children as one file");
    api.route(POST, "/sessions/{id}/files", files::upload, "Keep a file where cells can read it");

    api.route(POST, "/sessions/{id}/messages", messages::send, "Send a message or a slash command, as `dashr send` does");
    api.route(POST, "/sessions/{id}/commands", messages::command, "Run a slash command. One that the preset lacks is refused, and not taken for a message");
    api.route(DELETE, "/sessions/{id}/messages/{seq}", messages::withdraw, "Take back a message that the model has not read");
    api.route(POST, "/sessions/{id}/interrupt", messages::interrupt, "Stop the agent's turn, and the commands that were sent to it here");
    api.route(POST, "/sessions/{id}/completions", messages::complete, "How a slash command, such as `/py`, could go on");
    api.route(GET, "/sessions/{id}/models", messages::models, "What `/model` can choose");
    api.route(GET, "/sessions/{id}/questions", messages::questions, "The questions that wait");
    api.route(POST, "/sessions/{id}/questions/{question}", messages::answer, "Answer a question");

    api.route(GET, "/sessions/{id}/events", events::stream, "The agent's log, and then whatever happens");
    api.route(GET, "/sessions/{id}/notebook", notebook::stream, "The end of the conversation as HTML, and then whatever happens");
    api.route(GET, "/sessions/{id}/notebook/earlier", notebook::earlier, "More of the conversation as HTML");

    api.route(GET, "/sessions/{id}/variables", variables::list, "The root agent's variables");
    api.route(GET, "/sessions/{id}/variables/{name}", variables::page, "A page of a variable");
    api.route(GET, "/sessions/{id}/variables/{name}/value", variables::value, "A whole variable as JSON");
    api.route(GET, "/sessions/{id}/changes", changes::since, "How the files have changed");
    api.route(GET, "/sessions/{id}/branches", branches::list, "The children that have their own copy of the files");
    api.route(GET, "/sessions/{id}/context", context::overview, "What fills the model's window");
    api.route(GET, "/sessions/{id}/originals", context::originals, "Search the agent's messages, compacted or not");
    api.finish()
}
