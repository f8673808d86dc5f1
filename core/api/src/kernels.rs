//! Python processes that run cells.
