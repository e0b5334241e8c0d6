//! What each template under `templates/` is given.

use askama::Template;

use super::links::Links;
use crate::store::commits::Summary;
use crate::views::case::{CaseRow, CaseView};
use crate::views::commit::{CommitRow, CommitView};
use crate::views::compare::Comparison;
use crate::views::gate::GateView;
use crate::views::heatmap::{Heatmap, Stretch};
use crate::views::opcode::OpcodeView;
use crate::views::opcodes::OpcodeRow;
use crate::views::overview::{Health, Overview};
use crate::views::queue::{Queue, RunView};
use crate::views::regression::RegressionView;
use crate::views::search::Matches;
use crate::views::verdict::Verdict;
use crate::views::{Filter, Page};

#[derive(Template)]
#[template(path = "home.html")]
pub struct HomePage<'a> {
    pub links: &'a Links,
    pub projects: &'a [(Links, Health)],
}

#[derive(Template)]
#[template(path = "project.html")]
pub struct ProjectPage<'a> {
    pub links: &'a Links,
    pub filter: &'a Filter,
    pub view: &'a Overview,
    pub heatmap: &'a Heatmap,
}

#[derive(Template)]
#[template(path = "regressions.html")]
pub struct RegressionsPage<'a> {
    pub links: &'a Links,
    pub filter: &'a Filter,
    pub page: &'a Page<RegressionView>,
}

#[derive(Template)]
#[template(path = "regressions.xml")]
pub struct Feed<'a> {
    pub links: &'a Links,
    pub items: &'a [RegressionView],
    pub updated: &'a str,
}

#[derive(Template)]
#[template(path = "regression.html")]
pub struct RegressionPage<'a> {
    pub links: &'a Links,
    pub view: &'a Verdict,
    pub cases: &'a Page<CaseRow>,
}

#[derive(Template)]
#[template(path = "opcodes.html")]
pub struct OpcodesPage<'a> {
    pub links: &'a Links,
    pub filter: &'a Filter,
    pub page: &'a Page<OpcodeRow>,
}

#[derive(Template)]
#[template(path = "opcode.html")]
pub struct OpcodePage<'a> {
    pub links: &'a Links,
    pub filter: &'a Filter,
    pub view: &'a OpcodeView,
}

#[derive(Template)]
#[template(path = "case.html")]
pub struct CasePage<'a> {
    pub links: &'a Links,
    pub view: &'a CaseView,
}

#[derive(Template)]
#[template(path = "suspects.html")]
pub struct SuspectsPage<'a> {
    pub links: &'a Links,
    pub page: &'a Page<CaseRow>,
}

#[derive(Template)]
#[template(path = "commits.html")]
pub struct CommitsPage<'a> {
    pub links: &'a Links,
    pub filter: &'a Filter,
    pub page: &'a Page<CommitRow>,
}

#[derive(Template)]
#[template(path = "commit.html")]
pub struct CommitPage<'a> {
    pub links: &'a Links,
    pub filter: &'a Filter,
    pub view: &'a CommitView,
    pub diff: &'a Comparison,
}

#[derive(Template)]
#[template(path = "compare.html")]
pub struct ComparePage<'a> {
    pub links: &'a Links,
    pub filter: &'a Filter,
    pub refs: &'a [String],
    pub found: &'a Option<(Summary, Summary, Comparison)>,
}

#[derive(Template)]
#[template(path = "variants.html")]
pub struct VariantsPage<'a> {
    pub links: &'a Links,
    pub filter: &'a Filter,
    pub names: &'a [String],
    pub found: &'a Option<Comparison>,
}

#[derive(Template)]
#[template(path = "gate.html")]
pub struct GatePage<'a> {
    pub links: &'a Links,
    pub view: &'a GateView,
}

#[derive(Template)]
#[template(path = "run.html")]
pub struct RunPage<'a> {
    pub links: &'a Links,
    pub view: &'a RunView,
}

#[derive(Template)]
#[template(path = "queue.html")]
pub struct QueuePage<'a> {
    pub links: &'a Links,
    pub view: &'a Queue,
}

#[derive(Template)]
#[template(path = "search.html")]
pub struct SearchPage<'a> {
    pub links: &'a Links,
    pub filter: &'a Filter,
    pub results: &'a [(Links, Matches)],
}
