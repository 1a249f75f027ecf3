//! The still picture.

use super::colours::{BY_SIZE, is_dark};
use super::layout::{Block, Layout, Panel};
use super::{Bytes, Count, Report, printable};
use std::io::{self, Write};

const WIDTH: f64 = 960.0;
const LEFT: f64 = 76.0;
const PLOT_WIDTH: f64 = WIDTH - LEFT - 24.0;
const HEADER: f64 = 104.0;
const PLAN_HEIGHT: f64 = 320.0;
const CURVE_HEIGHT: f64 = 80.0;
const PANEL_HEIGHT: f64 = PLAN_HEIGHT + CURVE_HEIGHT + 76.0;
/// Per memory. Past it the smallest, which are all far below a pixel, are left out.
const MAX_BLOCKS: usize = 20_000;
const MAX_PANELS: usize = 16;
const STYLE: &str = "text{font:11px system-ui,sans-serif;fill:#5b6675}\
    .title,.value{font-size:16px;font-weight:600;fill:#1b2430}.name{fill:#fff}.ink{fill:#1b2430}\
    .grid{stroke:#e4e8ee}.rule{stroke-dasharray:5 4}\
    .halo{paint-order:stroke;stroke:#fff;stroke-width:3px}";
const INK: &str = "#1b2430";
const RED: &str = "#d92d20";

/// `text` as the content of an XML or HTML element.
pub(super) fn escaped(text: &str, width: usize) -> String {
    printable(text, width)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

/// A plot's vertical scale: zero bytes at `bottom`, and `top` bytes `height` above it.
#[derive(Clone, Copy)]
struct Scale {
    bottom: f64,
    height: f64,
    top: f64,
}

impl Scale {
    fn y(self, bytes: u64) -> f64 {
        self.bottom - self.height * bytes as f64 / self.top
    }
}

struct Picture<'a> {
    report: &'a Report<'a>,
    layout: &'a Layout<'a>,
    culprits: Vec<usize>,
    out: &'a mut dyn Write,
}

impl Report<'_> {
    /// Writes a still picture: time against offset, above the bytes that are live.
    ///
    /// # Errors
    /// The stream fails.
    pub fn write_svg(&self, out: &mut dyn Write) -> io::Result<()> {
        let layout = Layout::of(self);
        let panels = &layout.panels[..layout.panels.len().min(MAX_PANELS)];
        let height = HEADER + PANEL_HEIGHT * panels.len() as f64;
        writeln!(
            out,
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" role="img">"#
        )?;
        writeln!(
            out,
            "<title>Memory plan of {}</title><style>{STYLE}</style>",
            escaped(self.title, 200)
        )?;
        writeln!(
            out,
            r#"<rect width="{WIDTH}" height="{height}" rx="8" fill="white"/>"#
        )?;
        let mut picture = Picture {
            report: self,
            layout: &layout,
            culprits: self.culprits(),
            out,
        };
        picture.header()?;
        for (index, panel) in panels.iter().enumerate() {
            picture.panel(panel, HEADER + PANEL_HEIGHT * index as f64)?;
        }
        writeln!(out, "</svg>")
    }
}

