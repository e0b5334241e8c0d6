//! Corpus formats and tool drivers: files in, cases out; tool output in, outcomes out.
//!
//! Nothing here starts a process. Tools are reached through a [`Host`].

pub mod analysis;
mod base;
pub mod drivers;
mod evaluate;
pub mod formats;
mod run;
mod tool;

pub use self::analysis::record::record;
pub use self::base::adapters::INSTALL_OFFLOAD;
pub use self::base::files::{FILE_BYTES, File};
pub use self::base::host::{Call, Elsewhere, Exit, Finished, Host};
pub use self::base::parallel::{parallel, until_error};
pub use self::base::pattern::regex;
pub use self::base::request::{Request, Sink, Summary};
pub use self::base::statements::Statements;
pub use self::evaluate::selection::fold;
pub use self::evaluate::spool::Spool;
pub use self::formats::explain_again::explain_again;
pub use self::formats::generate::generate;
pub use self::formats::suite::{SuiteExt, check_suite};
pub use self::run::{RunError, read_chosen, run, run_files, validate};
