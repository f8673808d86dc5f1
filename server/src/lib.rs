//! The web page and the HTTP API, as a client of the host.
