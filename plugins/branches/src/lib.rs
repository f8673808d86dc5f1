//! Children that work on a copy of the workspace, and the merge of their changes.
