//! Clients for model APIs, and a scripted model.
