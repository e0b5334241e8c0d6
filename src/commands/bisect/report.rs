//! What `opwatch bisect` found, for people and as JSON.

use std::fmt::Write as _;
use std::io::Write as _;

use anyhow::Result;
use opwatch_model::base::text::{count, indented, printable, short, some_of};
use opwatch_model::findings::diagnosis::Diagnosis;
use opwatch_server::queries::bisection::Findings;
use opwatch_server::queries::regression_detail::{RegressionDetail, plain};

use crate::support::exit::{COULD_NOT_RUN, SUCCESS};

fn diagnosed(diagnosis: &Diagnosis) -> String {
    let mut parts = Vec::from_iter(diagnosis.headline());
    parts.extend(diagnosis.guilty.iter().map(|own| {
        let place = printable(&format!(
            "{}:{} {} {}",
            own.path,
            own.line,
            own.role(&diagnosis.guilty),
            some_of(&own.opcodes, 6)
        ));
        format!("{place}\n{}", indented(&own.lines().join("\n")))
    }));
    parts.extend(diagnosis.repair_headline());
    parts.extend(diagnosis.obstacle().map(printable));
    parts.extend(diagnosis.repair.iter().map(|own| indented(&own.lines().join("\n"))));
    parts.iter().map(|part| format!("\n{part}\n")).collect()
}

fn describe(detail: &RegressionDetail) -> String {
    let regression = &detail.regression;
    let mut text = String::new();
    match &detail.commit {
        Some(culprit) => {
            let commit = &culprit.commit;
            let _ = writeln!(
                text,
                "culprit   {}\nauthor    {}, {}\n\n{}\n",
                commit.sha,
                commit.author,
                commit.committed_at.date_naive(),
                indented(&culprit.message)
            );
            let files: Vec<String> =
                culprit.files.iter().map(|file| format!("{} (+{} -{})", file.path, file.added, file.removed)).collect();
            let _ = writeln!(text, "files     {}", some_of(&files, 8));
            if culprit.lines_name_opcode && detail.diagnosis.guilty.is_empty() {
                let lines: Vec<String> = culprit
                    .lines
                    .iter()
                    .take(12)
                    .map(|line| format!("{}:{}: {}", line.path, line.line, line.text))
                    .collect();
                let _ = writeln!(text, "\n{}", indented(&lines.join("\n")));
            }
        }
        None => {
            let suspects: Vec<String> =
                detail.suspects.iter().map(|commit| format!("{} {}", short(&commit.sha), commit.subject)).collect();
            let _ = writeln!(text, "{}\n\n{}", regression.progress(), indented(&suspects.join("\n")));
        }
    }
    for cause in &regression.causes {
        let _ = writeln!(text, "\n{}. The smallest:\n{}", cause.headline(), indented(&plain(&cause.example)));
    }
    text += &diagnosed(&detail.diagnosis);
    for commit in &regression.altering_commits {
        let _ = writeln!(text, "\nthe wrong answer changed at {} {}", commit.sha, commit.subject);
    }
    if let Some(commit) = &regression.deleting_commit {
        let _ = writeln!(text, "\nits failing cases were deleted by {} {}", commit.sha, commit.subject);
    }
    if let Some(fix) = &regression.fix_commit {
        let _ = writeln!(text, "\nfixed by  {} {}", fix.sha, fix.subject);
    }
    if let Some(related) = &regression.related {
        let _ = writeln!(text, "\n{} of #{}", related.relation, related.id);
    }
    let _ = writeln!(text, "\nreproduce {}", detail.reproduce.as_deref().unwrap_or_default());
    format!(
        "Regression #{}: {} ({})\n\n{}\n",
        regression.id,
        some_of(&regression.opcodes, 20),
        count(regression.cases, "case"),
        indented(&text)
    )
}

/// Returns the exit code.
pub fn print(findings: &Findings, builds: u32, json: bool) -> Result<u8> {
    write(findings, builds, json)?;
    Ok(if findings.incomplete && findings.regressions.is_empty() { COULD_NOT_RUN } else { SUCCESS })
}

fn write(findings: &Findings, builds: u32, json: bool) -> Result<()> {
    let mut out = std::io::stdout().lock();
    if json {
        findings.notes.iter().for_each(|note| eprintln!("{note}"));
        return Ok(writeln!(
            out,
            "{}",
            serde_json::json!({ "builds": builds, "regressions": findings.regressions, "followed": findings.followed, "flaky": findings.flaky, "notes": findings.notes })
        )?);
    }
    findings.regressions.iter().try_for_each(|detail| writeln!(out, "{}", describe(detail)))?;
    for (commit, made) in findings.followed.iter().flat_map(|row| row.changes.iter().map(|made| (&row.commit, made))) {
        let (cases, opcodes) = (count(made.cases, "case"), made.named.join(", "));
        writeln!(out, "{cases} of {opcodes}: {} by {} {}", made.change.describe(), short(&commit.sha), commit.subject)?;
    }
    for case in findings.flaky.iter().take(20) {
        let since = case.since.as_deref().map(|sha| format!(", since {}", short(sha))).unwrap_or_default();
        writeln!(out, "Flaky{since}: {}", case.input)?;
    }
    findings.notes.iter().try_for_each(|note| writeln!(out, "{note}"))?;
    Ok(writeln!(out, "{}, {}.", count(findings.regressions.len(), "regression"), count(builds, "build"))?)
}
