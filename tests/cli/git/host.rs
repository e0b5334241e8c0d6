//! A host on loopback, which serves the repositories in a folder and their large files over HTTP.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard};

use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::text;

pub const TOKEN: &str = "t0ken-of-the-host";

#[derive(Default)]
pub struct Records {
    /// The starts of the paths that need the token.
    pub private: Vec<&'static str>,
    /// Each request's path, and whether it had credentials.
    pub calls: Vec<(String, bool)>,
}

pub struct Host {
    pub url: String,
    records: Arc<Mutex<Records>>,
    _runtime: tokio::runtime::Runtime,
}

impl Host {
    pub fn start(root: PathBuf) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let (url, records) = (format!("http://{}", listener.local_addr().unwrap()), Arc::<Mutex<Records>>::default());
        let (own_url, own) = (url.clone(), records.clone());
        let serve = async move |uri: Uri, headers: HeaderMap, body: Bytes| {
            let (mut records, shown) = (own.lock().unwrap(), headers.get("authorization"));
            records.calls.push((uri.path().into(), shown.is_some()));
            let right = format!("Basic {}", BASE64_STANDARD.encode(format!("x-access-token:{TOKEN}")));
            if records.private.iter().any(|start| uri.path().starts_with(start))
                && shown.is_none_or(|own| *own != right)
            {
                return (StatusCode::UNAUTHORIZED, [("www-authenticate", "Basic realm=\"host\"")]).into_response();
            }
            answer(&root, &own_url, uri.path(), &body).unwrap_or(StatusCode::NOT_FOUND.into_response())
        };
        runtime.spawn(axum::serve(listener, axum::Router::new().fallback(serve)).into_future());
        Self { url, records, _runtime: runtime }
    }

    pub fn records(&self) -> MutexGuard<'_, Records> {
        self.records.lock().unwrap()
    }
}

fn answer(root: &Path, url: &str, path: &str, body: &[u8]) -> Option<Response> {
    let (name, rest) = path[1..].split_once(".git/")?;
    let git_dir = root.join(name).join(".git");
    let upload_pack = |flags: &[&str]| {
        let mut git = Command::new("git");
        git.args(["upload-pack", "--stateless-rpc"]).args(flags).arg(&git_dir).env("GIT_PROTOCOL", "version=2");
        let mut git = git.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        git.stdin.take().unwrap().write_all(body).unwrap();
        git.wait_with_output().unwrap().stdout
    };
    let (kind, reply) = match rest {
        "info/refs" => ("application/x-git-upload-pack-advertisement", upload_pack(&["--advertise-refs"])),
        "git-upload-pack" => ("application/x-git-upload-pack-result", upload_pack(&[])),
        "info/lfs/objects/batch" => {
            let mut batch: Value = serde_json::from_slice(body).ok()?;
            for object in batch["objects"].as_array_mut()? {
                let href = format!("{url}/{name}.git/info/lfs/content/{}", text(&object["oid"]));
                object["actions"] = json!({ "download": { "href": href } });
            }
            ("application/vnd.git-lfs+json", json!({ "objects": batch["objects"] }).to_string().into())
        }
        _ => {
            let oid = rest.strip_prefix("info/lfs/content/")?;
            let file = git_dir.join("lfs/objects").join(&oid[..2]).join(&oid[2..4]).join(oid);
            ("application/octet-stream", std::fs::read(file).ok()?)
        }
    };
    Some(([("content-type", kind)], reply).into_response())
}
