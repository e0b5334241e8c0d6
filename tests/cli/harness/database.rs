//! Reaching the embedded database.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::Place;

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
