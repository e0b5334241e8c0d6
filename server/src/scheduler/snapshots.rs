//! Archives of the folders beside the config, which workers are sent: outside corpora, and the glue.

use std::collections::HashMap;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use opwatch_corpus::File;
use opwatch_corpus::formats::files;
use opwatch_model::config::Suite;
use opwatch_model::digest_hex;

use crate::context::app::App;
use crate::error::{Result, ensure};
use crate::store;

/// The largest folder, before compression.
const FOLDER_BYTES: u64 = 1 << 30;

/// Each file's path, size, time and permissions.
type Fingerprint = Vec<(PathBuf, u64, SystemTime, u32)>;

/// What a snapshot is of.
#[derive(Clone)]
enum Content {
    Corpus(Box<Suite>),
    Glue,
}

/// The digest of each folder, so that one is read again only when its files change. The glue has no suite's name.
#[derive(Default)]
pub struct Snapshots(HashMap<Option<String>, (Fingerprint, String)>);

/// The files as compressed tar, and their digest. The same files give the same digest anywhere.
fn archive(files: &[File], content: &Content) -> Result<(String, Vec<u8>)> {
    let mut tar = tar::Builder::new(zstd::Encoder::new(Vec::new(), 3)?);
    let mut digests = Vec::new();
    let may_run = !matches!(content, Content::Corpus(suite) if suite.generate.is_none());
    for file in files {
        let (bytes, mut header) = (file.bytes()?, tar::Header::new_gnu());
        let runs = may_run && file.path.metadata()?.mode() & 0o100 != 0;
        header.set_size(bytes.len() as u64);
        header.set_mode(if runs { 0o755 } else { 0o644 });
        tar.append_data(&mut header, &*file.name, &bytes[..])?;
        let mark = runs.then_some(&b"runs"[..]);
        digests.push(opwatch_model::digest([file.name.as_bytes(), &bytes].into_iter().chain(mark)));
    }
    let mut encoder = tar.into_inner()?;
    encoder.flush()?;
    Ok((digest_hex(digests), encoder.finish()?))
}

impl Snapshots {
    pub async fn of_corpus(&mut self, app: &App, suite: &Suite, dir: &Path) -> Result<String> {
        self.take(app, Some(suite.name.clone()), Content::Corpus(Box::new(suite.clone())), dir.to_owned()).await
    }

    pub async fn of_glue(&mut self, app: &App, dir: &Path) -> Result<String> {
        self.take(app, None, Content::Glue, dir.to_owned()).await
    }

    async fn take(&mut self, app: &App, name: Option<String>, content: Content, dir: PathBuf) -> Result<String> {
        let known = self.0.get(&name).cloned();
        let read = tokio::task::spawn_blocking(move || {
            let files = match &content {
                Content::Corpus(suite) => files::with_companions(suite, &dir)?,
                Content::Glue => files::of_glue(&dir)?,
            };
            let stamp = |file: &File| {
                file.path.metadata().and_then(|stat| Ok((file.path.clone(), stat.len(), stat.modified()?, stat.mode())))
            };
            let fingerprint: Fingerprint = files.iter().map(stamp).collect::<Result<_, _>>()?;
            if let Some((_, digest)) = known.filter(|(known, _)| *known == fingerprint) {
                return Result::<_>::Ok((fingerprint, digest, None));
            }
            let size: u64 = fingerprint.iter().map(|(_, size, ..)| size).sum();
            ensure!(size <= FOLDER_BYTES, "{} is over the limit of {} MiB", dir.display(), FOLDER_BYTES >> 20);
            if let Content::Corpus(suite) = &content {
                opwatch_corpus::validate(suite, &dir)?;
            }
            let (digest, archive) = archive(&files, &content)?;
            Ok((fingerprint, digest, Some(archive)))
        });
        let (fingerprint, digest, archive) = read.await??;
        if let Some(archive) = archive {
            store::setups::save_corpus(&mut *app.db().await?, &digest, &archive).await?;
        }
        self.0.insert(name, (fingerprint, digest.clone()));
        Ok(digest)
    }
}
