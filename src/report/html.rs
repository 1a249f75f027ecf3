//! The interactive page: one file that holds its style, its script and its data.

use super::colours::is_dark;
use super::layout::{Block, Layout, Region};
use super::{Report, svg};
use crate::formats::origins::{Operand, title};
use crate::planners::Buffer;
use serde::Serialize;
use std::io::{self, Write};

const PAGE: &str = include_str!("page/page.html");
const STYLE: &str = include_str!("page/page.css");
const SCRIPTS: [&str; 8] = [
    include_str!("page/data.js"),
    include_str!("page/draw.js"),
    include_str!("page/axes.js"),
    include_str!("page/overlay.js"),
    include_str!("page/details.js"),
    include_str!("page/lists.js"),
    include_str!("page/search.js"),
    include_str!("page/controls.js"),
];

#[derive(Serialize)]
struct PageFault<'a> {
    text: &'a str,
    buffers: &'a [usize],
    /// The first column and the end, and the first byte and the end.
    regions: Vec<(usize, usize, u64, u64)>,
}

#[derive(Serialize)]
struct PageOperation<'a> {
    column: usize,
    name: &'a str,
    repeat: bool,
    inputs: &'a [Operand],
    outputs: &'a [Operand],
}

impl Report<'_> {
    /// Writes a page that needs no network, with zoom, search and details on hover.
    ///
    /// # Errors
    /// The stream fails.
    pub fn write_html(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(
            out,
            "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">"
        )?;
        writeln!(
            out,
            "<title>{} · tenpool</title>\n<style>\n{STYLE}</style>",
            svg::escaped(self.title, 200)
        )?;
        write!(out, "{PAGE}<script id=\"data\" type=\"application/json\">")?;
        self.write_data(&mut Object::open(out)?)?;
        writeln!(
            out,
            "}}</script>\n<script type=\"module\">\n{}</script>\n</html>",
            SCRIPTS.join("\n")
        )
    }

    /// Steps are strings, because they may be timestamps with more digits than a script's numbers.
    fn write_data(&self, data: &mut Object<'_>) -> io::Result<()> {
        let (layout, named) = (Layout::of(self), self.named);
        let buffers = named.problem().buffers();
        data.field("title", self.title)?;
        data.field("count", self.buffer_count())?;
        data.field("verdict", self.verdict)?;
        data.field("facts", &self.facts)?;
        data.field("remarks", self.remarks())?;
        self.write_faults(data, &layout)?;
        self.write_origins(data, &layout)?;
        let colours = &layout.colours;
        data.field("palette", &colours.palette)?;
        data.list("dark", colours.palette.iter().map(|colour| is_dark(colour)))?;
        data.field("kinds", &colours.kinds)?;
        data.field("shaded", colours.sizes)?;
        data.field("bound", named.problem().lower_bound())?;
        data.field("focus", layout.focus)?;
        data.field("notes", &named.notes)?;
        data.list("steps", layout.steps.iter().map(i64::to_string))?;
        data.list("names", (0..buffers.len()).map(|index| named.name(index)))?;
        data.list("sizes", buffers.iter().map(Buffer::size))?;
        data.field("offsets", self.plan.map(|plan| plan.offsets()))?;
        let constrained = buffers
            .iter()
            .enumerate()
            .map(|(index, buffer)| (index, constraints(buffer)));
        data.list(
            "constraints",
            constrained.filter(|(_, text)| !text.is_empty()),
        )?;
        data.list(
            "memories",
            layout
                .panels
                .iter()
                .map(|panel| (panel.name, panel.capacity)),
        )?;
        let flat = |Block {
                        buffer,
                        columns,
                        bytes,
                        shade,
                    }: &Block| {
            [
                *buffer as u64,
                columns.start as u64,
                columns.end as u64,
                bytes.start,
                bytes.end - bytes.start,
                *shade as u64,
            ]
        };
        data.list(
            "blocks",
            layout
                .panels
                .iter()
                .map(|panel| panel.blocks.iter().flat_map(flat).collect::<Vec<_>>()),
        )
    }
    fn write_faults(&self, data: &mut Object<'_>, layout: &Layout<'_>) -> io::Result<()> {
        let in_columns = |Region { steps, bytes }: &Region| {
            (
                layout.column(steps.start),
                layout.column(steps.end),
                bytes.start,
                bytes.end,
            )
        };
        let faults = self.faults.iter().map(|fault| PageFault {
            text: &fault.text[..fault.brief],
            buffers: &fault.buffers,
            regions: fault.regions.iter().map(in_columns).collect(),
        });
        data.list("faults", faults)?;
        data.field("faultsCut", self.has_more_faults)?;
        data.field("crowd", self.crowd)
    }

    fn write_origins(&self, data: &mut Object<'_>, layout: &Layout<'_>) -> io::Result<()> {
        let origins = &self.named.origins;
        let operations = origins.operations.iter().map(|operation| PageOperation {
            column: layout.column(operation.step),
            name: &operation.name,
            repeat: operation.is_repeat,
            inputs: &operation.inputs,
            outputs: &operation.outputs,
        });
        data.list("operations", operations)?;
        let known = [title::KIND, title::SOURCE, title::EVICTED, title::PIECE_OF];
        data.field("known", known.map(|title| self.named.column_index(title)))?;
        data.field("stacks", &origins.stacks)?;
        data.field("stackOf", &origins.stack_of)?;
        data.field("fetched", &origins.fetched)
    }
}

fn constraints(buffer: &Buffer) -> String {
    let parts = [
        (buffer.alignment() > 1).then(|| format!("aligned to {}", buffer.alignment())),
        buffer.offset().map(|offset| format!("fixed at {offset}")),
        (!buffer.gaps().is_empty())
            .then(|| format!("has gaps in steps {}..{}", buffer.lower(), buffer.upper())),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// A JSON object being written inside a script element.
struct Object<'a> {
    out: &'a mut dyn Write,
    separator: &'static str,
}

impl<'a> Object<'a> {
    fn open(out: &'a mut dyn Write) -> io::Result<Self> {
        out.write_all(b"{")?;
        Ok(Self { out, separator: "" })
    }

    fn key(&mut self, key: &str) -> io::Result<serde_json::Serializer<&mut dyn Write, NoMarkup>> {
        write!(
            self.out,
            "{}\"{key}\":",
            std::mem::replace(&mut self.separator, ",\n")
        )?;
        Ok(serde_json::Serializer::with_formatter(
            &mut *self.out,
            NoMarkup,
        ))
    }

    fn field(&mut self, key: &str, value: impl Serialize) -> io::Result<()> {
        Ok(value.serialize(&mut self.key(key)?)?)
    }

    fn list(&mut self, key: &str, items: impl Iterator<Item = impl Serialize>) -> io::Result<()> {
        Ok(serde::Serializer::collect_seq(&mut self.key(key)?, items)?)
    }
}

/// Writes `<` as an escape, so that no name can end the script element or start a comment in it.
struct NoMarkup;

impl serde_json::ser::Formatter for NoMarkup {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        out.write_all(text.replace('<', "\\u003c").as_bytes())
    }
}
