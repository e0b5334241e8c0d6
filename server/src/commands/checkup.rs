//! What a server needs, checked without changing anything. Each error says how to put it right.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use opwatch_corpus::analysis::inventory;
use opwatch_git::{Repo, without_credentials};
use opwatch_model::base::text::{count, some_of};
use opwatch_model::config;
use opwatch_model::config::{Config, CorpusSource, Project, Source, globs, is_url};
use opwatch_model::results::coverage::InventoryFormat;
use sqlx::ConnectOptions;

use crate::db::postgres::OLDEST_VERSION;
use crate::db::{backup, database, postgres};
use crate::integrations::clients::Integrations;
use crate::integrations::forge::api::Api;
use crate::integrations::forge::rights::Rights;
use crate::integrations::identity::Provider;
use crate::integrations::{access, clients};
use crate::store::schema;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Gives PostgreSQL's major version, and a description of the database.
pub async fn database(data: &Path, url: Option<&str>) -> Result<(u32, String)> {
    let Some(url) = url else {
        let made_by = postgres::made_by(&data.join("postgres"));
        let (major, dir) = postgres::find_binaries(made_by)?;
        let state = if made_by.is_some() { "embedded" } else { "embedded, and not yet created" };
        return Ok((major, format!("PostgreSQL {major} from {}, {state}", dir.display())));
    };
    let options = database::parse(url)?.disable_statement_logging();
    let mut db = match tokio::time::timeout(CONNECT_TIMEOUT, options.connect()).await {
        Ok(Ok(db)) => db,
        Ok(Err(error)) => bail!("can't connect ({error}); start the database, or correct DATABASE_URL"),
        Err(_) => bail!("it does not answer; check the host in DATABASE_URL, and any firewall"),
    };
    let survey = schema::survey(&mut db).await?;
    let major = survey.major;
    ensure!(major >= OLDEST_VERSION, "PostgreSQL {major} is too old; use {OLDEST_VERSION} or later");
    ensure!(survey.encoding == "UTF8", "its encoding is {}; use one made by `createdb -E UTF8`", survey.encoding);
    ensure!(survey.may_create, "the user may not create tables; make it the database's owner");
    if !survey.is_opwatchs() {
        ensure!(
            survey.tables.is_empty(),
            "it holds {}; give opwatch a database of its own",
            some_of(&survey.tables, 3)
        );
        return Ok((major, format!("PostgreSQL {major}, empty")));
    }
    let pending = schema::pending_migrations(&mut db).await?;
    let pending = pending.context("a later opwatch has changed its schema; run that release, or restore a backup")?;
    Ok((major, format!("PostgreSQL {major}, with {} to run at the next start", count(pending, "migration"))))
}

/// Gives the program that would back a database up.
pub fn backups(major: u32) -> Result<String> {
    Ok(backup::find_dumper(major)?.display().to_string())
}

/// Checks the secrets that a project needs.
pub fn secrets(config: &Config, source: &Source, index: usize, project: &Project) -> Result<()> {
    access::proxy_secret(config, source)?;
    Provider::new(config, source)?;
    Integrations::new(source, index, project, true)?;
    Ok(())
}

/// Checks that the forge lets its token or app do the work. `None` if there is none that can be used. It blocks.
pub fn forge(project: &Project) -> Option<Result<String>> {
    let api = Api::new(project).ok()??;
    Some(clients::block_on(async {
        match api.rights().await {
            Ok(Rights::Enough(_)) => Ok("it grants what is needed".into()),
            Ok(Rights::Lacking(remedy, _)) => bail!(remedy),
            Err(fault) => bail!("it can't be asked ({}); check `forge.api_url`", fault.text),
        }
    }))
}

/// Checks that the repository answers, and has the branches that are watched. It blocks.
pub fn repository(source: &Source, index: usize, project: &Project) -> Result<String> {
    let (url, shown) = (&project.repo, without_credentials(&project.repo));
    let fault = |key, cause| source.error(index, None, key, cause);
    ensure!(
        is_url(url) || !Repo::open(url).is_shallow(),
        fault("repo", format!("{shown} is a shallow clone; run `git fetch --unshallow` in it"))
    );
    let branches = clients::remote(project).and_then(|remote| remote.branches()).map_err(|error| {
        let said = error.to_string().replace(url, &shown);
        fault("repo", format!("can't read {shown} ({said}); correct `repo`, or give this user's git access to it"))
    })?;
    let watched = globs(&project.branches)?;
    ensure!(
        watched.is_empty() || branches.iter().any(|name| watched.is_match(name)),
        fault("branches", format!("no branch matches `branches`; choose among {}", some_of(&branches, 8)))
    );
    Ok(shown)
}

/// Reads every outside corpus, so that a fault in one stops the start and not each run.
pub fn check_corpora(source: &Source, index: usize, project: &config::Project) -> Result<()> {
    check_glue(source, index, project)?;
    for (at, suite) in project.suites.iter().enumerate() {
        if let CorpusSource::Dir(dir) = &suite.corpus {
            opwatch_corpus::formats::files::list(suite, dir)
                .and_then(|_| opwatch_corpus::formats::files::with_companions(suite, dir))
                .map_err(|error| source.error(index, Some(at), "corpus", format!("{error:#}")))?;
            opwatch_corpus::validate(suite, dir)?;
        }
    }
    check_inventories(source, index, project)
}

pub fn check_glue(source: &Source, index: usize, project: &config::Project) -> Result<()> {
    let listed = project.glue.as_deref().map(opwatch_corpus::formats::files::of_glue).transpose();
    listed.map_err(|error| source.error(index, None, "glue", format!("{error:#}")))?;
    Ok(())
}

/// Reads every plain list, so that a fault in one stops the start. A dump may take too long for that.
fn check_inventories(source: &Source, index: usize, project: &config::Project) -> Result<()> {
    for (inventory, file) in project.inventories.iter().filter_map(|own| Some((own, own.file.as_ref()?))) {
        file.metadata().map_err(|error| {
            source.error(index, None, "inventory", format!("can't read {}: {error}", file.display()))
        })?;
        if inventory.format == InventoryFormat::List {
            inventory::read(file, &inventory.name(), inventory.format)?;
        }
    }
    Ok(())
}
