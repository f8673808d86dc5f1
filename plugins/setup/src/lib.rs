//! What a person or a repository has set up for agents: rules, hooks, and the trust they need.
