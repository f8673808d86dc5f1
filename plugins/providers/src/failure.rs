//! What a provider's error means: give up, wait, or compact.

use std::time::{Duration, SystemTime};

use dashr_sdk::llm::Setback;
use dashr_sdk::prelude::*;
use regex::Regex;
use reqwest::header::HeaderMap;

use crate::api::text;

pub const MAX_ERROR_BYTES: usize = 64 << 10;

const QUOTA: &[&str] =
    &["insufficient_quota", "credit_balance_exhausted", "_spend_limit_exceeded", "credit balance"];
const RATE_LIMIT: &[&str] = &["rate_limit", "rate limit", "slow_down", "too many requests"];
/// Gemini and xAI say these under the status 400.
const BAD_KEY: &[&str] =
    &["api key not valid", "api key expired", "valid api key", "incorrect api key"];
const OVERFLOW: &[&str] = &[
    "`inputs` tokens + `max_new_tokens`",
    "context_length_exceeded",
    "context size has been exceeded",
    "context window exceeds limit",
    "exceed context limit",
    "exceed_context_size_error",
    "exceeded model token limit",
    "exceeds the available context size",
    "exceeds the context length",
    "exceeds the context window",
    "exceeds the maximum number of tokens",
    "greater than the context length",
    "input is too long",
    "input tokens exceed the configured limit",
    "longer than the context length",
    "longer than the model's context length",
    "maximum context length",
    "maximum prompt length",
    "prompt is too long",
    "prompt token count of",
    "prompt too long",
    "reduce the length",
    "request_too_large",
];
/// These decide only for an error inside a stream, which has no status.
const PASSING: &[&str] = &["overloaded", "server_error", "api_error", "timeout", "unavailable"];

/// An error that came with a status, or as the whole body.
pub fn of_response(status: Option<u16>, headers: &HeaderMap, body: &str) -> Error {
    let body = body.trim_start_matches('\u{feff}');
    let parsed = serde_json::from_str(body).unwrap_or_else(|_| Value::from(body));
    classify(status, headers, &parsed)
}

/// An error that came as an event.
pub fn of_event(event: &Value) -> Error {
    classify(None, &HeaderMap::new(), event)
}

/// The most output that the balance covers, if that is all that OpenRouter's 402 is about.
pub fn affordable_tokens(error: &Error) -> Option<u64> {
    let (_, rest) = error.message.split_once("can only afford ")?;
    rest.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok()
}

fn classify(status: Option<u16>, headers: &HeaderMap, body: &Value) -> Error {
    // Gemini wraps its error in a list.
    let body = body.get(0).unwrap_or(body);
    let fields = body.get("error").filter(|error| !error.is_null()).unwrap_or(body);
    let status = status.or_else(|| status_in(&fields["code"]));
    let said = said(fields);
    let clues = [&said, text(&fields["type"]), text(&fields["code"])].join(" ").to_lowercase();
    let mentions = |fragments: &[&str]| fragments.iter().any(|it| clues.contains(it));
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());

    let is_out_of_credit = status == Some(402) || mentions(QUOTA);
    let is_refused = status.is_some_and(|it| it < 500 && !matches!(it, 408 | 409 | 429));
    let is_rate_limit =
        !is_out_of_credit && !is_refused && (status == Some(429) || mentions(RATE_LIMIT));
    let code = match header("x-should-retry") {
        _ if is_out_of_credit => Code::Failed,
        _ if !is_rate_limit && (status == Some(413) || mentions(OVERFLOW)) => Code::Overflow,
        Some("true") => Code::Transient,
        Some("false") => Code::Failed,
        _ if is_rate_limit || (status.is_some() && !is_refused) => Code::Transient,
        _ if status.is_none() && mentions(PASSING) => Code::Transient,
        _ => Code::Failed,
    };
    let mut setback = Setback::new().with_status(match status {
        _ if is_out_of_credit => Some(402),
        Some(400) if mentions(BAD_KEY) => Some(401),
        status => status,
    });
    if code == Code::Transient {
        let wait = asked_wait(header("retry-after-ms"), header("retry-after"), &clues);
        setback.retry_after_ms = wait.map(|wait| wait.as_millis().try_into().unwrap_or(u64::MAX));
        setback.is_rate_limit = is_rate_limit;
    }
    let message = match (status, said.trim()) {
        (Some(status), "") => format!("HTTP {status}"),
        (Some(status), said) => format!("HTTP {status}: {said}"),
        (None, said) => said.to_owned(),
    };
    setback.attach(code.error(message))
}

fn status_in(code: &Value) -> Option<u16> {
    let number = code.as_u64().or_else(|| text(code).parse().ok())?;
    u16::try_from(number).ok().filter(|status| (400..600).contains(status))
}

/// The provider's own words. OpenRouter keeps the real cause under `metadata`.
fn said(fields: &Value) -> String {
    let places = [fields, &fields["message"], &fields["detail"], &fields["metadata"]["raw"]];
    let found: Vec<_> = places.into_iter().map(text).filter(|it| !it.is_empty()).collect();
    if found.is_empty() && !fields.is_string() { fields.to_string() } else { found.join(": ") }
}

fn asked_wait(millis: Option<&str>, retry_after: Option<&str>, said: &str) -> Option<Duration> {
    let span = |number: &str, unit: f64| {
        Duration::try_from_secs_f64(number.trim().parse::<f64>().ok()? * unit).ok()
    };
    let date = |date: &str| {
        let when = httpdate::parse_http_date(date).ok()?;
        Some(when.duration_since(SystemTime::now()).unwrap_or_default())
    };
    let hint = || {
        let pattern = r"(?:try again|retry) (?:in|after) (?:([0-9]+)m)?([0-9.]+) ?(ms|s)";
        let found = Regex::new(pattern).ok()?.captures(said)?;
        let minutes = found.get(1).and_then(|it| span(it.as_str(), 60.0)).unwrap_or_default();
        minutes.checked_add(span(&found[2], if &found[3] == "ms" { 0.001 } else { 1.0 })?)
    };
    let from_header = || retry_after.and_then(|value| span(value, 1.0).or_else(|| date(value)));
    millis.and_then(|value| span(value, 0.001)).or_else(from_header).or_else(hint)
}
