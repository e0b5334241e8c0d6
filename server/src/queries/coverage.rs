//! Coverage: each variant's totals, the items that lack a case, and the trend.

use opwatch_model::config;
use opwatch_model::results::coverage::{Level, Row};

use super::opcodes::target;
use super::{Filter, Page, Reader, Window, admits};
use crate::error::{Error, Result, ensure};
use crate::store;
use crate::store::coverage::{CoveragePoint, CoverageTotals, Source, VariantCoverage};

const TREND_POINTS: i64 = 120;

/// How an address names the variant of the cases that have none.
pub const NO_VARIANT: &str = "(none)";

pub fn label(variant: &str) -> &str {
    if variant.is_empty() { NO_VARIANT } else { variant }
}

/// The variant that a filter names, or else the only one.
fn chosen<'a>(variants: &'a [VariantCoverage], filter: &Filter) -> Option<&'a VariantCoverage> {
    variants
        .iter()
        .find(|own| label(&own.variant) == filter.variant || variants.len() == 1 && filter.variant.is_empty())
}

/// The variants that a filter names, or those of a target.
fn matching(mut variants: Vec<VariantCoverage>, filter: &Filter) -> Result<Vec<VariantCoverage>> {
    variants.retain(|own| admits(&filter.variant, label(&own.variant)) || filter.variant == target(&own.variant));
    ensure!(filter.variant.is_empty() || !variants.is_empty(), uncounted(&filter.variant));
    Ok(variants)
}

fn uncounted(variant: &str) -> Error {
    Error::not_found(format!("No coverage was counted for the variant {variant:?}."))
}

pub async fn variants(reader: &mut Reader<'_>, filter: &Filter, window: Window) -> Result<Page<VariantCoverage>> {
    let all = store::coverage::variants(&mut reader.db, reader.project.id).await?;
    reader.app.pager.cut(window, matching(all, filter)?, |own| own.variant.clone())
}

async fn one(reader: &mut Reader<'_>, filter: &Filter) -> Result<String> {
    let variants = store::coverage::variants(&mut reader.db, reader.project.id).await?;
    let missing = || match filter.variant.as_str() {
        "" => Error::not_found("Name a `variant`. The list of coverage gives them, once a commit is tested."),
        variant => uncounted(variant),
    };
    Ok(chosen(&variants, filter).ok_or_else(missing)?.variant.clone())
}

/// One variant's items that are not covered: those with no case first, then opcodes before flags and forms.
pub async fn gaps(reader: &mut Reader<'_>, filter: &Filter, window: Window) -> Result<Page<Row>> {
    let (variant, part) = (one(reader, filter).await?, filter.q.trim().to_lowercase());
    let mut rows = store::coverage::gaps(&mut reader.db, reader.project.id, &variant).await?;
    rows.retain(|Row { item, tried }| {
        let named =
            part.is_empty() || [&item.opcode, &item.name].iter().any(|text| text.to_lowercase().contains(&part));
        named && admits(&filter.level, item.level.name()) && admits(&filter.tried, tried.name())
    });
    rows.sort_by_key(|row| (row.tried, row.item.level));
    reader.app.pager.cut(window, rows, |row| row.item.clone())
}

/// The trend of a variant, or of all together. Newest first.
pub async fn trend(reader: &mut Reader<'_>, filter: &Filter, window: Window) -> Result<Page<CoveragePoint>> {
    let variant = if filter.variant.is_empty() { None } else { Some(one(reader, filter).await?) };
    let points = store::coverage::points(&mut reader.db, reader.project.id, variant.as_deref(), i64::MAX).await?;
    reader.app.pager.cut(window, points, |point| (point.commit.clone(), point.counted_at))
}

pub struct CoverageView {
    /// Each has its file's name, or its command.
    pub sources: Vec<Source>,
    pub variants: Page<VariantCoverage>,
    /// The one variant that is shown, with its gaps.
    pub chosen: Option<(String, Page<Row>)>,
    /// Of that variant, or else of all.
    pub totals: CoverageTotals,
    /// Oldest first.
    pub trend: Vec<CoveragePoint>,
}

impl CoverageView {
    /// How many items of a level had no case, at each point of the trend.
    pub fn lacking(&self, level: &Level) -> Vec<u32> {
        self.trend.iter().map(|point| point.totals.levels()[*level as usize].no_case).collect()
    }
}

pub async fn view(reader: &mut Reader<'_>, filter: &Filter, window: Window) -> Result<CoverageView> {
    let project = reader.project;
    let (all, stored) = (
        store::coverage::variants(&mut reader.db, project.id).await?,
        store::coverage::sources(&mut reader.db, project.id).await?,
    );
    let source = |(name, _): (String, _)| {
        let file = project.config.inventories.iter().find(|own| own.name() == name).and_then(|own| own.file.as_ref());
        let shown =
            file.and_then(|file| file.file_name()).map_or(name.clone(), |file| file.to_string_lossy().into_owned());
        Source { source: shown, ..stored.iter().find(|own| own.source == name).cloned().unwrap_or_default() }
    };
    let own = chosen(&all, filter).cloned();
    let variant = own.as_ref().map(|own| own.variant.as_str());
    let mut trend = store::coverage::points(&mut reader.db, project.id, variant, TREND_POINTS).await?;
    trend.reverse();
    Ok(CoverageView {
        sources: sources(&project.config).into_iter().map(source).collect(),
        totals: own.as_ref().map_or_else(|| CoverageTotals::sum(&all), |own| own.totals),
        // With a variant chosen, the cursor is that of its gaps.
        variants: variants(reader, filter, if own.is_some() { Window::ALL } else { window }).await?,
        chosen: match own {
            Some(own) => Some((own.variant, gaps(reader, filter, window).await?)),
            None => None,
        },
        trend,
    })
}

/// The name under which a suite's exploration is a source of inventories.
pub fn explored(suite: &str) -> String {
    format!("exploration of {suite}")
}

/// The name of each of a project's sources of inventories, and the variants that it describes.
pub fn sources(project: &config::Project) -> Vec<(String, &[String])> {
    let explorations =
        project.suites.iter().filter(|suite| suite.explore).map(|suite| (explored(&suite.name), &[][..]));
    project.inventories.iter().map(|own| (own.name(), &own.variants[..])).chain(explorations).collect()
}
