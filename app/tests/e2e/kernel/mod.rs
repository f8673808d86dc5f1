//! Cells, and the kernels that run them.
