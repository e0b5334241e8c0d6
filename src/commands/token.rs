//! `opwatch token`.

use anyhow::Result;
use opwatch_model::base::ids::TokenId;
use opwatch_model::base::text::count;
use opwatch_model::protocol::Scope;
use opwatch_server::Database;
use opwatch_server::commands::sessions;
use opwatch_server::commands::tokens::{self, Grant};

use super::serve::Storage;
use crate::support::print;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    storage: Storage,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print a new token. It can't be shown again
    Create {
        /// What it allows
        #[arg(long, value_parser = print::one_of(Scope::ALL))]
        scope: Scope,
        /// Who or what uses it. Triage is logged under this name [default: the scope]
        #[arg(long)]
        name: Option<String>,
        /// The one project that it works for [default: all]
        #[arg(long)]
        project: Option<String>,
    },
    /// List the tokens, without their secrets
    List,
    /// Make a token stop working, and sign out the browsers that used it
    Revoke {
        /// Its number in the list
        id: TokenId,
    },
    /// Sign browsers out, however they signed in
    SignOut {
        /// The name that their pages show [default: everyone]
        name: Option<String>,
    },
}

pub async fn run(args: Args) -> Result<()> {
    let database = Database::visit(&args.storage.data, args.storage.url()).await?;
    let done = act(&database, args.action).await;
    database.close().await;
    done
}

async fn act(database: &Database, action: Action) -> Result<()> {
    match action {
        Action::Create { scope, name, project } => {
            let name = name.unwrap_or(scope.to_string());
            let (id, secret) = tokens::create(database, &Grant { name, scope, project }).await?;
            eprintln!("Token {id} follows. Only its hash is stored, so copy it now.");
            println!("{secret}");
        }
        Action::List => {
            println!("{:<4} {:<8} {:<16} {:<11} {:<8} name", "id", "scope", "project", "created", "state");
            for token in tokens::list(database).await? {
                let (project, state) = (
                    token.project.as_deref().unwrap_or("(all)"),
                    if token.revoked_at.is_some() { "revoked" } else { "active" },
                );
                println!(
                    "{:<4} {:<8} {project:<16} {:<11} {state:<8} {}",
                    token.id,
                    token.scope,
                    token.created_at.date_naive().to_string(),
                    token.name
                );
            }
        }
        Action::Revoke { id } => {
            tokens::revoke(database, id).await?;
            println!("Token {id} is revoked.");
        }
        Action::SignOut { name } => {
            println!("Signed out {}.", count(sessions::end_all(database, name.as_deref()).await?, "browser"));
        }
    }
    Ok(())
}
