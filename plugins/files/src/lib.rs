//! Reading, writing, editing and searching files.
