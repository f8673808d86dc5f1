//! The page's own files, which are part of the binary.

use axum::Router;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use dashr_transcript::html::{STYLE, escape};

macro_rules! embedded {
    ($($name:literal),* $(,)?) => {
        [$(($name, include_str!(concat!("../page/", $name)))),*]
    };
}

const INDEX: &str = include_str!("../page/index.html");

pub fn routes() -> Router {
    let files = embedded![
        "agents.js",
        "api.js",
        "changes.js",
        "composer.js",
        "context.js",
        "controls.css",
        "dock.css",
        "dom.js",
        "frame.css",
        "format.js",
        "home.js",
        "icon.svg",
        "icons.js",
        "main.js",
        "menu.js",
        "narrow.css",
        "notebook.js",
        "overlays.js",
        "questions.js",
        "session.js",
        "settings.js",
        "sidebar.js",
        "stream.js",
        "toolbar.js",
        "variables.js",
        "views.css",
    ];
    let mut router = Router::new().route("/", get(async || Html(INDEX)));
    for (name, text) in files.into_iter().chain([("notebook.css", STYLE)]) {
        let kind = match name.rsplit('.').next() {
            Some("js") => "text/javascript; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            _ => "image/svg+xml",
        };
        let serve = move || std::future::ready(([(CONTENT_TYPE, kind)], text));
        router = router.route(&format!("/page/{name}"), get(serve));
    }
    router
}

/// What a browser that may not see the page is shown. It can load nothing.
pub fn refusal(status: StatusCode, cause: &str) -> Response {
    let page = format!(
        "<!doctype html><html lang=\"en\"><meta charset=\"utf-8\"><title>DASHR</title>\
         <meta name=\"viewport\" content=\"width=device-width\"><style>{STYLE}</style>\
         <body class=\"export\"><h1>This page is locked</h1><p>{}</p>",
        escape(cause)
    );
    (status, Html(page)).into_response()
}
