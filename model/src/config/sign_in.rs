//! The table `sign_in`: the forge or OpenID Connect provider through which people sign in.

use std::time::Duration;

use serde::Deserialize;

use super::{Config, Forge, KeyError, is_web, minutes, require};
use crate::base::named::named;

named! {
    pub enum ProviderKind {
        Github,
        Gitlab,
        Gitea,
        Forgejo,
        Oidc,
    }
}

named! {
    /// What signing in through a provider can give on a project. The greater comes last.
    pub enum Right {
        Read,
        Triage,
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SignIn {
    pub provider: ProviderKind,
    /// The forge's web site, or the OpenID Connect issuer.
    pub url: String,
    pub client_id: String,
    /// The environment variable that holds the client's secret.
    pub secret_env: String,
    /// The OAuth scopes to ask for, in place of the usual ones.
    pub scopes: Option<Vec<String>>,
    /// How long the provider's word on someone's rights is believed.
    #[serde(default = "minutes::<5>", with = "humantime_serde")]
    pub recheck: Duration,
    /// The claim that lists someone's groups.
    pub groups_claim: Option<String>,
    #[serde(default, rename = "grant")]
    pub grants: Vec<SignInGrant>,
}

/// Some of an OpenID Connect provider's users, and what they may do.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SignInGrant {
    pub scope: Right,
    /// `None` means every project.
    pub projects: Option<Vec<String>>,
    #[serde(default)]
    pub groups: Vec<String>,
    #[serde(default)]
    pub emails: Vec<String>,
    #[serde(default)]
    pub subjects: Vec<String>,
}

impl SignIn {
    pub fn forge(&self) -> Option<Forge> {
        match self.provider {
            ProviderKind::Github => Some(Forge::Github),
            ProviderKind::Gitlab => Some(Forge::Gitlab),
            ProviderKind::Gitea => Some(Forge::Gitea),
            ProviderKind::Forgejo => Some(Forge::Forgejo),
            ProviderKind::Oidc => None,
        }
    }

    /// `url`, with no slash at its end.
    pub fn site(&self) -> &str {
        self.url.trim_end_matches('/')
    }

    pub(super) fn check(&self, config: &Config) -> Result<(), KeyError> {
        let need = |holds, cause: &str| require(holds, "sign_in", || cause.into());
        need(config.public_url.is_some(), "`sign_in` needs `public_url`, to which the provider sends people back")?;
        need(is_web(&self.url), "`url` must start with https:// or http://")?;
        need((1..=3600).contains(&self.recheck.as_secs()), "`recheck` must be from 1s to 1h")?;
        if self.forge().is_some() {
            let plain = self.grants.is_empty() && self.groups_claim.is_none();
            return need(plain, "a forge gives the rights itself; `grant` and `groups_claim` are for `oidc`");
        }
        need(!self.grants.is_empty(), "with `oidc`, nobody has any rights until a [[sign_in.grant]] names them")?;
        for grant in &self.grants {
            let names_someone = [&grant.groups, &grant.emails, &grant.subjects].iter().any(|list| !list.is_empty());
            need(names_someone, "a [[sign_in.grant]] needs `groups`, `emails` or `subjects`")?;
            for name in grant.projects.iter().flatten() {
                let known = config.projects.iter().any(|project| project.name == *name);
                need(known, &format!("a [[sign_in.grant]] names the project {name:?}, and there is none"))?;
            }
        }
        Ok(())
    }
}
