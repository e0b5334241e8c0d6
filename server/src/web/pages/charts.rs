//! Drawing heatmaps and trends. A drawing is 240 wide and 40 high.

use opwatch_model::Change;
use opwatch_model::base::text::{count, thousands};

use crate::store::results::Totals;

/// The shades of a heatmap, by the share of cases that fail: the class, the sign and the meaning.
pub const SHADES: [(&str, &str, &str); 6] = [
    ("all", "✓", "none fail"),
    ("few", "○", "under 5% fail"),
    ("some", "◔", "under half fail"),
    ("most", "◕", "half or more fail"),
    ("none", "●", "all fail"),
    ("absent", "–", "none pass or fail"),
];

pub struct Look {
    pub class: String,
    pub sign: &'static str,
    pub words: String,
}

/// How a square of a heatmap looks. Its shade is the share that fails, and its sign that too unless something changed.
pub fn square(totals: &Option<Totals>, change: &Option<Change>, not_run: bool) -> Look {
    let Some(Totals { passing, failing, .. }) = *totals else {
        let (sign, words) = if not_run { ("!", "did not build or run") } else { ("?", "untested") };
        return Look { class: "untested".into(), sign, words: words.into() };
    };
    let (shade, sign, _) = SHADES[match (passing, failing) {
        (0, 0) => 5,
        (_, 0) => 0,
        (0, _) => 4,
        _ if u64::from(failing) * 19 < passing.into() => 1,
        _ if failing < passing => 2,
        _ => 3,
    }];
    let (class, sign) = match change {
        Some(Change::Broke) => (format!("{shade} broke"), "▼"),
        Some(Change::Fixed) => (format!("{shade} fixed"), "▲"),
        Some(_) => (format!("{shade} other"), "◆"),
        None => (shade.into(), sign),
    };
    let change = change.map(|change| format!("{}: ", change.describe())).unwrap_or_default();
    Look {
        class,
        sign,
        words: format!("{change}{} of {} fail", thousands(failing.into()), thousands((passing + failing).into())),
    }
}

/// The points of a line of failing cases over commits.
pub fn trend_line(points: &[Totals]) -> String {
    step_line(&points.iter().map(|totals| totals.failing).collect::<Vec<_>>())
}

/// The same for any counts.
pub fn step_line(points: &[u32]) -> String {
    let most = points.iter().copied().max().unwrap_or(0).max(1);
    let step = 240.0 / points.len() as f32;
    let level = |(index, &count): (usize, &u32)| {
        let y = 38.0 - 36.0 * count as f32 / most as f32;
        format!("{:.1},{y:.1} {:.1},{y:.1}", index as f32 * step, (index + 1) as f32 * step)
    };
    points.iter().enumerate().map(level).collect::<Vec<_>>().join(" ")
}

/// In the largest unit of which it has at least two.
pub fn duration(seconds: i64) -> String {
    let units = [(365 * 86_400, "year"), (86_400, "day"), (3600, "hour"), (60, "minute")];
    let (length, unit) = units.into_iter().find(|(length, _)| seconds >= 2 * length).unwrap_or((1, "second"));
    count((seconds + length / 2) / length, unit)
}

/// A value for each period.
pub struct Chart {
    pub title: &'static str,
    pub summary: String,
    /// What the top and the bottom stand for.
    pub scale: [String; 2],
    pub points: String,
    pub is_filled: bool,
}

impl Chart {
    /// It spans only the values that occur, since a few cases among a million would not show otherwise.
    pub fn line(title: &'static str, values: &[Option<i64>], name: fn(i64) -> String) -> Self {
        let values: Vec<i64> = values.iter().flatten().copied().collect();
        let [most, least, last] =
            [values.iter().max(), values.iter().min(), values.last()].map(|own| own.copied().unwrap_or(0));
        let points = step_line(&values.iter().map(|value| (value - least) as u32).collect::<Vec<_>>());
        let scale = [Some(most).filter(|_| most > least).map(name).unwrap_or_default(), name(least)];
        Self { title, summary: format!("{} now", name(last)), scale, points, is_filled: false }
    }

    /// Of times in seconds.
    pub fn bars(title: &'static str, summary: String, values: &[Option<i64>]) -> Self {
        let line = step_line(&values.iter().map(|value| value.unwrap_or(0) as u32).collect::<Vec<_>>());
        let scale = [values.iter().flatten().max().copied().map(duration).unwrap_or_default(), "0".into()];
        Self { title, summary, scale, points: format!("0,38 {line} 240,38"), is_filled: true }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_square_is_shaded_by_the_share_that_fails_even_where_it_broke() {
        let class =
            |failing, change| square(&Some(Totals { passing: 500 - failing, failing, other: 0 }), &change, false).class;
        assert_eq!(
            [0, 1, 24, 25, 250, 499, 500].map(|failing| class(failing, None)),
            ["all", "few", "few", "some", "most", "most", "none"]
        );
        assert_eq!([1, 500].map(|failing| class(failing, Some(Change::Broke))), ["few broke", "none broke"]);
        assert_eq!(Totals { passing: 999_999, failing: 1, other: 0 }.pass_rate().unwrap(), "99.9%");
    }
}
