//! What several commands print alike.

use std::io::IsTerminal;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use indicatif::{ProgressBar, ProgressStyle};

/// A flag that takes one of an enum's names, and lists them in `--help`.
pub fn one_of<T>(all: &'static [T]) -> impl TypedValueParser<Value = T>
where
    T: Copy + Into<&'static str> + Send + Sync,
{
    let named = |name: String| all.iter().copied().find(|value| (*value).into() == name).ok_or("no such value");
    PossibleValuesParser::new(all.iter().map(|value| (*value).into())).try_map(named)
}

/// Says what a long command is doing: on one moving line at a terminal, and a line a step in a log.
pub struct Progress {
    bar: ProgressBar,
    last: String,
}

impl Progress {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}")
            .unwrap_or(ProgressStyle::default_spinner());
        let bar = ProgressBar::new_spinner().with_style(style);
        bar.enable_steady_tick(Duration::from_millis(120));
        Self { bar, last: String::new() }
    }

    pub fn step(&mut self, message: String) {
        if message != self.last && !std::io::stderr().is_terminal() {
            eprintln!("{message}");
        }
        self.tick(message.clone());
        self.last = message;
    }

    /// An update too small for a log.
    pub fn tick(&self, message: String) {
        self.bar.set_message(message);
    }

    /// Prints without the moving line getting in the way.
    pub fn aside<T>(&self, print: impl FnOnce() -> T) -> T {
        self.bar.suspend(print)
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
