//! Digests, text, ids and the commit graph.

pub mod digest;
pub mod graph;
pub mod ids;
pub(crate) mod named;
pub mod text;
