//! Making and reaching the embedded database.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::Place;

/// Gives a place that has no `data` a copy of an empty one, which is far quicker than creating a cluster.
pub fn provide(place: &Place) {
    if place.path("data").exists() {
        return;
    }
    let kept = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let (empty, stamp) = (kept.join("empty-data"), kept.join("empty-data.made"));
    let lock = File::create(kept.join("empty-data.lock")).unwrap();
    lock.lock().unwrap();
    let built = fs::metadata(env!("CARGO_BIN_EXE_opwatch")).unwrap().modified().unwrap();
    if !fs::metadata(&stamp).is_ok_and(|made| made.modified().unwrap() > built) {
        let _ = fs::remove_dir_all(&empty);
        let ran = Place::new().run(&["token", "list", "--data", empty.to_str().unwrap()]);
        assert_eq!(ran.code, 0, "{}", ran.stderr);
        fs::write(stamp, "made").unwrap();
    }
    drop(lock);
    assert!(Command::new("cp").arg("-a").args([empty, place.path("data")]).status().unwrap().success());
}

/// The socket folder of the embedded database that is running under `data`.
pub fn socket(place: &Place) -> PathBuf {
    let lock = std::fs::read_to_string(place.path("data/postgres/cluster/postmaster.pid")).unwrap();
    lock.lines().nth(4).unwrap().into()
}

pub fn url(socket: &Path, user: &str, database: &str) -> String {
    format!("postgres:///{database}?host={}&user={user}", socket.display())
}

pub fn psql(url: &str, sql: &str) -> String {
    let output = Command::new("psql").args(["-X", "-At", url, "-c", sql]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}
