//! Files, under the sandbox's policy.
