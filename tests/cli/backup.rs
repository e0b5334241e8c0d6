//! `opwatch backup`, `restore` and `upgrade-database`, and the migrations on a populated database.

use std::path::Path;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::doctor::assert_faults;
use crate::harness::database::{psql, socket, url};
use crate::harness::{Place, Service, Toy, blame, git_in, pair, text};

/// A backup from the first release, the repository that it tracked, and what its API showed.
const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/fixtures");

/// A `PATH` on which a newer PostgreSQL than the system's comes first.
fn path_with_newer_postgres() -> String {
    let places = ["/opt/opwatch-test-postgres", concat!(env!("CARGO_MANIFEST_DIR"), "/target/tools/postgres")];
    let dir = places.iter().map(|place| Path::new(place).join("bin")).find(|dir| dir.exists());
    let dir = dir.expect("a newer PostgreSQL is missing; run `scripts/install-deps test`");
    format!("{}:{}", dir.display(), std::env::var("PATH").unwrap())
}

/// What a server knows of the toy, as lines of text.
fn history(server: &Service, database: &str) -> String {
    let fields = |item: &Value, names: &[&str]| names.iter().map(|name| format!("{} ", item[name])).collect::<String>();
    let mut lines = Vec::new();
    for listed in server.regressions().as_array().unwrap() {
        let regression = server.api(&format!("/regressions/{}", listed["id"]));
        lines.push(fields(&regression, &["id", "culprit", "opcodes", "cases", "fixed_by", "triage"]));
        let events = regression["events"].as_array().unwrap();
        lines.extend(events.iter().map(|event| fields(event, &["actor", "action", "detail"])));
    }
    for opcode in ["add", "mul"] {
        let steps = server.api(&format!("/opcodes/{opcode}/history"))["items"].take();
        lines.extend(steps.as_array().unwrap().iter().map(|step| fields(step, &["change", "commit"])));
    }
    let statuses =
        "SELECT m.sha, c.input, case_status('toy', 'encoder', m.sha, c.id) FROM commits m, cases c ORDER BY 1, 2";
    lines.push(psql(database, statuses));
    lines.iter().map(|line| format!("{}\n", line.trim_end())).collect()
}

/// Runs `up` until it has a fixed regression and an open one with a comment. Returns a token too.
fn populate(toy: &Toy) -> (Service, String) {
    toy.set("add", "11");
    toy.set("add", "01");
    let head = toy.set("mul", "13");
    let up = Service::start(toy, "up", &[]);
    up.settle(&head);
    let token = toy.token(&["--scope", "triage"]);
    assert_eq!(
        toy.run(&["triage", "--server", &up.url, "--token", &token, "comment", "1", "Ünïcode, 'quoted'"]).code,
        0
    );
    (up, token)
}

#[test]
fn a_backup_moves_the_embedded_database_to_a_newer_and_to_an_outside_one() {
    let (toy, newer) = (Toy::new("poll = '1s'"), path_with_newer_postgres());
    let with_newer = |arguments: &[&str]| toy.run_with(arguments, &[("PATH", &newer)]);
    toy.run(&["backup", "first.dump", "--data", "data"]).refused("there is no database in data");
    let (mut up, token) = populate(&toy);
    let before = history(&up, &url(&socket(&toy), "opwatch", "postgres"));
    assert!(before.contains("Ünïcode") && before.contains("mul r1, r2|fail"), "{before}");
    assert_eq!(toy.run(&["backup", "first.dump", "--data", "data"]).code, 0);
    toy.run(&["restore", "first.dump", "--data", "data"]).refused("not empty");
    toy.run(&["restore", "opwatch.toml", "--data", "new"]).refused("is no backup");
    let old_setup = psql(&url(&socket(&toy), "opwatch", "postgres"), "SELECT public_id FROM suites");
    assert_eq!(up.signal(Signal::SIGTERM), Some(0));

    // The newer one, embedded in another folder. A backup that was cut short leaves it empty.
    let (other, whole) = (Place::new(), std::fs::read(toy.path("first.dump")).unwrap());
    std::fs::write(toy.path("cut.dump"), &whole[..whole.len() - 200]).unwrap();
    let data = other.path("data").display().to_string();
    with_newer(&["restore", "cut.dump", "--data", &data]).refused("nothing was restored");
    let restored = with_newer(&["restore", "first.dump", "--data", &data]);
    assert!(restored.stdout.contains("into PostgreSQL 18"), "{}", restored.stderr);
    assert_eq!(with_newer(&["backup", "second.dump", "--data", &data]).code, 0);
    let config = toy.path("opwatch.toml").display().to_string();
    let mut command = other.command(&["server", "--data", "data", "--listen", "127.0.0.1:0", "--config", &config]);
    let moved = Service::launch(command.env("PATH", &newer).env("OPWATCH_LOG", "error")).announced();
    let socket = socket(&other);
    let superuser = url(&socket, "opwatch", "postgres");
    assert_eq!(history(&moved, &superuser), before);

    // That cluster also serves as an outside one, with a database whose owner is an ordinary user.
    psql(&superuser, "CREATE ROLE tracker LOGIN");
    psql(&superuser, "CREATE DATABASE outside");
    let outside = url(&socket, "tracker", "outside");
    let doctor = || toy.run(&["doctor", "server", "--database-url", &outside]);
    assert_faults(&doctor(), &["make it the database's owner"]);
    psql(&superuser, "ALTER DATABASE outside OWNER TO tracker");
    assert_faults(&doctor(), &[]);
    let restored = with_newer(&["restore", "second.dump", "--database-url", &outside]);
    assert_eq!(restored.code, 0, "{}", restored.stderr);
    assert_ne!(psql(&outside, "SELECT public_id FROM suites"), old_setup, "workers must forget their last runs");

    // It goes on from there, though the mirror is gone and the repository has lost a commit.
    std::fs::remove_dir_all(toy.path("data/mirrors")).unwrap();
    let up = Service::start(&toy, "up", &["--database-url", &outside]);
    assert_eq!(history(&up, &outside), before);
    assert_eq!(toy.run(&["triage", "--server", &up.url, "--token", &token, "acknowledge", "1"]).code, 0);
    drop(up);
    let lost = toy.git(&["rev-parse", "HEAD"]);
    toy.git(&["reset", "--quiet", "--hard", "HEAD~"]);
    let culprit = toy.set("sub", "12");
    std::fs::remove_dir_all(toy.path("data/mirrors")).unwrap();
    let up = Service::start(&toy, "up", &["--database-url", &outside]);
    up.settle(&culprit);
    assert!(blame(&up.regressions()).contains(&pair("sub", &culprit)));
    assert_eq!(up.get(&format!("/projects/toy/commits/{lost}")).0, 200);

    psql(&outside, "UPDATE _sqlx_migrations SET version = 9999 WHERE version = 1");
    assert_faults(&doctor(), &["a later opwatch has changed its schema"]);
    assert_faults(
        &toy.run(&["doctor", "server", "--database-url", &url(&socket, "tracker", "none")]),
        &["can't connect"],
    );
}

