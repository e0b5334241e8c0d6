//! Showing credentials to one host, and to nothing else.

use std::path::PathBuf;
use std::process::Command;

/// Answers git from the environment. `printf` is built into the shell, so no process has the token
/// among its arguments.
const HELPER: &str = r#"!f() { printf 'username=%s\npassword=%s\n' "$OPWATCH_GIT_USER" "$OPWATCH_GIT_TOKEN"; }; f"#;

const SSH: &str = r#"ssh -o BatchMode=yes -o IdentitiesOnly=yes -i "$OPWATCH_SSH_KEY""#;
const SSH_HOSTS: &str = r#"-o StrictHostKeyChecking=yes -o "UserKnownHostsFile=\"$OPWATCH_SSH_HOSTS\"""#;

/// What a repository is shown, in place of the credentials of this machine's user.
#[derive(Clone)]
pub enum Access {
    /// Nothing. Only the protocols that need no account are spoken, which leaves out local paths.
    Anonymous,
    Token {
        user: String,
        token: String,
    },
    SshKey {
        key: PathBuf,
        known_hosts: Option<PathBuf>,
    },
}

/// A URL's scheme, and its user, host and port exactly as written. A local path has none.
pub(crate) fn origin(url: &str) -> Option<(&str, &str)> {
    match url.split_once("://") {
        Some((scheme, rest)) => Some((scheme, rest.split('/').next()?)),
        None => Some(("ssh", url.split_once(':').filter(|(host, _)| !host.contains('/'))?.0)),
    }
}

impl Access {
    /// Prepares a git command that reaches `url`, and returns the settings that it also needs.
    pub(crate) fn grant(&self, url: &str, command: &mut Command) -> Vec<(String, String)> {
        match self {
            Self::Anonymous => {
                // The home folder holds `.netrc`, and the user's helpers, headers and cookies.
                command.env("HOME", "/nonexistent").env("GIT_CONFIG_GLOBAL", "/dev/null");
                command.env("GIT_ALLOW_PROTOCOL", "http:https:git").env("GIT_ASKPASS", "");
                for variable in ["GIT_CONFIG_PARAMETERS", "GIT_SSL_CERT", "GIT_SSL_KEY", "SSH_ASKPASS", "NETRC"] {
                    command.env_remove(variable);
                }
                ["credential.helper", "http.extraHeader"].map(|key| (key.into(), String::new())).into()
            }
            Self::Token { user, token } => {
                let Some((scheme, host)) = origin(url) else { return Vec::new() };
                command.env("OPWATCH_GIT_USER", user).env("OPWATCH_GIT_TOKEN", token);
                // The empty helper shuts out the user's own, which would store the token. Git asks
                // ours only for this host, whatever a redirect says.
                let ours = format!("credential.{scheme}://{host}.helper");
                vec![("credential.helper".into(), String::new()), (ours, HELPER.into())]
            }
            Self::SshKey { key, known_hosts } => {
                command.env("OPWATCH_SSH_KEY", key).env("GIT_SSH_COMMAND", SSH);
                if let Some(hosts) = known_hosts {
                    command.env("OPWATCH_SSH_HOSTS", hosts).env("GIT_SSH_COMMAND", format!("{SSH} {SSH_HOSTS}"));
                }
                Vec::new()
            }
        }
    }
}
