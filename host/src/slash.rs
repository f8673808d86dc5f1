//! What a slash command looks like.

/// The name and arguments of a text that looks like a slash command. A path such as `/etc/hosts`
/// does not.
pub fn command_in(text: &str) -> Option<(&str, &str)> {
    let text = text.strip_prefix('/')?;
    let (name, arguments) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let is_name =
        !name.is_empty() && name.chars().all(|it| it.is_alphanumeric() || "-_:".contains(it));
    is_name.then(|| (name, arguments.trim()))
}
