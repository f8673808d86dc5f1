//! A setup brought from another agent: trust, rules, hooks and agent files.
