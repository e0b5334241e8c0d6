//! Mail, by SMTP.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use lettre::message::Mailbox;
use lettre::message::header::{ContentType, HeaderName, HeaderValue};
use lettre::transport::smtp::extension::ClientId;
use lettre::{AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use opwatch_model::config::Announce;
use secrecy::ExposeSecret;

use super::access;
use super::announcement::Announcement;
use super::error::{SendError, SendFailure};

const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Mail {
    transport: AsyncSmtpTransport<Tokio1Executor>,
    from: Mailbox,
    to: Vec<Mailbox>,
}

fn mailbox(text: &str) -> Result<Mailbox> {
    text.parse().ok().with_context(|| format!("{text:?} is no mail address"))
}

/// Mail servers distrust a greeting that is no full domain name, and a container's own name is none.
fn greeting(from: &Mailbox) -> ClientId {
    let own = nix::unistd::gethostname().ok().and_then(|name| name.into_string().ok());
    let is_private = |last: &str| ["local", "localdomain", "localhost"].contains(&last);
    let full = own.filter(|name| name.rsplit_once('.').is_some_and(|(_, last)| !is_private(last)));
    ClientId::Domain(full.unwrap_or_else(|| from.email.domain().to_owned()))
}

fn send_error(error: &lettre::transport::smtp::Error) -> SendError {
    let cause = match error.status().map(u16::from) {
        // The server is not there, is closing, or doesn't take our password.
        None | Some(421 | 454 | 530..=538) => SendFailure::Down,
        Some(_) if error.is_permanent() => SendFailure::Refused,
        Some(_) => SendFailure::Unclear,
    };
    SendError::new(cause, error.to_string())
}

impl Mail {
    pub fn new(config: &Announce) -> Result<Option<Self>> {
        let Some((variable, from)) = config.smtp_env.as_ref().zip(config.from.as_ref()) else { return Ok(None) };
        let url = access::secret(variable, "a mail server's URL")?;
        let mut server = AsyncSmtpTransport::<Tokio1Executor>::from_url(url.expose_secret())
            .map_err(|_| anyhow!("the environment variable {variable} must hold an smtp:// or smtps:// URL"))?;
        let from = mailbox(from)?;
        // The URL's path, if it has one, is the name to greet with.
        if reqwest::Url::parse(url.expose_secret()).is_ok_and(|url| url.path().len() <= 1) {
            server = server.hello_name(greeting(&from));
        }
        let to = config.to.iter().map(|text| mailbox(text)).collect::<Result<_>>()?;
        Ok(Some(Self { transport: server.build(), from, to }))
    }

    /// Whether the address gets every announcement anyway.
    pub fn is_listed(&self, address: &str) -> bool {
        self.to.iter().any(|listed| listed.email.to_string().eq_ignore_ascii_case(address))
    }

    /// The marker makes the message's id, by which mail programs know one that is sent twice.
    pub async fn announce(&self, announcement: &Announcement, to: &str, marker: &str) -> Result<(), SendError> {
        let refused = |error: anyhow::Error| SendError::new(SendFailure::Refused, error.to_string());
        let message = Message::builder()
            .from(self.from.clone())
            .to(mailbox(to).map_err(refused)?)
            .subject(format!("[{}] {}", announcement.project, announcement.headline().replace(char::is_control, " ")))
            .message_id(Some(format!("<{marker}@{}>", self.from.email.domain())))
            .raw_header(HeaderValue::new(HeaderName::new_from_ascii_str("Auto-Submitted"), "auto-generated".into()))
            .header(ContentType::TEXT_PLAIN)
            .body(announcement.markdown())
            .map_err(|error| refused(error.into()))?;
        let sent = tokio::time::timeout(TIMEOUT, self.transport.send(message)).await;
        sent.map_err(|_| SendError::new(SendFailure::Down, "the mail server did not answer"))?
            .map(drop)
            .map_err(|e| send_error(&e))
    }
}
