//! Slack's incoming webhooks, which Mattermost and Discord also take.

use anyhow::{Result, ensure};
use opwatch_model::base::text::clip;
use opwatch_model::config::Announce;
use reqwest::{Client, Url};
use secrecy::{ExposeSecret, SecretString};

use super::announcement::Announcement;
use super::error::SendError;
use super::{access, error};

pub struct Slack {
    client: Client,
    url: SecretString,
    /// The part of the URL that is the credential.
    path: SecretString,
}

/// Text in a code span, which alerts nobody. Some lookalikes alert on a bare `@channel`.
fn quoted(text: &str) -> String {
    let escaped = clip(text, 300).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    format!("`{}`", escaped.replace('`', "'").replace('\n', " ").replace('@', "@\u{200b}"))
}

impl Slack {
    pub fn new(config: &Announce) -> Result<Option<Self>> {
        let Some(variable) = &config.slack_env else { return Ok(None) };
        let url = access::secret(variable, "an incoming webhook's URL")?;
        let parsed = Url::parse(url.expose_secret()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        ensure!(parsed.is_some(), "the environment variable {variable} must hold an http(s) URL");
        let path = parsed.as_ref().map(Url::path).filter(|path| path.len() > 1).unwrap_or(url.expose_secret()).into();
        Ok(Some(Self { client: error::client(Default::default())?, url, path }))
    }

    pub async fn announce(&self, announcement: &Announcement) -> Result<(), SendError> {
        let Announcement { project, commit, damage, number, .. } = announcement;
        let [title, subject, author] =
            [&announcement.title, &announcement.subject, &announcement.author].map(|text| quoted(text));
        let mut text = format!("*{project}*: {commit} broke {title} ({damage})\n{subject} by {author}");
        let diagnosis = &announcement.diagnosis;
        text.extend(
            diagnosis
                .guilty
                .iter()
                .take(5)
                .map(|own| format!("\nGuilty: {}", quoted(&format!("{}:{}", own.path, own.line)))),
        );
        text.extend(diagnosis.repair_headline().map(|own| format!("\n{own}")));
        text.extend(announcement.url.iter().map(|url| format!("\n<{url}|Regression #{number}>")));
        let request = self.client.post(self.url.expose_secret()).json(&serde_json::json!({ "text": text }));
        error::exchange(request, self.path.expose_secret()).await.map(drop)
    }
}
