//! What the pages, the exports and the API say when a life has ended, held against the truth and against each other.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use axum::Router;
use axum::body::Body;
use axum::http::Request;
use serde_json::Value;
use tower::ServiceExt;

use super::Life;
use super::world::{BRANCHES, CorpusKind, bytes, number};

struct Site {
    routes: Router,
    project: String,
}

fn items(value: &Value) -> &[Value] {
    value.as_array().or(value["items"].as_array()).map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn cases(totals: &Value) -> u64 {
    ["passing", "failing", "other"].iter().filter_map(|key| totals[key].as_u64()).sum()
}

impl Site {
    async fn fetch(&self, path: &str) -> Result<String> {
        let response = self.routes.clone().oneshot(Request::get(path).body(Body::empty())?).await?;
        let status = response.status();
        let body = String::from_utf8(axum::body::to_bytes(response.into_body(), usize::MAX).await?.into())?;
        ensure!(status.is_success() || status.is_redirection(), "{path} answers {status}");
        Ok(body)
    }

    async fn page(&self, rest: &str) -> Result<String> {
        self.fetch(&format!("/projects/{}{rest}", self.project)).await
    }

    async fn api(&self, rest: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.fetch(&format!("/api/v1/projects/{}{rest}", self.project)).await?)?)
    }

    /// Checks that a list's exports hold what the API gives.
    async fn exports_agree(&self, rest: &str, list: &Value) -> Result<()> {
        let exported: Value = serde_json::from_str(&self.page(&format!("{rest}&format=json")).await?)?;
        ensure!(exported["items"] == list["items"], "the JSON of {rest} is not the API's");
        let rows =
            csv::Reader::from_reader(self.page(&format!("{rest}&format=csv")).await?.as_bytes()).records().count();
        ensure!(rows == items(list).len() && list["total"] == rows, "the CSV of {rest} has {rows} rows");
        Ok(())
    }

    /// Opens one page of each shape that can be reached from a branch's overview.
    async fn links_answer_and_keep_the_branch(&self, branch: &str) -> Result<()> {
        let (link, home) = (
            regex::Regex::new(r##"href="(/projects/[^"#]*(?:#38;[^"#]*)*)"##)?,
            format!("/projects/{}@{branch}", self.project),
        );
        let names = regex::Regex::new(r"\d\w*|=[^&]*")?;
        let (mut waiting, mut shapes) = (vec![home.clone()], BTreeSet::new());
        while let Some(path) = waiting.pop() {
            let page = self.fetch(&path).await?;
            let own = page
                .split_once("</details>")
                .filter(|(head, _)| head.contains("class=\"branches\""))
                .map_or(&*page, |own| own.1);
            for found in link.captures_iter(own) {
                let address = found[1].replace("&#38;", "&").replace("&amp;", "&");
                let is_of_all = address.ends_with(&format!("{}/regressions?state=open", self.project));
                ensure!(
                    address.starts_with(&home) || is_of_all || address.contains('@') && path.contains("at="),
                    "{path} links to {address}"
                );
                if address.starts_with(&home)
                    && address.matches('=').count() < 2
                    && shapes.insert(names.replace_all(&address, "").into_owned())
                {
                    waiting.push(address);
                }
            }
        }
        Ok(())
    }

    async fn comparisons_mirror(&self, one: &str, other: &str) -> Result<()> {
        let mut sides = Vec::new();
        for (from, to) in [(one, other), (other, one)] {
            let rest = format!("/compare?from={from}&to={to}");
            let found = self.api(&rest).await?;
            self.exports_agree(&rest, &found["cases"]).await?;
            let counted: u64 =
                found["counts"].as_object().into_iter().flatten().filter_map(|(_, own)| own.as_u64()).sum();
            let shown = self.page(&rest).await?.matches("/cases/").count();
            ensure!(
                found["cases"]["total"] == counted && shown as u64 == counted,
                "{rest} counts {counted} and shows {shown}"
            );
            let change = |row: &Value| (text(&row["input"]).to_owned(), text(&row["change"]).to_owned());
            sides.push((items(&found["cases"]).iter().map(change).collect::<BTreeMap<_, _>>(), found["notes"].clone()));
        }
        let pairs = [("broke", "fixed"), ("fixed", "broke"), ("added", "removed"), ("removed", "added")];
        for change in sides[1].0.values_mut() {
            *change = pairs.iter().find(|pair| pair.0 == change).map_or(&**change, |pair| pair.1).to_owned();
        }
        ensure!(sides[0] == sides[1], "{one} and {other} are no mirror: {sides:?}");
        Ok(())
    }

    async fn counts_match_lists(&self, at: &str) -> Result<()> {
        let (overview, opcodes) =
            (self.api(&format!("?at={at}")).await?, self.api(&format!("/opcodes?at={at}")).await?);
        ensure!(
            cases(&overview) == items(&opcodes).iter().map(cases).sum::<u64>(),
            "the totals at {at} are not its opcodes'"
        );
        self.exports_agree(&format!("/opcodes?at={at}"), &opcodes).await?;
        let rest = format!("/regressions?state=open&at={at}");
        let open = self.api(&rest).await?;
        self.exports_agree(&rest, &open).await?;
        let trends = self.api(&format!("/trends?at={at}")).await?;
        if let Some(last) = items(&trends["periods"]).last() {
            ensure!(
                last["open"] == open["total"] && last["passing"] == overview["passing"],
                "the trend at {at} ends in {last}"
            );
        }
        ensure!(
            overview["open"]["total"] == open["total"],
            "the overview at {at} counts other regressions than it lists"
        );
        for row in items(&self.api(&format!("/commits?change=any&at={at}&limit=6")).await?) {
            for made in items(&row["changes"]) {
                let rest = format!("/commits/{}/changes?change={}", text(&row["sha"]), text(&made["change"]));
                let counted: u64 = ["cases", "inherited"].iter().filter_map(|key| made[key].as_u64()).sum();
                ensure!(self.api(&rest).await?["total"] == counted, "{rest} does not list {made}");
            }
        }
        Ok(())
    }
}

