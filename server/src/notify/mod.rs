//! What is to be shown on forges, in chat and by mail, and the outbox that holds it.

pub mod culprits;
pub mod outbox;
pub mod statuses;