#[test]
fn the_embedded_database_is_upgraded_in_place_and_the_old_one_is_kept() {
    let (toy, newer) = (Toy::new("poll = '1s'"), path_with_newer_postgres());
    let upgrade = |path: &str| toy.run_with(&["upgrade-database", "--data", "data"], &[("PATH", path)]);
    let made_by =
        |cluster: &str| std::fs::read_to_string(toy.path(&format!("data/postgres/{cluster}/PG_VERSION"))).unwrap();
    upgrade(&newer).refused("there is no embedded database in data");
    let (mut up, token) = populate(&toy);
    let (before, old) = (history(&up, &url(&socket(&toy), "opwatch", "postgres")), made_by("cluster"));
    upgrade(&newer).refused("another opwatch is using data");
    up.signal(Signal::SIGTERM);

    toy.write_program("broken/initdb", r#"[ "$1" = -V ] && echo 99"#);
    upgrade(&format!("{}:{newer}", toy.path("broken").display())).refused("the database is left as it was");
    assert_eq!(made_by("cluster"), old);

    let (ran, retired) = (upgrade(&newer), format!("cluster-{}", old.trim()));
    assert!(ran.stdout.contains(&format!("from PostgreSQL {} to 18", old.trim())), "{}", ran.stderr);
    assert_eq!([made_by("cluster"), made_by(&retired)], ["18\n", &old]);
    assert!(upgrade(&newer).stdout.contains("no newer one is installed"));
    toy.run(&["token", "list", "--data", "data"]).refused("needs PostgreSQL 18, which is not installed");
    let names = std::fs::read_dir(toy.path("data")).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(names.filter(|name| name.to_string_lossy().starts_with("upgrade")).count(), 0);

    // This is what a power cut between the last two steps would leave.
    std::fs::rename(toy.path("data/postgres/cluster"), toy.path("data/postgres/successor")).unwrap();
    toy.set_env("PATH", &newer);
    let up = Service::start(&toy, "up", &[]);
    assert_eq!(history(&up, &url(&socket(&toy), "opwatch", "postgres")), before);
    assert_eq!(toy.run(&["triage", "--server", &up.url, "--token", &token, "acknowledge", "1"]).code, 0);
    let culprit = toy.set("sub", "12");
    up.settle(&culprit);
    assert!(blame(&up.regressions()).contains(&pair("sub", &culprit)));
}

/// Makes the fixtures anew, which is right only while no release has made a database.
fn write_fixtures() {
    let toy = Toy::new("");
    let (up, _) = populate(&toy);
    std::fs::create_dir_all(FIXTURES).unwrap();
    assert_eq!(toy.run(&["backup", &format!("{FIXTURES}/first.dump"), "--data", "data"]).code, 0);
    toy.git(&["bundle", "create", &format!("{FIXTURES}/first.bundle"), "main"]);
    std::fs::write(format!("{FIXTURES}/first.txt"), history(&up, &url(&socket(&toy), "opwatch", "postgres"))).unwrap();
}

#[test]
fn the_migrations_keep_all_that_the_first_release_stored() {
    if std::env::var_os("OPWATCH_WRITE_FIXTURES").is_some() {
        write_fixtures();
    }
    let toy = Toy::new("poll = '1s'");
    std::fs::remove_dir_all(toy.path("repo")).unwrap();
    git_in(&toy.path(""), &["clone", "--quiet", "--branch=main", &format!("{FIXTURES}/first.bundle"), "repo"]);
    let restored = toy.run(&["restore", &format!("{FIXTURES}/first.dump"), "--data", "data"]);
    assert_eq!(restored.code, 0, "{}", restored.stderr);
    let up = Service::start(&toy, "up", &[]);
    let stored = std::fs::read_to_string(format!("{FIXTURES}/first.txt")).unwrap();
    assert_eq!(history(&up, &url(&socket(&toy), "opwatch", "postgres")), stored);

    let fix = toy.set("mul", "03");
    up.settle(&fix);
    let regressions = up.regressions();
    let fixes: Vec<&str> = regressions.as_array().unwrap().iter().map(|found| text(&found["fixed_by"])).collect();
    assert!(fixes.len() == 2 && fixes.contains(&&*fix), "{regressions}");
}
