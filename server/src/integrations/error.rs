//! Why a delivery did not arrive, and when to try again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use chrono::{DateTime, Utc};
use opwatch_model::base::text::{clip, printable};
use reqwest::header::HeaderMap;
use reqwest::{RequestBuilder, StatusCode};

/// How often a delivery is tried while the fault may be its own. The last try is about a day later.
const ATTEMPTS: u32 = 35;

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);

/// The most that is read of a reply.
const REPLY_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendFailure {
    /// A rate limit, which may say for how long.
    Limited(Option<Duration>),
    /// Nothing would get through: the other end is down, or doesn't know our token.
    Down,
    /// It may pass, or it may be this delivery's own.
    Unclear,
    /// The same message would be refused again.
    Refused,
}

#[derive(Debug)]
pub struct SendError {
    pub cause: SendFailure,
    pub status: Option<StatusCode>,
    pub text: String,
    /// Where a redirect leads.
    pub location: Option<String>,
}

/// What follows a failed attempt.
#[derive(Debug, PartialEq, Eq)]
pub enum Next {
    /// Everything that uses the same account waits.
    Pause(Duration),
    Retry(Duration),
    GiveUp,
}

impl SendFailure {
    /// `attempts` counts the one that has just failed.
    pub fn next(self, attempts: u32) -> Next {
        let doubled = |first, most| {
            let mut waits =
                ExponentialBuilder::new().with_min_delay(first).with_max_delay(most).without_max_times().build();
            waits.nth(attempts.saturating_sub(1).min(16) as usize).unwrap_or(most)
        };
        match self {
            Self::Limited(Some(wait)) => Next::Pause(wait.clamp(Duration::from_secs(1), 24 * HOUR)),
            Self::Limited(None) => Next::Pause(doubled(MINUTE, HOUR)),
            Self::Down => Next::Pause(doubled(Duration::from_secs(1), 5 * MINUTE)),
            Self::Unclear if attempts < ATTEMPTS => Next::Retry(doubled(Duration::from_secs(1), HOUR)),
            Self::Unclear | Self::Refused => Next::GiveUp,
        }
    }

    fn of_reply(status: StatusCode, headers: &HeaderMap, body: &str, now: DateTime<Utc>) -> Self {
        let header = |name: &str| Some(headers.get(name)?.to_str().ok()?.trim());
        let until = |time: i64| Duration::from_secs(time.saturating_sub(now.timestamp()).max(0).cast_unsigned());
        let after = header("retry-after").and_then(|text| match text.parse() {
            Ok(seconds) => Some(Duration::from_secs(seconds)),
            Err(_) => Some(until(DateTime::parse_from_rfc2822(text).ok()?.timestamp())),
        });
        let spent = header("x-ratelimit-remaining") == Some("0");
        let reset = header("x-ratelimit-reset").filter(|_| spent).and_then(|time| time.parse().ok()).map(until);
        match status.as_u16() {
            429 => Self::Limited(after.or(reset)),
            403 if after.is_some() || spent || body.contains("rate limit") => Self::Limited(after.or(reset)),
            403 | 422 if body.contains("submitted too quickly") => Self::Limited(None),
            503 if after.is_some() => Self::Limited(after),
            401 | 502..=504 => Self::Down,
            400 | 410 | 413 | 422 => Self::Refused,
            _ => Self::Unclear,
        }
    }
}

impl SendError {
    pub fn new(cause: SendFailure, text: impl Into<String>) -> Self {
        Self { cause, status: None, text: text.into(), location: None }
    }

    /// Whether the reply had one of these statuses, and was no rate limit.
    pub fn is(&self, statuses: &[StatusCode]) -> bool {
        self.status.is_some_and(|status| statuses.contains(&status)) && !matches!(self.cause, SendFailure::Limited(_))
    }
}

impl From<anyhow::Error> for SendError {
    fn from(error: anyhow::Error) -> Self {
        Self::new(SendFailure::Unclear, format!("{error:#}"))
    }
}

impl From<crate::error::Error> for SendError {
    fn from(error: crate::error::Error) -> Self {
        anyhow::Error::from(error).into()
    }
}

/// It follows no redirect, which could carry a token to another host.
pub fn client(headers: HeaderMap) -> reqwest::Result<reqwest::Client> {
    reqwest::Client::builder()
        .user_agent(concat!("opwatch/", env!("CARGO_PKG_VERSION")))
        .default_headers(headers)
        .redirect(reqwest::redirect::Policy::none())
        .timeout(Duration::from_secs(30))
        .build()
}

/// Sends a request, and returns the body of a 2xx reply. No fault holds the URL or `secret`.
pub async fn exchange(request: RequestBuilder, secret: &str) -> Result<String, SendError> {
    let down = |error: reqwest::Error| {
        SendError::new(SendFailure::Down, format!("{:#}", anyhow::anyhow!(error.without_url())))
    };
    let (mut reply, mut body) = (request.send().await.map_err(down)?, Vec::new());
    while let Some(chunk) = reply.chunk().await.map_err(down)?.filter(|_| body.len() < REPLY_BYTES) {
        body.extend(chunk);
    }
    let (status, body) = (reply.status(), String::from_utf8_lossy(&body));
    if status.is_success() {
        return Ok(body.into_owned());
    }
    let text = format!("{status}: {}", printable(&clip(body.replace(secret, "…").trim(), 300)));
    let location = reply.headers().get("location").filter(|_| status.is_redirection());
    Err(SendError {
        location: location.and_then(|location| Some(location.to_str().ok()?.to_owned())),
        cause: SendFailure::of_reply(status, reply.headers(), &body, Utc::now()),
        status: Some(status),
        text,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_reply_gets_the_wait_that_its_forge_asks_for() {
        let (pause, retry) = (|seconds| Next::Pause(Duration::from_secs(seconds)), Next::Retry(Duration::from_secs(1)));
        let spent = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1090")];
        for (status, headers, body, next) in [
            (403, &[("retry-after", "7"), spent[0], spent[1]][..], "", pause(7)),
            (403, &spent, "", pause(90)),
            (429, &[("x-ratelimit-remaining", "9"), spent[1]], "", pause(60)),
            (403, &[], "You have exceeded a secondary rate limit", pause(60)),
            (429, &[("retry-after", "Thu, 01 Jan 1970 00:17:00 GMT")], "", pause(20)),
            (429, &[("retry-after", "99999999999999")], "", pause(86_400)),
            (401, &[], "", pause(1)),
            (403, &[], "Resource not accessible", retry),
            (422, &[], "was submitted too quickly", pause(60)),
            (422, &[], "", Next::GiveUp),
        ] {
            let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
            let (status, now) = (StatusCode::from_u16(status).unwrap(), DateTime::from_timestamp(1000, 0).unwrap());
            assert_eq!(SendFailure::of_reply(status, &headers, body, now).next(1), next, "{status} {headers:?}");
        }
    }

    #[test]
    fn an_outage_is_waited_out_and_any_other_fault_is_given_up_on() {
        assert_eq!(SendFailure::Down.next(u32::MAX), Next::Pause(5 * MINUTE));
        let waits = (1..).map_while(|attempts| match SendFailure::Unclear.next(attempts) {
            Next::Retry(wait) => Some(wait),
            _ => None,
        });
        assert_eq!(waits.take(1000).sum::<Duration>().as_secs() / 3600, 23);
    }
}
