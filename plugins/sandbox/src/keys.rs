//! The environment variables that no cell or command gets.

/// Each hosted provider, and the variable that holds its key.
pub const PROVIDER_KEYS: [(&str, &str); 6] = [
    ("anthropic", "ANTHROPIC_API_KEY"),
    ("compat", "DASHR_API_KEY"),
    ("deepseek", "DEEPSEEK_API_KEY"),
    ("gemini", "GEMINI_API_KEY"),
    ("openai", "OPENAI_API_KEY"),
    ("openrouter", "OPENROUTER_API_KEY"),
];

/// The same for web search.
pub const SEARCH_KEYS: [(&str, &str); 2] =
    [("brave", "BRAVE_API_KEY"), ("tavily", "TAVILY_API_KEY")];

/// The usual homes of the token for a Jupyter Server.
const JUPYTER_TOKENS: [&str; 2] = ["JUPYTER_TOKEN", "JUPYTERHUB_API_TOKEN"];

/// A shorter value is a placeholder for a local server, and may equal something harmless.
const SHORTEST_KEY: usize = 16;

/// The keys' variables, the configured ones, and any other that holds a copy of their values.
pub fn hidden_variables(mut names: Vec<String>) -> Vec<String> {
    let keys = PROVIDER_KEYS.into_iter().chain(SEARCH_KEYS).map(|(_, variable)| variable);
    names.extend(keys.chain(JUPYTER_TOKENS).map(String::from));
    let values = names.iter().filter_map(|name| std::env::var(name).ok());
    let secrets: Vec<_> = values.filter(|value| value.trim().len() >= SHORTEST_KEY).collect();
    for (name, value) in std::env::vars_os() {
        let value = value.to_string_lossy();
        if secrets.iter().any(|secret| value.contains(secret.trim())) {
            names.push(name.to_string_lossy().into_owned());
        }
    }
    names
}
