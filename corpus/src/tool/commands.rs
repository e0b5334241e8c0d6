//! The commands of a suite, by the direction in which they work.

use opwatch_model::Kind;
use opwatch_model::config::Suite;

use super::driver::Direction;

/// A suite's `command` and `inverse`, by direction.
pub struct Commands {
    pub encode: Option<String>,
    pub decode: Option<String>,
}

impl Commands {
    /// The direction of `command`, in a suite of this kind.
    pub fn own_direction(kind: Kind) -> Direction {
        if matches!(kind, Kind::Decode | Kind::Roundtrip) { Direction::Decode } else { Direction::Encode }
    }

    pub fn new(suite: &Suite, kind: Kind) -> Self {
        let (command, inverse) = (suite.command.clone(), suite.inverse.clone());
        match Self::own_direction(kind) {
            Direction::Decode => Self { encode: inverse, decode: command },
            _ => Self { encode: command, decode: inverse },
        }
    }

    /// For a tool with no programs of its own. In a suite of rejections its one command takes bytes too.
    pub fn of_any_tool(suite: &Suite, kind: Kind) -> Self {
        let Self { encode, decode } = Self::new(suite, kind);
        Self { decode: decode.or(encode.clone().filter(|_| kind == Kind::Reject)), encode }
    }

    pub fn get(&self, direction: Direction) -> Option<&str> {
        match direction {
            Direction::Encode => self.encode.as_deref(),
            Direction::Decode => self.decode.as_deref(),
            Direction::Execute => None,
        }
    }
}
