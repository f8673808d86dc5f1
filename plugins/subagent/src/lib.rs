//! Child agents, their messages, and plain model queries.
