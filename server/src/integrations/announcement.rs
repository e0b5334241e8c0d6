//! What chat and mail are told of a culprit.

pub struct Announcement {
    pub project: String,
    /// The culprit's short id.
    pub commit: String,
    pub subject: String,
    pub author: String,
    /// The regression's number, and the address of its page.
    pub number: String,
    pub url: Option<String>,
    /// The opcodes that broke.
    pub title: String,
    /// Such as `14 cases: bit 52 wrong`.
    pub damage: String,
    /// The whole bug report, in Markdown.
    pub report: String,
    pub diagnosis: opwatch_model::findings::diagnosis::Diagnosis,
}

impl Announcement {
    pub fn headline(&self) -> String {
        format!("{} broke {}", self.commit, self.title)
    }

    pub fn markdown(&self) -> String {
        self.url.iter().fold(self.report.clone(), |text, url| format!("{text}\n{url}\n"))
    }
}
