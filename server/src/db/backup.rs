//! Backing the database up and restoring it, with `pg_dump` and `pg_restore`.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use reqwest::Url;
use sqlx::ConnectOptions;
use sqlx::postgres::PgConnectOptions;
use tokio::process::Command;

use super::database::{lock_data, parse};
use super::postgres;
use super::postgres::Cluster;
use crate::store::Db;
use crate::store::schema::{self, MIGRATIONS, Survey};

/// Leaves out what ties a dump to one cluster's roles.
const PORTABLE: [&str; 3] = ["--no-owner", "--no-privileges", "--no-comments"];

/// A database that is open with its schema as it was found.
struct Opened {
    db: Db,
    survey: Survey,
    url: Url,
    _cluster: Option<Cluster>,
    _data_lock: Option<File>,
}

fn url_of_embedded(options: &PgConnectOptions) -> Result<Url> {
    let socket = options.get_socket().context("the embedded database has no socket")?.to_string_lossy();
    let (port, base) =
        (options.get_port().to_string(), format!("postgres:///{}", options.get_database().unwrap_or("")));
    Ok(Url::parse_with_params(&base, [("host", &*socket), ("port", &port), ("user", options.get_username())])?)
}

impl Opened {
    /// Starts the embedded database, creating it if need be, unless another opwatch has it running.
    async fn new(data: &Path, url: Option<&str>) -> Result<Self> {
        let (mut cluster, mut lock) = (None, None);
        let (options, url) = if let Some(url) = url {
            (parse(url)?, Url::parse(url)?)
        } else {
            lock = lock_data(data)?;
            let dir = data.canonicalize()?.join("postgres");
            let options = if lock.is_some() {
                cluster.insert(tokio::task::spawn_blocking(move || Cluster::start(&dir)).await??).options()
            } else {
                postgres::attach(&dir).with_context(|| {
                    format!("the opwatch that uses {} has no database of its own running", data.display())
                })?
            };
            let url = url_of_embedded(&options)?;
            (options, url)
        };
        let mut db = options.disable_statement_logging().connect().await.context("can't connect to the database")?;
        Ok(Self { survey: schema::survey(&mut db).await?, db, url, _cluster: cluster, _data_lock: lock })
    }

    fn client(&self, program: &Path) -> Command {
        let (url, password) = without_password(&self.url);
        let mut command = Command::new(program);
        command.args(["--no-password", "--dbname", url.as_str()]).args(PORTABLE);
        command.envs(password.map(|password| ("PGPASSWORD", password)));
        command
    }
}

/// Takes the password out of a URL, since any user of the machine can read a command line.
fn without_password(url: &Url) -> (Url, Option<String>) {
    let in_query = url.query_pairs().find(|(name, _)| name == "password").map(|(_, value)| value);
    let decode = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy();
    let password = in_query.or(url.password().map(decode)).map(String::from);
    let pairs = url.query().unwrap_or_default().split('&');
    let rest = pairs.filter(|pair| !pair.starts_with("password=")).collect::<Vec<_>>().join("&");
    let mut public = url.clone();
    let _ = public.set_password(None);
    public.set_query(Some(&*rest).filter(|rest| !rest.is_empty()));
    (public, password)
}

async fn run(command: &mut Command) -> Result<String> {
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output().await?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The oldest `pg_dump` that can read a server, since no `pg_restore` reads a newer one's file.
pub(crate) fn find_dumper(major: u32) -> Result<PathBuf> {
    let found = postgres::installed("pg_dump").into_iter().find(|(version, _)| *version >= major);
    found.map(|(_, file)| file).with_context(|| {
        format!("a backup needs pg_dump {major} or later; install it (`apt-get install postgresql-client-{major}`)")
    })
}

/// The copies of `pg_restore` that can read a file, which must be a backup of opwatch.
async fn find_restorers(file: &Path) -> Result<Vec<(u32, PathBuf)>> {
    let (mut able, mut refusal) = (Vec::new(), None);
    for (major, program) in postgres::installed("pg_restore") {
        match run(Command::new(&program).arg("--list").arg(file)).await {
            Ok(listed) => {
                let ours = [&*MIGRATIONS.table_name, "setups"].iter().all(|table| listed.contains(table));
                ensure!(ours, "{} is a dump of some other database than opwatch's", file.display());
                able.push((major, program));
            }
            Err(error) => refusal = Some(error),
        }
    }
    match refusal.filter(|_| able.is_empty()) {
        Some(error) => {
            bail!(
                "{} is no backup, is damaged, or needs a newer PostgreSQL than is installed ({error})",
                file.display()
            )
        }
        None => Ok(able),
    }
}

/// Writes the database, as it is at one moment, to a file that appears only once it is whole.
pub async fn backup(data: &Path, url: Option<&str>, file: &Path) -> Result<()> {
    ensure!(
        url.is_some() || postgres::made_by(&data.join("postgres")).is_some(),
        "there is no database in {}; give the server's --data, or its DATABASE_URL",
        data.display()
    );
    let file = std::path::absolute(file)?;
    let cannot = || format!("can't write {}", file.display());
    ensure!(file.is_file() || !file.exists(), "{} is there, and is no ordinary file", file.display());
    let partial = tempfile::NamedTempFile::new_in(file.parent().with_context(cannot)?).with_context(cannot)?;
    let opened = Opened::new(data, url).await?;
    ensure!(opened.survey.is_opwatchs(), "the database holds no tables of opwatch's");
    let mut dump = opened.client(&find_dumper(opened.survey.major)?);
    run(dump.args(["--format=custom", "--file"]).arg(partial.path())).await.context("the backup failed")?;
    partial.persist(&file).with_context(cannot)?;
    Ok(File::open(file.parent().with_context(cannot)?)?.sync_all()?)
}

/// Fills an empty database from a backup, and brings its schema up to date. Returns the database's
/// major version.
pub async fn restore(data: &Path, url: Option<&str>, file: &Path) -> Result<u32> {
    File::open(file).with_context(|| format!("can't read {}", file.display()))?;
    let file = std::path::absolute(file)?;
    let restorers = find_restorers(&file).await?;
    let mut opened = Opened::new(data, url).await?;
    let major = opened.survey.major;
    ensure!(
        opened.survey.tables.is_empty(),
        "the database is not empty, and is left as it is; restore into a new --data folder or a new database"
    );
    // One that is newer than the server may send settings that the server lacks.
    let closest = restorers.iter().min_by_key(|(version, _)| (*version > major, version.abs_diff(major)));
    let (_, program) =
        closest.context("pg_restore is not installed; install it (`apt-get install postgresql-client`)")?;
    let restored = run(opened.client(program).arg("--single-transaction").arg(&file)).await;
    restored.context("nothing was restored")?;
    MIGRATIONS.run(&mut opened.db).await.context("the backup is restored, but this opwatch can't use its schema")?;
    schema::rename_suites(&mut opened.db).await?;
    schema::analyse(&mut opened.db).await?;
    Ok(major)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_password_stays_off_the_command_line() {
        for (given, url, password) in [
            ("postgres://a:p%40ss@db:1/x?sslmode=require", "postgres://a@db:1/x?sslmode=require", Some("p@ss")),
            ("postgres:///x?host=%2Ftmp&password=p%26&user=a", "postgres:///x?host=%2Ftmp&user=a", Some("p&")),
            ("postgres://db/x", "postgres://db/x", None),
        ] {
            let (public, secret) = super::without_password(&given.parse().unwrap());
            assert_eq!((public.as_str(), secret.as_deref()), (url, password));
        }
    }
}
