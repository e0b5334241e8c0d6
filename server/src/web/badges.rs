//! A branch's badge, drawn here or described for shields.io.

use std::sync::Arc;

use askama::Template;
use axum::http::header;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json, Router};

use super::error::Result;
use super::request::InProject;
use crate::App;
use crate::views::Missing;
use crate::views::standing::{self, Head};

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
        let (mut reader, name) = (at.reader().await?, at.filter.at.as_str());
        let branch = reader.refs.iter().find(|watched| !watched.is_tag && (name.is_empty() || watched.name == name));
        if branch.is_none() && !name.is_empty() {
            return Err(Missing::new(format!("{} has no watched branch {name:?}.", at.project.name())).into());
        }
        let standing = standing::of(&mut reader.db, at.project.id, branch.as_slice()).await?.pop();
        let color = match standing.as_ref().map(|standing| (standing.regressions, standing.head)) {
            Some((1.., _)) => "c62828",
            Some((_, Head::Tested)) => "2e7d32",
            Some((_, Head::NotRun)) => "9a6700",
            Some((_, Head::Untested)) | None => "6e7781",
        };
        let message = standing.map_or("no results".into(), |standing| standing.words());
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
