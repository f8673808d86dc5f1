//! One spelling for the many that gateways and clouds give a model.

/// The name that a model is looked up by. What is sent is always the name as it was given.
pub fn plain_name(model: &str) -> String {
    let lower = model.trim().to_lowercase();
    // `anthropic/NAME`, and Bedrock's ARNs.
    let name = lower.rsplit('/').next().unwrap_or_default();
    // `NAME@20250929`, `NAME:free`, and Bedrock's `NAME-v1:0`.
    let mut name = name.split(['@', ':']).next().unwrap_or_default();
    // `us.anthropic.NAME`
    let is_prefix = |(word, rest): &(&str, &str)| {
        (*word == "us-gov" || word.bytes().all(|it| it.is_ascii_lowercase())) && rest.contains('-')
    };
    let mut is_bedrock = false;
    while let Some((_, rest)) = name.split_once('.').filter(is_prefix) {
        (name, is_bedrock) = (rest, true);
    }
    let mut words: Vec<_> = name.split(['-', '.']).collect();
    let is_number = |word: &str, digits| word.len() == digits && word.parse::<u32>().is_ok();
    loop {
        words = match words[..] {
            ["databricks", ref rest @ ..] => rest,
            [ref rest @ .., "v1" | "v2"] if is_bedrock || rest.first() == Some(&"claude") => rest,
            [ref rest @ .., "0"] if rest.first() == Some(&"claude") => rest,
            [ref rest @ .., date] if is_number(date, 8) => rest,
            [ref rest @ .., year, month, day]
                if is_number(year, 4) && is_number(month, 2) && is_number(day, 2) =>
            {
                rest
            }
            _ => return words.join("-"),
        }
        .to_vec();
    }
}
