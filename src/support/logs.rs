//! Logs, on standard error.

use std::io::IsTerminal;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// Logs what `OPWATCH_LOG` asks for, or else from `level` up.
pub fn start(format: Format, level: &str) {
    let filter = std::env::var("OPWATCH_LOG").unwrap_or(format!("{level},sqlx=error"));
    // A log that can't be written, as on a full disk, must not stop the program.
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).log_internal_errors(false);
    match format {
        Format::Text => log.with_target(false).with_ansi(std::io::stderr().is_terminal()).init(),
        Format::Json => log.json().flatten_event(true).with_span_list(false).init(),
    }
}
