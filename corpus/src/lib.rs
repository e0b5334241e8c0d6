//! Corpus formats and tool drivers: files in, cases out; tool output in, outcomes out.
//!
//! Nothing here starts a process. Tools are reached through a [`Host`].
