//! Todos, goals, heartbeats, questions and plan mode.
