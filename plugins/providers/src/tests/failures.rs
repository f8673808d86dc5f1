use std::time::{Duration, SystemTime};

use dashr_sdk::llm::Setback;
use dashr_sdk::prelude::*;
use reqwest::header::HeaderMap;

use crate::failure;

fn error(status: u16, headers: &[(&'static str, &str)], body: &str) -> Error {
    let mut map = HeaderMap::new();
    for (name, value) in headers {
        map.insert(*name, value.parse().unwrap());
    }
    failure::of_response((status != 200).then_some(status), &map, body)
}

#[test]
fn errors_are_final_transient_or_overflow() {
    use Code::{Failed, Overflow, Transient};
    let cases = [
        (400, r#"{"error":{"message":"Unknown field"}}"#, Failed),
        (401, "Unauthorized", Failed),
        (403, r#"{"error":{"message":"Your plan has no rate limit for this model"}}"#, Failed),
        (402, "", Failed),
        (429, r#"{"error":{"message":"No quota","type":"insufficient_quota"}}"#, Failed),
        (429, r#"{"error":{"message":"Too many tokens; reduce the length"}}"#, Transient),
        (408, "", Transient),
        (502, "<html>Bad gateway</html>", Transient),
        (529, r#"{"type":"error","error":{"type":"overloaded_error"}}"#, Transient),
        (400, r#"{"error":{"message":"Prompt is too long: 9 > 8"}}"#, Overflow),
        (400, r#"{"error":{"message":"No.","code":"context_length_exceeded"}}"#, Overflow),
        (500, r#"{"error":{"code":500,"message":"Context size has been exceeded."}}"#, Overflow),
        (413, "<html>Too large</html>", Overflow),
        (400, r#"{"error":"prompt too long; exceeded max context length"}"#, Overflow),
        (400, r#"{"error":{"message":"No.","metadata":{"raw":"input is too long"}}}"#, Overflow),
        (400, r#"[{"error":{"message":"It exceeds the maximum number of tokens"}}]"#, Overflow),
        (200, r#"{"error":{"code":"503","message":"Later"}}"#, Transient),
        (200, r#"{"error":{"code":"server_is_overloaded"}}"#, Transient),
        (200, r#"{"error":{"code":400,"message":"A timeout is no field"}}"#, Failed),
        (200, r#"{"error":{"message":"No such model"}}"#, Failed),
    ];
    for (status, body, code) in cases {
        assert_eq!(error(status, &[], body).code, code, "{status} {body}");
    }
    assert_eq!(error(400, &[("x-should-retry", "true")], "").code, Transient);
    assert_eq!(error(503, &[("x-should-retry", "false")], "").code, Failed);
}

#[test]
fn a_wait_comes_from_the_headers_or_else_the_message() {
    let wait = |headers: &[_], body| Setback::of(&error(429, headers, body)).retry_after_ms;
    let hint = "Please try again in 1m2.5s.";
    assert_eq!(wait(&[("retry-after-ms", "250"), ("retry-after", "9")], hint), Some(250));
    assert_eq!(wait(&[("retry-after", "1.5")], hint), Some(1500));
    assert_eq!(wait(&[("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT")], hint), Some(0));
    assert_eq!(wait(&[("retry-after", "-3")], hint), Some(62_500));
    assert_eq!(wait(&[("retry-after", "NaN")], "Try again in 20ms"), Some(20));
    assert_eq!(wait(&[], "Slow down"), None);
    let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3600));
    assert!((3_000_000..=3_600_000).contains(&wait(&[("retry-after", &date)], "").unwrap()));
}

#[test]
fn each_servers_words_for_an_overflow_are_known() {
    for said in [
        "the input length exceeds the context length",
        "the prompt is longer than the context length",
        "The input (9 tokens) is longer than the model's context length (8 tokens).",
        "invalid params, context window exceeds limit",
        "prompt token count of 9 exceeds the limit of 8",
        "input length and `max_tokens` exceed context limit: 9 + 1 > 8",
        "Input tokens exceed the configured limit of 8 tokens.",
        "`inputs` tokens + `max_new_tokens` must be <= 8",
    ] {
        assert_eq!(error(400, &[], said).code, Code::Overflow, "{said}");
    }
}

#[test]
fn a_bad_key_has_one_status() {
    let gemini =
        r#"[{"error":{"code":400,"message":"API key not valid. Please pass a valid API key."}}]"#;
    assert_eq!(Setback::of(&error(400, &[], gemini)).status, Some(401));
}
