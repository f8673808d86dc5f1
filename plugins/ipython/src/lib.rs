//! Local IPython kernels, forked from a template.
