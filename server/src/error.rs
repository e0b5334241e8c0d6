//! Why the server could not do what was asked.

use opwatch_model::config::ConfigError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Something that was asked for by name is not there. `near` holds opcodes that may have been meant.
    #[error("{message}")]
    NotFound { message: String, near: Vec<String> },
    /// The request makes no sense as it stands.
    #[error("{0}")]
    Invalid(String),
    /// The fault lies in the field of a form, a body or a query that has this name.
    #[error("{1}")]
    InField(&'static str, Box<Error>),
    /// Somebody else has changed what a form was about to.
    #[error("{0}")]
    Conflict(String),
    #[error("The list has changed since its first page, which is no longer remembered. Start again with no cursor.")]
    CursorExpired,
    /// A limit that time, or closing something, will lift.
    #[error("{0}")]
    TooMany(String),
    #[error(transparent)]
    Range(#[from] RangeError),
    #[error(transparent)]
    Upload(#[from] UploadError),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Database(#[from] sqlx::Error),
    /// Nothing that a caller could act on.
    #[error(transparent)]
    Internal(#[from] anyhow::Error),
}

impl Error {
    pub fn not_found(message: impl Into<String>) -> Self {
        Self::NotFound { message: message.into(), near: Vec::new() }
    }

    pub fn invalid(field: &'static str, message: impl Into<String>) -> Self {
        Self::Invalid(message.into()).in_field(field)
    }

    /// Lays a refusal on a field. A fault of the server's own stays as it is.
    pub fn in_field(self, field: &'static str) -> Self {
        match self {
            Self::NotFound { .. } | Self::Invalid(_) => Self::InField(field, Box::new(self)),
            other => other,
        }
    }
}

macro_rules! internal {
    ($($error:ty),* $(,)?) => {$(
        impl From<$error> for Error {
            fn from(error: $error) -> Self {
                Self::Internal(error.into())
            }
        }
    )*};
}

internal!(
    askama::Error,
    axum::Error,
    axum::http::header::InvalidHeaderValue,
    csv::Error,
    csv::IntoInnerError<csv::Writer<Vec<u8>>>,
    opwatch_model::config::GlobError,
    serde_json::Error,
    sqlx::migrate::MigrateError,
    std::array::TryFromSliceError,
    std::fmt::Error,
    std::io::Error,
    strum::ParseError,
    tokio::sync::AcquireError,
    tokio::task::JoinError,
);

/// Returns an error. A format string makes an internal one.
macro_rules! bail {
    ($text:literal $($rest:tt)*) => { return Err(anyhow::anyhow!($text $($rest)*).into()) };
    ($error:expr $(,)?) => { return Err($error.into()) };
}

/// Returns an error as [`bail`] does, unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)*) => { if !$condition { $crate::error::bail!($($error)*) } };
}

pub(crate) use bail;
pub(crate) use ensure;

/// Why two revisions make no range.
#[derive(Debug, thiserror::Error)]
pub enum RangeError {
    #[error("unknown revision {0:?}: the repository has no such commit, branch or tag")]
    Unknown(String),
    #[error("the ends are swapped: the bad revision {bad} is an ancestor of the good one, {good}")]
    Swapped { good: String, bad: String },
    #[error("{0} and {1} have unrelated histories: they share no ancestor")]
    Unrelated(String, String),
}

#[derive(Debug, thiserror::Error)]
pub enum UploadError {
    #[error("line {0} of the upload: {1}")]
    Malformed(usize, String),
    #[error("the run that the upload differs from is unknown; send it whole")]
    UnknownBase,
}
