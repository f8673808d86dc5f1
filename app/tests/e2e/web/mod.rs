//! The web page, the HTTP API and the Python client.
