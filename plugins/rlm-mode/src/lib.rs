//! The `ipython` tool, in whose cells every other tool is a function.
