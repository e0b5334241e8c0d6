//! Addresses, ours and the forge's, and what every page's frame needs.

use axum::http::Uri;
use opwatch_model::config::{self, Config};
use opwatch_model::protocol::Scope;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::auth::Caller;
use super::refusal::Refusal;
use crate::context::app::App;
use crate::context::project::Project;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

pub fn escape(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// The path of `public_url`, with no slash at its end.
pub fn prefix(config: &Config) -> String {
    let url = config.public_url.as_deref().and_then(|url| url.parse::<Uri>().ok());
    url.map(|url| url.path().trim_end_matches('/').to_owned()).unwrap_or_default()
}

/// The repository's web page: `web_url`, or what its HTTPS or SSH address suggests.
fn forge(project: &config::Project) -> Option<String> {
    if let Some(url) = &project.web_url {
        return Some(url.trim_end_matches('/').to_owned()).filter(|url| url.starts_with("http"));
    }
    let repo = opwatch_git::without_credentials(&project.repo);
    let web = match repo.split_once("://") {
        Some(("http" | "https", _)) => repo.clone(),
        Some(("ssh", rest)) => format!("https://{rest}"),
        Some(_) => return None,
        None => format!("https://{}", repo.strip_prefix("git@")?.replacen(':', "/", 1)),
    };
    Some(web.trim_end_matches('/').trim_end_matches(".git").to_owned())
}

#[derive(Clone, Default)]
pub struct Links {
    pub base: String,
    /// This page's path, without the prefix.
    pub path: String,
    pub query: String,
    pub host: String,
    public_url: Option<String>,
    pub user: Option<String>,
    pub project: Option<String>,
    /// The branch that the reader has chosen, which every link within the project keeps. Empty if none.
    pub branch: String,
    /// The project's watched branches.
    pub branches: Vec<String>,
    /// The project has work to do, so what this page shows may be about to change.
    pub busy: bool,
    /// The page is shown again, after one of its forms was refused.
    pub refusal: Option<Refusal>,
    pub may_triage: bool,
    forge: Option<String>,
}

impl Links {
    pub fn new(app: &App, uri: &Uri) -> Self {
        let base = prefix(&app.config);
        let path = uri
            .path()
            .strip_prefix(&base)
            .filter(|rest| rest.is_empty() || rest.starts_with('/'))
            .unwrap_or(uri.path())
            .to_owned();
        Self {
            base,
            path,
            query: uri.query().unwrap_or_default().to_owned(),
            public_url: app.config.public_url.clone(),
            ..Self::default()
        }
    }

    pub fn enter(&mut self, caller: &Caller, project: Option<&Project>) {
        self.user = caller.0.as_ref().map(|grant| grant.name.clone());
        self.project = project.map(|project| project.name().to_owned());
        self.may_triage = project.is_some_and(|project| caller.may(Scope::Triage, project));
        self.forge = project.and_then(|project| forge(&project.config));
    }

    /// A path of ours, with the scheme and host before it.
    pub fn absolute(&self, path: &str) -> String {
        match &self.public_url {
            Some(url) => format!("{}{path}", url.trim_end_matches('/').trim_end_matches(&self.base)),
            None => format!("http://{}{path}", self.host),
        }
    }

    /// A page of the project: `""` for its own, or `"/queue"`.
    pub fn to(&self, rest: &str) -> String {
        self.on(&self.branch, rest)
    }

    /// The same on a branch. No branch has `~` in its name, and proxies leave it alone as they don't `%2F`.
    pub fn on(&self, branch: &str, rest: &str) -> String {
        let branch = if branch.is_empty() { String::new() } else { format!("@{}", escape(&branch.replace('/', "~"))) };
        format!("{}/projects/{}{branch}{rest}", self.base, self.project.as_deref().unwrap_or_default())
    }

    /// This page on another branch.
    pub fn switch_to(&self, branch: &str) -> String {
        let here = self.with("at", "");
        let within = here[self.base.len()..].trim_start_matches("/projects/");
        self.on(branch, &within[within.find(['/', '?']).unwrap_or(within.len())..])
    }

    /// Whether this is the page that is about every branch until one is chosen.
    pub fn spans_branches(&self) -> bool {
        self.path.ends_with("/regressions")
    }

    /// The branch that this page is about, unless it names a commit.
    pub fn shown_branch(&self) -> &str {
        match self.branches.first() {
            _ if !self.branch.is_empty() => &self.branch,
            Some(first) if !self.spans_branches() => first,
            _ => "all branches",
        }
    }

    /// Whether a regression is open on some branches, and this page is about another.
    pub fn is_open_only_elsewhere(&self, open_on: &[String]) -> bool {
        let has_shown = |names: &[String]| names.iter().any(|name| name == self.shown_branch());
        has_shown(&self.branches)
            && !open_on.is_empty()
            && !has_shown(open_on)
            && self.get("at").is_none_or(|at| at.is_empty() || at == self.branch)
    }

    /// A value of this page's query.
    pub fn get(&self, key: &str) -> Option<String> {
        form_urlencoded::parse(self.query.as_bytes()).find(|(own, _)| own == key).map(|(_, value)| value.into_owned())
    }

    /// Where a form on this page is posted.
    pub fn action(&self, path: &str) -> String {
        format!("{path}?next={}", escape(&self.here()))
    }

    /// The page on which a posted form stood.
    pub fn came_from(&self) -> Option<String> {
        let is_ours = |page: &String| page.starts_with(&format!("{}/projects/", self.base));
        self.get("next").filter(is_ours).filter(|page| page.bytes().all(|c| c.is_ascii_graphic()))
    }

    /// The refusal of the form that is posted to `action`, or with an empty one that of this page's filters.
    pub fn refusal_of(&self, action: &str) -> Option<&Refusal> {
        self.refusal.as_ref().filter(|refusal| refusal.is_of(action))
    }

    /// What a field of that form holds.
    pub fn typed(&self, action: &str, name: &str, usual: impl std::fmt::Display) -> String {
        self.refusal_of(action).and_then(|refusal| refusal.typed(name)).map_or_else(|| usual.to_string(), str::to_owned)
    }

    pub fn is_at_fault(&self, action: &str, name: &str) -> bool {
        self.refusal_of(action).is_some_and(|refusal| refusal.error.field == Some(name))
    }

    /// Where the project is in the API.
    pub fn api(&self) -> String {
        format!("{}/api/v1/projects/{}", self.base, self.project.as_deref().unwrap_or_default())
    }

    /// Whether this page is in one of the project's sections.
    pub fn within(&self, section: &str) -> bool {
        let own = self.path.split('/').nth(3).unwrap_or_default();
        let filed = [
            ("variants", "compare"),
            ("suites", "opcodes"),
            ("runs", "queue"),
            ("gates", "requests"),
            ("acceptances", "regressions"),
            ("deliveries", "requests"),
        ]
        .into_iter()
        .find(|(page, _)| *page == own);
        filed.map_or(own, |(_, under)| under) == section
    }

    pub fn opcode(&self, opcode: &str) -> String {
        // Browsers resolve `.` and `..` however they are escaped. The blank is trimmed again.
        self.to(&format!("/opcodes/{}{}", escape(opcode), if matches!(opcode, "." | "..") { "%20" } else { "" }))
    }

    /// An opcode's page, with just the cases that a row of a list counts.
    pub fn listed_opcode(&self, row: &crate::queries::opcodes::OpcodeRow) -> String {
        let kept = ["at", "suite", "variant"].into_iter().filter_map(|key| Some((key, self.get(key)?)));
        let pairs =
            kept.chain(row.has_family.then(|| ("opcode", row.opcode.clone()))).filter(|(_, value)| !value.is_empty());
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        format!("{}{}{query}", self.opcode(&row.opcode), if query.is_empty() { "" } else { "?" })
    }

    pub fn commit(&self, sha: &str) -> String {
        self.to(&format!("/commits/{}", sha.get(..12).unwrap_or(sha)))
    }

    pub fn commit_for(&self, sha: &str, opcode: &str) -> String {
        format!("{}?opcode={}", self.commit(sha), escape(opcode))
    }

    /// A suite's logs at a commit, while it runs and afterwards.
    pub fn logs(&self, sha: &str, suite: &str) -> String {
        format!("{}/logs/{suite}", self.commit(sha))
    }

    pub fn regression(&self, id: impl std::fmt::Display) -> String {
        self.to(&format!("/regressions/{id}"))
    }

    pub fn gate(&self, id: impl std::fmt::Display) -> String {
        self.to(&format!("/gates/{id}"))
    }

    pub fn inquiry(&self, id: impl std::fmt::Display) -> String {
        self.to(&format!("/inquiries/{id}"))
    }

    pub fn acceptance(&self, id: impl std::fmt::Display) -> String {
        self.to(&format!("/acceptances/{id}"))
    }

    pub fn run(&self, id: impl std::fmt::Display) -> String {
        self.to(&format!("/runs/{id}"))
    }

    pub fn job(&self, id: impl std::fmt::Display) -> String {
        self.to(&format!("/jobs/{id}"))
    }

    /// `at` is a commit, or empty for the newest.
    pub fn case(&self, row: &crate::store::cases::CaseRow, at: &str) -> String {
        if let Some(id) = row.inquiry {
            return self.inquiry(id);
        }
        self.case_of(&row.suite, &row.case.id, at)
    }

    pub fn case_of(&self, suite: &str, id: &u32, at: &str) -> String {
        let at = if at.is_empty() || at == self.branch { String::new() } else { format!("?at={}", escape(at)) };
        self.to(&format!("/suites/{suite}/cases/{id}{at}"))
    }

    pub fn compare(&self, from: &str, to: &str) -> String {
        self.to(&format!("/compare?from={}&to={}", escape(from), escape(to)))
    }

    /// This page, as it was asked for.
    pub fn here(&self) -> String {
        format!("{}{}{}{}", self.base, self.path, if self.query.is_empty() { "" } else { "?" }, self.query)
    }

    /// This page from the top of its list, with some parameters set. An empty value removes one.
    pub fn with_all(&self, changes: &[(&str, &str)]) -> String {
        let stays = |pair: &&str| {
            pair.split_once('=').is_some_and(|(key, value)| {
                !value.is_empty() && key != "cursor" && changes.iter().all(|(changed, _)| *changed != key)
            })
        };
        let added = changes
            .iter()
            .filter(|(_, value)| !value.is_empty())
            .map(|(key, value)| format!("{key}={}", escape(value)));
        let query: Vec<String> = self.query.split('&').filter(stays).map(str::to_owned).chain(added).collect();
        Self { query: query.join("&"), ..self.clone() }.here()
    }

    pub fn with(&self, key: &str, value: &str) -> String {
        self.with_all(&[(key, value)])
    }

    pub fn with_shape(&self, flags: &str, form: &str) -> String {
        self.with_all(&[("flags", flags), ("form", form)])
    }

    pub fn sign_in(&self) -> String {
        format!("{}/sign-in?next={}", self.base, escape(&self.here()))
    }

    pub fn forge_commit(&self, sha: &str) -> Option<String> {
        Some(format!("{}/commit/{sha}", self.forge.as_ref()?))
    }

    pub fn forge_file(&self, sha: &str, path: &str) -> Option<String> {
        Some(format!(
            "{}/blob/{sha}/{}",
            self.forge.as_ref()?,
            path.split('/').map(escape).collect::<Vec<_>>().join("/")
        ))
    }

    pub fn bug(&self, bug: &str) -> Option<String> {
        match bug.strip_prefix('#') {
            Some(number) => Some(format!("{}/issues/{number}", self.forge.as_ref()?)),
            None => Some(bug.to_owned()),
        }
    }
}
