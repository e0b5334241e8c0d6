//! What a job is for, and what it does.

use crate::base::named::named;

named! {
    /// Why a job exists. They are served in this order.
    pub enum Purpose {
        Head,
        /// A person asked for a new build and run.
        Rerun,
        Gate,
        /// A commit that could not run, or the start of a push that has no tested ancestor.
        Recheck,
        /// A typed instruction, on a build that is cached.
        Inquiry,
        Bisect,
        Release,
        /// A command that lists what exists.
        Inventory,
        Backfill,
        /// An exploration or an audit, and the bisection of what it finds.
        Explore,
        /// A part of a culprit, or a repair.
        Diagnosis,
    }
}

named! {
    /// A [`Task`](super::Task) without its details, under the name that tags it.
    pub enum TaskKind {
        Run,
        CleanRun,
        Repeat,
        Explain,
        Borrow,
        Trial,
        Analysis,
    }
}
