//! Empty. Cargo needs a library here for the Python extension's `beside-command` feature.
