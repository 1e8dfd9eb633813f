//! The results as an SVG chart: a line for each workload, with a dot for each contender.

use std::fmt;

use crate::report::Report;

/// A palette that colour-blind readers can tell apart.
const COLOURS: [&str; 7] =
    ["#d55e00", "#0072b2", "#56b4e9", "#000000", "#cc79a7", "#009e73", "#e69f00"];
const WIDTH: f64 = 860.0;
const LEFT: f64 = 130.0;
const TOP: f64 = 84.0;
const LINE: f64 = 22.0;
const TICKS: [f64; 9] = [0.5, 1.0, 2.0, 4.0, 10.0, 30.0, 100.0, 1_000.0, 10_000.0];

pub struct Chart<'a>(pub &'a Report);

impl fmt::Display for Chart<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self(report) = self;
        let rows: Vec<_> = report.workloads.iter().filter(|row| !row.ratios.is_empty()).collect();
        let mut contenders = report.contenders();
        contenders.retain(|&name| name != "native");
        let contenders: Vec<_> = contenders.into_iter().zip(COLOURS.iter().cycle()).collect();
        let most = rows.iter().flat_map(|row| row.ratios.values()).fold(2.0, |a, &b| b.max(a));
        let x = |ratio: f64| LEFT + (WIDTH - LEFT - 30.0) * (ratio.max(0.5) / 0.5).log(most / 0.5);
        let bottom = TOP + LINE * rows.len() as f64;
        let height = bottom + 24.0;

        writeln!(
            f,
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="white"/>
<text x="12" y="24" font-size="15" font-weight="bold">Time against a native run (further left is faster)</text>"#
        )?;
        let mut left = LEFT;
        for (name, colour) in &contenders {
            writeln!(f, r#"<circle cx="{left}" cy="48" r="5" fill="{colour}"/>"#)?;
            writeln!(f, r#"<text x="{}" y="52">{name}</text>"#, left + 9.0)?;
            left += 34.0 + 7.0 * name.len() as f64;
        }
        for tick in TICKS.into_iter().filter(|&tick| tick <= most) {
            let (x, shade) = (x(tick), if tick == 1.0 { "gray" } else { "gainsboro" });
            writeln!(f, r#"<path d="M{x:.1} {}V{bottom}" stroke="{shade}"/>"#, TOP - 14.0)?;
            let y = bottom + 14.0;
            writeln!(f, r#"<text x="{x:.1}" y="{y}" text-anchor="middle">{tick}×</text>"#)?;
        }
        for (i, row) in rows.iter().enumerate() {
            let y = TOP + LINE * i as f64;
            writeln!(f, r#"<text x="12" y="{}">{}</text>"#, y + 4.0, row.name)?;
            writeln!(f, r#"<path d="M{LEFT} {y}H{}" stroke="whitesmoke"/>"#, WIDTH - 20.0)?;
            // vfsbox is drawn first and larger, so that a dot on top of it hides neither.
            for (name, colour) in &contenders {
                let Some(&ratio) = row.ratios.get(*name) else { continue };
                let (x, r) = (x(ratio), if *name == "vfsbox" { 7 } else { 4 });
                writeln!(f, r#"<circle cx="{x:.1}" cy="{y}" r="{r}" fill="{colour}"/>"#)?;
            }
        }
        writeln!(f, "</svg>")
    }
}
