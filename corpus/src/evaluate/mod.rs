//! Asking a tool, and explaining how its answer differs from the right one.
