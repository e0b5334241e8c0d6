//! One inquiry: what each build made of an instruction.

use askama::Template;
use axum::Form;
use axum::response::{Redirect, Response};

use super::show;
use crate::commands::inquiries;
use crate::commands::inquiries::InquiryRange;
use crate::queries;
use crate::queries::inquiry::{InquiryState, InquiryView};
use crate::web::error::Result;
use crate::web::links::Links;
use crate::web::request::InProject;

#[derive(Template)]
#[template(path = "inquiry.html")]
struct InquiryPage<'a> {
    links: &'a Links,
    view: &'a InquiryView,
}

pub async fn page(at: InProject) -> Result<Response> {
    show(InquiryPage {
        links: &at.links,
        view: &queries::inquiry::view(&mut at.reader().await?, at.number("inquiry")?).await?,
    })
}

pub async fn bisect(at: InProject, Form(request): Form<InquiryRange>) -> Result<Redirect> {
    let id = inquiries::bisect(&at.app, &at.project, at.actor()?, at.number("inquiry")?, &request).await?;
    Ok(Redirect::to(&at.links.inquiry(id)))
}

pub async fn close(at: InProject) -> Result<Redirect> {
    let id = at.number("inquiry")?;
    inquiries::close(&at.app, &at.project, at.actor()?, id).await?;
    Ok(Redirect::to(&at.links.inquiry(id)))
}
