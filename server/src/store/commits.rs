//! The commit graph.

use std::collections::HashMap;

use anyhow::Context;
use chrono::{DateTime, Utc};
use opwatch_git::CommitInfo;
use opwatch_model::Commit;
use opwatch_model::base::ids::ProjectId;
use opwatch_model::base::text::{clip, printable};
use serde::Serialize;

use super::{Db, signed, unsigned};
use crate::error::Result;

#[derive(Clone, Debug, Default, Serialize, utoipa::ToSchema)]
#[schema(as = Commit)]
pub struct Summary {
    #[serde(skip)]
    pub seq: Commit,
    pub sha: String,
    pub author: String,
    pub committed_at: DateTime<Utc>,
    pub subject: String,
}

/// The numbers of those of the commits that are stored.
pub async fn numbers(db: &mut Db, project: ProjectId, shas: &[String]) -> Result<HashMap<String, Commit>> {
    let rows = sqlx::query!("SELECT sha, seq FROM commits WHERE project_id = $1 AND sha = ANY($2)", project.0, shas)
        .fetch_all(db)
        .await?;
    Ok(rows.into_iter().map(|row| (row.sha, row.seq as Commit)).collect())
}

/// Stores the commits that are new. They come parents first, under [`super::Lock::Commits`].
pub async fn insert(db: &mut Db, project: ProjectId, commits: &[CommitInfo]) -> Result<()> {
    let named: Vec<String> =
        commits.iter().flat_map(|commit| commit.parents.iter().chain([&commit.sha])).cloned().collect();
    let mut known = numbers(db, project, &named).await?;
    let query = sqlx::query_scalar!(
        r#"SELECT coalesce(max(seq) + 1, 0) AS "next!" FROM commits WHERE project_id = $1"#,
        project.0
    );
    let next = query.fetch_one(&mut *db).await? as Commit;
    let mut rows = Vec::new();
    for commit in commits {
        if known.contains_key(&commit.sha) {
            continue;
        }
        let parents: Option<Vec<Commit>> = commit.parents.iter().map(|sha| known.get(sha).copied()).collect();
        let seq = next + rows.len() as Commit;
        rows.push(serde_json::json!({
            "project_id": project,
            "seq": seq,
            "sha": commit.sha,
            "parents": parents.with_context(|| format!("a parent of {} is missing", commit.sha))?,
            "author": printable(&clip(&commit.author, 200)),
            "committed_at": DateTime::from_timestamp(commit.time.clamp(0, 1 << 37), 0),
            "subject": printable(&clip(&commit.subject, 500)),
        }));
        known.insert(commit.sha.clone(), seq);
    }
    let rows = serde_json::Value::from(rows);
    sqlx::query!("INSERT INTO commits SELECT * FROM jsonb_populate_recordset(NULL::commits, $1)", rows)
        .execute(&mut *db)
        .await?;
    Ok(())
}

/// The parents of some commits numbered `first` or higher, in order. Empty once there are no more.
pub async fn parents_from(db: &mut Db, project: ProjectId, first: Commit) -> Result<Vec<Vec<Commit>>> {
    let query = sqlx::query_scalar!(
        "SELECT parents FROM commits WHERE project_id = $1 AND seq >= $2 ORDER BY seq LIMIT 20000",
        project.0,
        first as i32
    );
    Ok(query.fetch_all(db).await?.into_iter().map(unsigned).collect())
}

/// Commits whose ancestors need not be listed again: the watched ones, and the last few stored.
pub async fn known_tips(db: &mut Db, project: ProjectId) -> Result<Vec<String>> {
    let query = sqlx::query_scalar!(
        r#"SELECT sha AS "sha!" FROM commits JOIN refs USING (project_id, seq) WHERE project_id = $1
           UNION (SELECT sha FROM commits WHERE project_id = $1 ORDER BY seq DESC LIMIT 20)"#,
        project.0
    );
    Ok(query.fetch_all(db).await?)
}

pub async fn summaries(db: &mut Db, project: ProjectId, commits: &[Commit]) -> Result<HashMap<Commit, Summary>> {
    let query = sqlx::query!(
        "SELECT seq, sha, author, committed_at, subject FROM commits WHERE project_id = $1 AND seq = ANY($2)",
        project.0,
        &signed(commits.iter().copied())
    );
    let rows = query.fetch_all(db).await?.into_iter();
    let summaries = rows.map(|row| Summary {
        seq: row.seq as Commit,
        sha: row.sha,
        author: row.author,
        committed_at: row.committed_at,
        subject: row.subject,
    });
    Ok(summaries.map(|summary| (summary.seq, summary)).collect())
}

/// When each of some commits was made.
pub async fn times(db: &mut Db, project: ProjectId, commits: &[Commit]) -> Result<HashMap<Commit, DateTime<Utc>>> {
    let query = sqlx::query!(
        "SELECT seq, committed_at FROM commits WHERE project_id = $1 AND seq = ANY($2)",
        project.0,
        &signed(commits.iter().copied())
    );
    Ok(query.fetch_all(db).await?.into_iter().map(|row| (row.seq as Commit, row.committed_at)).collect())
}

pub async fn summary(db: &mut Db, project: ProjectId, commit: Commit) -> Result<Summary> {
    Ok(summaries(db, project, &[commit]).await?.remove(&commit).context("no such commit")?)
}

/// The commit that a watched ref, or the start of exactly one id, names.
pub async fn find(db: &mut Db, project: ProjectId, name: &str) -> Result<Option<Commit>> {
    let by_ref = sqlx::query_scalar!(
        "SELECT seq FROM refs WHERE project_id = $1 AND name = $2 ORDER BY position",
        project.0,
        name
    );
    if let Some(seq) = by_ref.fetch_optional(&mut *db).await? {
        return Ok(Some(seq as Commit));
    }
    if name.len() < 4 || !name.bytes().all(|c| c.is_ascii_hexdigit()) {
        return Ok(None);
    }
    let start = name.to_lowercase();
    let by_id = sqlx::query_scalar!(
        "SELECT seq FROM commits WHERE project_id = $1 AND sha >= $2 AND sha < $2 || 'g' LIMIT 2",
        project.0,
        start
    );
    Ok(match by_id.fetch_all(db).await?[..] {
        [seq] => Some(seq as Commit),
        _ => None,
    })
}

/// The newest commits whose subject or author holds the text.
pub async fn search(db: &mut Db, project: ProjectId, text: &str, limit: i64) -> Result<Vec<Commit>> {
    let query = sqlx::query_scalar!(
        "SELECT seq FROM commits WHERE project_id = $1 AND (subject ILIKE $2 OR author ILIKE $2) ORDER BY seq DESC LIMIT $3",
        project.0,
        super::containing(text),
        limit
    );
    Ok(unsigned(query.fetch_all(db).await?))
}
