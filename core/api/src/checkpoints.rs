//! Records of the workspace.