impl Picture<'_> {
    fn x(&self, column: usize) -> f64 {
        LEFT + PLOT_WIDTH * column as f64 / self.layout.columns().max(1) as f64
    }

    fn text(&mut self, x: f64, y: f64, attributes: &str, text: &str) -> io::Result<()> {
        writeln!(
            self.out,
            r#"<text x="{x:.1}" y="{y:.1}" {attributes}>{}</text>"#,
            escaped(text, 120)
        )
    }

    fn header(&mut self) -> io::Result<()> {
        let report = self.report;
        let title = format!(
            "{}: {}, {}",
            printable(report.title, 50),
            report.buffer_count(),
            report.verdict
        );
        self.text(LEFT, 30.0, r#"class="title""#, &title)?;
        for (index, fact) in report.facts.iter().take(6).enumerate() {
            let x = LEFT + 140.0 * index as f64;
            self.text(x, 56.0, "", &printable(&fact.label, 20))?;
            self.text(x, 76.0, r#"class="value""#, &fact.value)?;
        }
        Ok(())
    }

    fn panel(&mut self, panel: &Panel<'_>, top: f64) -> io::Result<()> {
        let live = panel.live(self.layout.columns(), usize::MAX);
        // Streams may hold more at once than any one step does.
        let peak = match self.layout.panels.len() {
            1 => self.report.named.problem().lower_bound(),
            _ => live.iter().copied().max().unwrap_or(0),
        };
        let used = panel
            .blocks
            .iter()
            .map(|block| block.bytes.end)
            .max()
            .unwrap_or(0)
            .max(peak);
        // A capacity far above the plan would flatten it.
        let capacity = panel.capacity.filter(|&capacity| capacity / 2 <= used);
        let highest = 1.05 * used.max(capacity.unwrap_or(0)).max(1) as f64;
        let plan = Scale {
            bottom: top + PLAN_HEIGHT,
            height: PLAN_HEIGHT,
            top: highest,
        };
        let curve = Scale {
            bottom: plan.bottom + 28.0 + CURVE_HEIGHT,
            height: CURVE_HEIGHT,
            top: highest,
        };

        let mut caption = "offset".to_owned();
        if self.report.named.has_memories() {
            caption += &format!(" in {}", printable(panel.name, 40));
        }
        if panel.blocks.len() > MAX_BLOCKS {
            caption += &format!(" (the largest {} blocks)", Count(MAX_BLOCKS as u64));
        }
        self.text(LEFT, top - 6.0, "", &caption)?;
        self.text(LEFT, plan.bottom + 22.0, "", "bytes live")?;
        let bound = if self.layout.panels.len() > 1 {
            "most live"
        } else {
            "lower bound"
        };
        self.grid(plan, 8.0)?;
        self.grid(curve, 3.0)?;
        self.blocks(panel, plan)?;
        self.curves(panel, &live, curve)?;
        self.rule(
            plan,
            peak,
            INK,
            Some((bound, "end", LEFT + PLOT_WIDTH - 4.0)),
        )?;
        self.rule(curve, peak, INK, None)?;
        if let Some(capacity) = capacity {
            self.rule(plan, capacity, RED, Some(("capacity", "start", LEFT + 4.0)))?;
            self.rule(curve, capacity, RED, None)?;
        }
        self.time_axis(curve.bottom + 16.0)
    }

    fn grid(&mut self, scale: Scale, most_lines: f64) -> io::Result<()> {
        let spacing = ((scale.top / most_lines).ceil() as u64).next_power_of_two();
        for bytes in (0..=scale.top as u64 / spacing).map(|line| line * spacing) {
            let y = scale.y(bytes);
            writeln!(
                self.out,
                r#"<path class="grid" d="M{LEFT} {y:.1}h{PLOT_WIDTH}"/>"#
            )?;
            let label = Bytes(bytes)
                .to_string()
                .replace(".00 ", " ")
                .replace(".0 ", " ");
            self.text(LEFT - 8.0, y + 4.0, r#"text-anchor="end""#, &label)?;
        }
        Ok(())
    }

    fn blocks(&mut self, panel: &Panel<'_>, scale: Scale) -> io::Result<()> {
        let rank = |block: &Block| {
            let area =
                block.columns.len() as u128 * u128::from(block.bytes.end - block.bytes.start);
            (self.culprits.binary_search(&block.buffer).is_ok(), area)
        };
        let mut ranked: Vec<_> = panel
            .blocks
            .iter()
            .map(|block| (rank(block), block))
            .collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        for &((is_culprit, _), block) in &ranked[ranked.len().saturating_sub(MAX_BLOCKS)..] {
            let (x, y) = (self.x(block.columns.start), scale.y(block.bytes.end));
            let least = if is_culprit { 1.5 } else { 0.0 };
            let (width, height) = (
                (self.x(block.columns.end) - x).max(least),
                (scale.y(block.bytes.start) - y).max(least),
            );
            let fill = if is_culprit {
                RED
            } else {
                self.layout.colours.palette[block.shade]
            };
            let opacity = if is_culprit {
                r#" fill-opacity=".7""#
            } else {
                ""
            };
            let edge = if width.min(height) > 2.0 {
                r#" stroke="white" stroke-width=".6""#
            } else {
                ""
            };
            let name = self.report.named.name(block.buffer);
            writeln!(
                self.out,
                r#"<rect x="{x:.2}" y="{y:.2}" width="{width:.2}" height="{height:.2}" fill="{fill}"{opacity}{edge}><title>{}</title></rect>"#,
                escaped(name, 200)
            )?;
            if width > 36.0 && height > 14.0 {
                let class = if is_dark(fill) {
                    r#"class="name""#
                } else {
                    r#"class="ink""#
                };
                self.text(
                    x + 4.0,
                    y + height / 2.0 + 4.0,
                    class,
                    &printable(name, (width / 7.5) as usize),
                )?;
            }
        }
        Ok(())
    }

    /// The live bytes, stacked by kind under a legend if there are kinds.
    fn curves(&mut self, panel: &Panel<'_>, live: &[u64], scale: Scale) -> io::Result<()> {
        let colours = &self.layout.colours;
        if colours.kinds.is_empty() {
            return self.curve(live, live, BY_SIZE[3], scale);
        }
        let (mut right, y) = (LEFT + PLOT_WIDTH, scale.bottom - scale.height - 6.0);
        let room = (PLOT_WIDTH - 80.0) / colours.kinds.len() as f64 - 22.0;
        for (shade, (kind, fill)) in colours.kinds.iter().zip(&colours.palette).enumerate().rev() {
            self.curve(live, &panel.live(live.len(), shade), fill, scale)?;
            let kind = printable(kind, (room / 6.0) as usize);
            right -= 22.0 + 6.0 * kind.chars().count() as f64;
            writeln!(
                self.out,
                r#"<path fill="{fill}" d="M{right:.1} {y:.1}h9v-9h-9z"/>"#
            )?;
            self.text(right + 12.0, y, "", &kind)?;
        }
        Ok(())
    }

    /// Where columns are thinner than a pixel, each pixel shows the one with the most `live`.
    fn curve(&mut self, live: &[u64], part: &[u64], fill: &str, scale: Scale) -> io::Result<()> {
        write!(
            self.out,
            r#"<path fill="{fill}" d="M{LEFT} {}"#,
            scale.bottom
        )?;
        let per_pixel = (live.len() / PLOT_WIDTH as usize).max(1);
        for start in (0..live.len()).step_by(per_pixel) {
            let end = live.len().min(start + per_pixel);
            let fullest = (start..end)
                .max_by_key(|&column| live[column])
                .unwrap_or(start);
            write!(
                self.out,
                "V{:.1}H{:.1}",
                scale.y(part[fullest]),
                self.x(end)
            )?;
        }
        writeln!(self.out, r#"V{}z"/>"#, scale.bottom)
    }

    fn rule(
        &mut self,
        scale: Scale,
        bytes: u64,
        colour: &str,
        label: Option<(&str, &str, f64)>,
    ) -> io::Result<()> {
        let y = scale.y(bytes);
        writeln!(
            self.out,
            r#"<path class="rule" stroke="{colour}" d="M{LEFT} {y:.1}h{PLOT_WIDTH}"/>"#
        )?;
        let Some((label, anchor, x)) = label else {
            return Ok(());
        };
        let attributes = format!(r#"class="halo" text-anchor="{anchor}" style="fill:{colour}""#);
        self.text(
            x,
            y - 5.0,
            &attributes,
            &format!("{label} {}", Bytes(bytes)),
        )
    }

    fn time_axis(&mut self, y: f64) -> io::Result<()> {
        let steps = &self.layout.steps;
        let least = steps.len().div_ceil(7).max(1);
        let round = [1, 2, 5, 10].map(|factor| factor * 10_usize.pow(least.ilog10()));
        let spacing = round
            .into_iter()
            .find(|&spacing| spacing >= least)
            .unwrap_or(least);
        self.text(LEFT - 28.0, y, r#"text-anchor="end""#, "step")?;
        for (column, step) in steps.iter().enumerate().step_by(spacing) {
            self.text(
                self.x(column),
                y,
                r#"text-anchor="middle""#,
                &step.to_string(),
            )?;
        }
        Ok(())
    }
}
