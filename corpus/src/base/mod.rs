//! The host, files and rows.
