//! A branch over time.

use askama::Template;
use axum::response::Response;

use super::charts::{self, Chart};
use super::show_or_export;
use crate::queries::Window;
use crate::queries::trends::{self, Period, Trends};
use crate::web::error::Result;
use crate::web::links::Links;
use crate::web::request::InProject;

#[derive(Template)]
#[template(path = "trends.html")]
struct TrendsPage<'a> {
    links: &'a Links,
    view: &'a Trends,
}

impl TrendsPage<'_> {
    fn charts(&self) -> [Chart; 4] {
        let (periods, number) = (&self.view.periods, |number: i64| opwatch_model::base::text::thousands(number as u64));
        let all = |value: fn(&Period) -> Option<i64>| periods.iter().map(value).collect::<Vec<_>>();
        let median = |seconds: Option<i64>| {
            seconds.map_or("none yet".into(), |seconds| format!("median {}", charts::duration(seconds)))
        };
        [
            Chart::line("Passing cases", &all(|own| Some(own.totals.passing.into())), number),
            Chart::line("Open regressions", &all(|own| Some(own.open as i64)), number),
            Chart::bars("Time to find", median(self.view.seconds_to_find), &all(|own| own.seconds_to_find)),
            Chart::bars("Time to fix", median(self.view.seconds_to_fix), &all(|own| own.seconds_to_fix)),
        ]
    }

    fn when(&self, period: &Period) -> String {
        period.start.format(if self.view.period_seconds < 86_400 { "%Y-%m-%d %H:%M" } else { "%Y-%m-%d" }).to_string()
    }

    fn span(&self, seconds: &Option<i64>) -> String {
        seconds.map(charts::duration).unwrap_or_default()
    }
}

pub async fn page(at: InProject) -> Result<Response> {
    let view = trends::view(&mut at.reader().await?, &at.filter).await?;
    let periods = at.app.pager.cut(Window::ALL, view.periods.clone(), |period| period.start)?;
    show_or_export(&at, &periods, TrendsPage { links: &at.links, view: &view })
}
