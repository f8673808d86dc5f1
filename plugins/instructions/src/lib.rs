//! AGENTS.md, skills, and the facts of the session.
