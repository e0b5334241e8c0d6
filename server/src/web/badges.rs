//! A branch's badge, drawn here or described for shields.io.

use std::sync::Arc;

use askama::Template;
use axum::http::header;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};

use super::error::Result;
use super::request::InProject;
use crate::context::app::App;
use crate::queries::standing;
use crate::queries::standing::Head;
use crate::store;

pub fn routes() -> Router<Arc<App>> {
    Router::new().route("/projects/{project}/badge.svg", get(svg)).route("/projects/{project}/badge.json", get(json))
}

#[derive(Template)]
#[template(path = "badge.xml")]
struct Badge {
    label: String,
    message: String,
    /// In hex. White text can be read on each.
    color: &'static str,
}

impl Badge {
    async fn of(at: &InProject) -> Result<Self> {
        at.allow_only(&["at"])?;
        let (mut reader, name) = (at.reader().await?, at.filter.at.as_str());
        let branch = reader.refs.iter().find(|watched| !watched.is_tag && (name.is_empty() || watched.name == name));
        if branch.is_none() && !name.is_empty() {
            return Err(crate::error::Error::not_found(format!(
                "{} has no watched branch {name:?}.",
                at.project.name()
            ))
            .into());
        }
        let standing = standing::of(&mut reader.db, at.project.id, branch.as_slice()).await?.pop();
        let stale = store::projects::status(&mut reader.db, at.project.id).await?.error.is_some();
        let (color, message) = match standing.map(|standing| (standing.regressions, standing.head, standing.words())) {
            Some((1.., _, words)) => ("c62828", words),
            // The branch may have moved on since it was last fetched.
            Some((_, Head::Tested, _)) if stale => ("9a6700", "out of date".into()),
            Some((_, Head::Tested, words)) => ("2e7d32", words),
            Some((_, Head::NotRun | Head::Partial | Head::NonePass, words)) => ("9a6700", words),
            Some((_, Head::Untested, words)) => ("6e7781", words),
            None => ("6e7781", "no results".into()),
        };
        Ok(Self { label: at.project.name().to_owned(), message, color })
    }

    /// The widths of the two halves, in pixels. The text is fitted to them, whatever the font.
    fn widths(&self) -> (usize, usize) {
        let width = |text: &str| text.len() * 13 / 2 + 12;
        (width(&self.label), width(&self.message))
    }
}

async fn svg(at: InProject) -> Result<impl IntoResponse> {
    Ok(([(header::CONTENT_TYPE, "image/svg+xml")], Badge::of(&at).await?.render()?))
}

/// shields.io refuses any key that it doesn't know.
async fn json(at: InProject) -> Result<impl IntoResponse> {
    let Badge { label, message, color } = Badge::of(&at).await?;
    Ok(Json(serde_json::json!({ "schemaVersion": 1, "label": label, "message": message, "color": color })))
}
