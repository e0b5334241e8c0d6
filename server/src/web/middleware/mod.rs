//! What every request passes through.

pub mod errors;
pub mod etag;
pub mod no_store;
pub mod observe;