impl Life<'_> {
    /// Whether an opcode has failed in just the runs in which its answer was wrong.
    fn is_judged_by_truth(&self, opcode: usize) -> bool {
        self.is_plain(opcode) && !self.was_misled && self.world.kind != CorpusKind::InputsAlone
    }

    async fn opcodes_are_right(&self, site: &Site, branch: usize) -> Result<()> {
        let (world, at) = (&self.world, BRANCHES[branch]);
        let (head, overview) = (world.heads[branch], site.api(&format!("?at={at}")).await?);
        let commits = site.api(&format!("/commits?at={at}&limit=1000")).await?;
        let tested = items(&commits).iter().filter(|row| !row["totals"].is_null());
        let tested: BTreeSet<usize> = tested.map(|row| number(text(&row["sha"]))).collect();
        for row in items(&site.api(&format!("/opcodes?at={at}")).await?) {
            let name = text(&row["opcode"]);
            let (opcode, view): (usize, _) = (name[2..].parse()?, site.api(&format!("/opcodes/{name}?at={at}")).await?);
            ensure!(
                cases(&view) == cases(row) && view["cases"]["total"] == cases(row),
                "{name} lists other cases than it counts"
            );
            let (since, fails) = (&view["timelines"][0]["since"], row["failing"] != 0);
            let Some(sha) = since["commit"]["sha"].as_str() else {
                ensure!(!self.is_judged_by_truth(opcode), "{name} on {at} is so since no commit");
                continue;
            };
            let (commit, is_wrong) = (number(sha), |commit: usize| world.tree(commit).answers[opcode] != 0);
            ensure!(world.holds(head, commit), "{name} on {at} is so since {commit}, of another branch");
            if !self.is_judged_by_truth(opcode) || !world.runs_today(head) || !world.rows_at(head).contains_key(&opcode)
            {
                continue;
            }
            ensure!(fails == is_wrong(head), "{name} on {at} is counted as {row}");
            ensure!(!fails || overview["condition"] != "healthy", "{at} is healthy, and {name} is broken");
            let is_removal = since["change"] == "removed";
            ensure!(is_wrong(commit) == fails || is_removal, "{name} on {at} is not so at {commit}");
            let turns = world.nodes[commit].parents.first().is_some_and(|&parent| is_wrong(parent) != fails);
            ensure!(turns || since["exact"] == false || is_removal, "{name} on {at} was so before {commit}");
            // A case that was deleted and added again was not run in between.
            if world.kind == CorpusKind::InTree {
                let mut later = world.line(head).take_while(|&own| world.holds(own, commit));
                let is_run = |own: &usize| tested.contains(own) && world.rows_at(*own).contains_key(&opcode);
                let other = later.find(|own| is_run(own) && is_wrong(*own) != fails);
                ensure!(other.is_none(), "{name} on {at} is so since {commit}, and not at {other:?}");
            }
            let found =
                site.api(&format!("/search?at={at}&q=0x{}", bytes(opcode, world.tree(head).answers[opcode]))).await?;
            ensure!(found["cases"]["items"][0]["input"] == name, "{name} is not found by its answer");
        }
        Ok(())
    }

    async fn releases_are_right(&self, site: &Site) -> Result<()> {
        let world = &self.world;
        for row in items(&site.api("/regressions").await?) {
            let rest = format!("/regressions/{}", row["id"]);
            let (view, listed) = (site.api(&rest).await?, site.api(&format!("{rest}/cases")).await?);
            ensure!(listed["total"] == row["cases"], "{rest} lists other cases than it counts");
            let opcodes: Vec<usize> =
                items(&row["opcodes"]).iter().map(|name| text(name)[2..].parse().unwrap()).collect();
            let Some(culprit) = row["culprit"].as_str().map(number) else { continue };
            for release in
                items(&view["releases"]).iter().filter(|_| opcodes.iter().all(|&own| self.is_judged_by_truth(own)))
            {
                let tag: usize = text(&release["tag"])[1..].parse()?;
                let answers =
                    || opcodes.iter().map(|&own| [tag, culprit].map(|commit| world.tree(commit).answers[own]));
                let (is_wrong, is_alike) = (answers().any(|own| own[0] != 0), answers().any(|own| own[0] == own[1]));
                let is_right = match release["affected"].as_bool() {
                    _ if tag != culprit && world.holds(culprit, tag) => release["affected"] == false,
                    _ if tag == culprit => release["affected"] == true,
                    // Ancestry can't know of a fix that no run has seen.
                    _ if release["failing"].is_null() => {
                        release["affected"] != true || world.holds(tag, culprit) || is_alike
                    }
                    Some(true) => is_wrong && (is_alike || world.holds(tag, culprit)),
                    _ => {
                        !world.line(tag).any(|own| own == culprit)
                            || !opcodes.iter().any(|own| {
                                let mut line = world.line(tag).take_while(|&commit| commit >= culprit);
                                world.rows_at(tag).contains_key(own)
                                    && line.all(|commit| world.tree(commit).answers[*own] != 0)
                            })
                    }
                };
                ensure!(is_right, "{rest}, broken by {culprit}, says {release}");
            }
        }
        Ok(())
    }

    pub async fn check_pages(&mut self) -> Result<()> {
        let site =
            Site { routes: crate::web::router(self.rig.app.clone()), project: self.rig.project().name().to_owned() };
        // Some of these are on no branch, and some don't build.
        self.world.tags = (0..self.world.nodes.len()).step_by(self.world.nodes.len().div_ceil(6)).collect();
        self.rig.fetch(&self.world).await?;
        self.releases_are_right(&site).await.context("before the tags are tested")?;
        self.rig.settle(&mut self.world).await?;
        self.releases_are_right(&site).await?;
        let tags: Vec<String> = self.world.tags.iter().map(|tag| format!("v{tag}")).collect();
        for (branch, name) in BRANCHES.into_iter().enumerate().take(self.world.heads.len()) {
            self.opcodes_are_right(&site, branch).await?;
            site.counts_match_lists(name).await?;
            for tag in tags.iter().skip(branch).step_by(2) {
                site.comparisons_mirror(name, tag).await?;
            }
        }
        site.counts_match_lists(&tags[tags.len() / 2]).await?;
        site.links_answer_and_keep_the_branch(BRANCHES[self.world.heads.len() - 1]).await
    }
}
