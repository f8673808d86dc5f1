//! Todos, goals and plan mode.
