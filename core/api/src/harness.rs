//! Durable additions to an agent.
