//! The status and the words with which a request is refused.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use opwatch_model::protocol::DATABASE_DOWN;

use crate::error::{Error as Cause, UploadError};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug)]
pub struct Error {
    pub status: StatusCode,
    pub detail: String,
    pub near: Vec<String>,
    pub field: Option<&'static str>,
}

impl Error {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self { status, detail: detail.into(), near: Vec::new(), field: None }
    }
}

/// The database's errors that are no bug of ours. PostgreSQL's manual lists the codes.
fn of_database(error: &sqlx::Error) -> Option<Error> {
    let code = match error {
        sqlx::Error::Database(error) => error.code()?,
        sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut | sqlx::Error::PoolClosed => "08000".into(),
        _ => return None,
    };
    if matches!(&*code, "22021" | "22P05") {
        return Some(Error::new(StatusCode::BAD_REQUEST, "Text can't hold a NUL character."));
    }
    ["08", "40", "53", "57"].iter().any(|class| code.starts_with(class)).then(|| {
        tracing::warn!("the database can't serve a request: {error}");
        Error::new(StatusCode::SERVICE_UNAVAILABLE, DATABASE_DOWN)
    })
}

impl<E: Into<Cause>> From<E> for Error {
    fn from(cause: E) -> Self {
        let cause = cause.into();
        let status = match cause {
            Cause::NotFound { message, near } => return Self { near, ..Self::new(StatusCode::NOT_FOUND, message) },
            Cause::InField(field, cause) => return Self { field: Some(field), ..Self::from(*cause) },
            Cause::Database(ref error) if let Some(known) = of_database(error) => return known,
            Cause::Upload(UploadError::Malformed(..)) => StatusCode::BAD_REQUEST,
            Cause::Upload(UploadError::UnknownBase) | Cause::Conflict(_) => StatusCode::CONFLICT,
            Cause::CursorExpired => StatusCode::GONE,
            Cause::TooMany(_) => StatusCode::TOO_MANY_REQUESTS,
            Cause::Invalid(_) | Cause::Range(_) => StatusCode::UNPROCESSABLE_ENTITY,
            Cause::Config(_) => StatusCode::SERVICE_UNAVAILABLE,
            Cause::Database(_) | Cause::Internal(_) => {
                tracing::error!("a request failed: {cause:#}");
                return Self::new(
                    StatusCode::INTERNAL_SERVER_ERROR,
                    "Something went wrong on the server, and its log says what. Try again in a moment.",
                );
            }
        };
        Self::new(status, cause.to_string())
    }
}

impl IntoResponse for Error {
    /// The body is written by the middleware, which knows who is asking.
    fn into_response(self) -> Response {
        (self.status, axum::Extension(self)).into_response()
    }
}
