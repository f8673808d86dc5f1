//! Confines and supervises the processes that agents start.
