//! Children on a copy of the workspace.
