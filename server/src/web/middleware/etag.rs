//! ETags, and 304 for a reply that the caller already has.

use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::web::error::Result;

/// Whether `If-None-Match` names the tag. A proxy that compresses may have marked it as weak.
fn names(headers: &HeaderMap, tag: &str) -> bool {
    let lists = headers.get_all(header::IF_NONE_MATCH).iter().filter_map(|list| list.to_str().ok());
    lists
        .flat_map(|list| list.split(','))
        .map(str::trim)
        .any(|known| known == "*" || known.trim_start_matches("W/") == tag)
}

pub async fn tag(request: Request, next: Next) -> Result<Response> {
    let (reads, asked) = (request.method().is_safe(), request.headers().clone());
    let response = next.run(request).await;
    if !reads || response.status() != StatusCode::OK {
        return Ok(response);
    }
    let (mut parts, body) = response.into_parts();
    let bytes = axum::body::to_bytes(body, usize::MAX).await?;
    let tag = format!("\"{}\"", opwatch_model::digest_hex([&bytes]));
    if names(&asked, &tag) {
        return Ok((StatusCode::NOT_MODIFIED, [(header::ETAG, tag)]).into_response());
    }
    parts.headers.insert(header::ETAG, tag.try_into()?);
    Ok(Response::from_parts(parts, Body::from(bytes)))
}
