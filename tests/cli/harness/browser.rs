//! A browser without scripts: it keeps cookies, follows redirects and sends forms.

use std::cell::RefCell;
use std::collections::BTreeMap;

use reqwest::Url;
use reqwest::blocking::{Client, RequestBuilder};

use super::Service;

/// The `public_url` under which a browser reaches its server.
pub const PUBLIC_URL: &str = "http://opwatch.invalid";

#[derive(Debug)]
pub struct Page {
    pub status: u16,
    pub url: Url,
    pub text: String,
}

impl Page {
    #[track_caller]
    pub fn says(&self, status: u16, words: &str) {
        assert!(self.status == status && self.text.contains(words), "{self:?}");
    }

    /// The named fields of its forms that have values.
    pub fn fields(&self) -> BTreeMap<String, String> {
        let field = regex::Regex::new(r#"<input[^>]* name="([^"]+)" value="([^"]*)""#).unwrap();
        field.captures_iter(&self.text).map(|found| (found[1].to_owned(), found[2].to_owned())).collect()
    }
}

#[derive(Clone)]
pub struct Browser {
    /// Where [`PUBLIC_URL`] leads.
    pub server: String,
    /// By host and name.
    cookies: RefCell<BTreeMap<(String, String), String>>,
    client: Client,
}

impl Browser {
    pub fn new(server: &Service) -> Self {
        let client = Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).timeout(None);
        Self { server: server.url.clone(), cookies: RefCell::default(), client: client.build().unwrap() }
    }

    fn address(address: &str) -> Url {
        Url::parse(PUBLIC_URL).unwrap().join(address).unwrap()
    }

    /// Makes one request. If it is redirected, the page's `url` is where to.
    fn send(&self, url: &Url, request: impl FnOnce(&Client, String) -> RequestBuilder) -> Page {
        let (host, mut cookies) = (url.host_str().unwrap().to_owned(), self.cookies.borrow_mut());
        let own = cookies.iter().filter(|((own, _), _)| *own == host);
        let line = own.map(|((_, name), value)| format!("{name}={value}")).collect::<Vec<_>>().join("; ");
        let real = url.as_str().strip_prefix(PUBLIC_URL).map_or(url.to_string(), |rest| self.server.clone() + rest);
        let reply = request(&self.client, real).header("cookie", line).send().unwrap();
        for line in reply.headers().get_all("set-cookie").iter().map(|line| line.to_str().unwrap()) {
            let (name, value) = line.split(';').next().unwrap().split_once('=').unwrap();
            cookies.insert((host.clone(), name.to_owned()), value.to_owned());
        }
        cookies.retain(|_, value| !value.is_empty());
        let onward = reply.headers().get("location").map(|to| url.join(to.to_str().unwrap()).unwrap());
        Page { status: reply.status().as_u16(), url: onward.unwrap_or(url.clone()), text: reply.text().unwrap() }
    }

    fn follow(&self, page: Page) -> Page {
        if (300..400).contains(&page.status) { self.get(page.url.as_str()) } else { page }
    }

    /// Follows no redirect.
    pub fn step(&self, address: &str) -> Page {
        self.send(&Self::address(address), |client, url| client.get(url))
    }

    pub fn get(&self, address: &str) -> Page {
        self.follow(self.step(address))
    }

    pub fn post(&self, address: &str, form: &impl serde::Serialize) -> Page {
        self.follow(self.send(&Self::address(address), |client, url| client.post(url).form(form)))
    }

    /// The value of the cookie that signs it in to opwatch.
    pub fn session(&self) -> String {
        self.cookies.borrow()[&("opwatch.invalid".into(), "opwatch_token".into())].clone()
    }

    /// What it may do to a project whose first commit is known: `triage`, `read` or `nothing`.
    pub fn may(&self, project: &str) -> &'static str {
        let page = self.post(&format!("/projects/{project}/commits/main/rerun"), &[("", ""); 0]);
        match page.status {
            200 => "triage",
            403 => "read",
            404 if page.text.contains("needs a sign-in") => "nothing",
            _ => panic!("{page:?}"),
        }
    }
}
