//! Showing a form again when it is refused, with what was typed and with the field at fault marked.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{ConnectInfo, FromRequest, Request, State};
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tower::ServiceExt;

use super::error::Error;
use super::links::Links;
use crate::context::app::App;

#[derive(Clone)]
pub struct Refusal {
    /// The path that the form was posted to, without the prefix. `None` for a form of filters.
    action: Option<String>,
    typed: Vec<(String, String)>,
    pub error: Error,
}

impl Refusal {
    pub fn is_of_filters(&self) -> bool {
        self.action.is_none()
    }

    /// Whether it is of the form with this action, which is empty for a form of filters.
    pub fn is_of(&self, action: &str) -> bool {
        self.action.as_ref().map_or(action.is_empty(), |own| action.ends_with(own))
    }

    pub fn typed(&self, name: &str) -> Option<&str> {
        self.typed.iter().find(|(key, _)| key == name).map(|(_, value)| value.as_str())
    }
}

/// A posted form names its page in `next`. Filters are refused on their page, which is then shown with none.
pub async fn show_form_again(State((app, pages)): State<(Arc<App>, Router)>, request: Request, next: Next) -> Response {
    let links = Links::new(&app, request.uri());
    let (page, action) = match *request.method() {
        Method::POST => (links.came_from(), Some(links.path.clone())),
        _ => (Some(format!("{}{}", links.base, links.path)).filter(|_| links.get("format").is_none()), None),
    };
    let page = page.filter(|_| links.path.starts_with("/projects/"));
    let Some(Ok(mut again)) = page.map(|page| Request::get(page).body(Body::empty())) else {
        return next.run(request).await;
    };
    again.headers_mut().clone_from(request.headers());
    if let Some(&peer) = request.extensions().get::<ConnectInfo<SocketAddr>>() {
        again.extensions_mut().insert(peer);
    }
    let (parts, body) = request.into_parts();
    let body = match Bytes::from_request(Request::new(body), &()).await {
        Ok(body) => body,
        Err(fault) => return fault.into_response(),
    };
    let response = next.run(Request::from_parts(parts, body.clone().into())).await;
    let is_about_content = |error: &&Error| {
        error.field.is_some() || action.is_some() && matches!(error.status.as_u16(), 404 | 409 | 422 | 429)
    };
    let Some(error) = response.extensions().get::<Error>().filter(is_about_content).cloned() else { return response };
    let sent = if action.is_some() { &body[..] } else { links.query.as_bytes() };
    let refusal = Refusal { action, typed: form_urlencoded::parse(sent).into_owned().collect(), error };
    again.extensions_mut().insert(refusal.clone());
    let Ok(shown) = pages.oneshot(again).await;
    if shown.status() != StatusCode::OK {
        return response;
    }
    (refusal.error.status, axum::Extension(refusal), shown).into_response()
}
