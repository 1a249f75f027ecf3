//! Putting a plan, and perhaps other operators, into a model without repacking it.
//!
//! The old file follows a prefix with a new root. Nothing in it needs to be understood, except the
//! two fields that count from the file's start.

use super::builder::{Builder, Fields, Link};
use super::edit::Edit;
use super::graph::Graph;
use super::schema::{self, PLAN_HEADER_WORDS, PLAN_NAME, UNPLANNED, model};
use super::wire::malformed_at;
use crate::formats::FormatError;

/// The model with these offsets, which fit an `int32`, as its plan.
pub fn with_plan(graph: &Graph<'_>, offsets: &[Option<u64>]) -> Result<Vec<u8>, FormatError> {
    let plan = plan_bytes(graph, offsets);
    match reusable_plan(graph, plan.len()) {
        Some(at) => {
            let mut bytes = followed_by_file(Vec::new(), graph)?;
            bytes[at..at + plan.len()].copy_from_slice(&plan);
            Ok(bytes)
        }
        None => extend(Builder::default(), graph, Vec::new(), &[], &plan),
    }
}

/// The model with another main subgraph, and a plan that leaves every tensor to the host.
pub fn with_edit(graph: &Graph<'_>, edit: &Edit) -> Result<Vec<u8>, FormatError> {
    let mut builder = Builder::default();
    let built = edit.build(&mut builder, graph)?;
    let tensors = graph.tensors.len() - graph.main().tensors.len() + built.tensor_count;
    let mut subgraphs = Vec::from_iter(graph.subgraphs.iter().map(|sub| Link::old(sub.table.at)));
    subgraphs[0] = built.subgraph;
    let lists = [
        (model::SUBGRAPHS, builder.list(&subgraphs)),
        (model::OPERATOR_CODES, builder.list(&built.codes)),
    ];
    let plan = plan_bytes(graph, &vec![None; tensors]);
    extend(builder, graph, built.buffers, &lists, &plan)
}

fn plan_bytes(graph: &Graph<'_>, offsets: &[Option<u64>]) -> Vec<u8> {
    let header: [usize; PLAN_HEADER_WORDS] = [0, graph.subgraphs.len(), offsets.len()];
    let offsets = offsets
        .iter()
        .map(|offset| offset.map_or(UNPLANNED, |offset| offset as i32));
    let words = header.into_iter().map(|word| word as i32).chain(offsets);
    words.flat_map(i32::to_le_bytes).collect()
}

/// Where an earlier plan of the same length lies, if nothing else uses its bytes.
fn reusable_plan(graph: &Graph<'_>, length: usize) -> Option<usize> {
    let index = graph.plan_buffer()?;
    let data = &graph.buffers[index].data;
    let mut buffers = graph.buffers.iter().enumerate();
    let shared = graph.tensors.iter().any(|tensor| tensor.buffer == index)
        || (graph.metadata.iter()).any(|entry| entry.is_plan() != (entry.buffer == index))
        || buffers.any(|(n, other)| {
            n != index && other.data.start < data.end && data.start < other.data.end
        });
    (data.len() == length && !shared).then_some(data.start)
}

/// Adds `new_buffers` and the plan, and replaces the root's other `lists`.
fn extend(
    mut builder: Builder,
    graph: &Graph<'_>,
    new_buffers: Vec<Link>,
    lists: &[(usize, Link)],
    plan: &[u8],
) -> Result<Vec<u8>, FormatError> {
    let old_buffers = graph
        .buffers
        .iter()
        .map(|buffer| Link::old(buffer.table_at));
    let mut buffers = Vec::from_iter(old_buffers.chain(new_buffers));
    let entry = Fields::default()
        .with_link(schema::metadata::NAME, builder.text(PLAN_NAME))
        .with_index(schema::metadata::BUFFER, buffers.len());
    let buffer = Fields::default().with_link(schema::buffer::DATA, builder.data(plan));
    buffers.push(builder.table(&buffer));
    let others = graph.metadata.iter().filter(|entry| !entry.is_plan());
    let mut metadata = Vec::from_iter(others.map(|entry| Link::old(entry.table_at)));
    metadata.push(builder.table(&entry));
    let own = [
        (model::BUFFERS, builder.list(&buffers)),
        (model::METADATA, builder.list(&metadata)),
    ];
    let prefix = builder.finish(graph.root, model::FIELDS, |fields| {
        (own.iter().chain(lists)).fold(fields, |fields, &(slot, list)| fields.with_link(slot, list))
    })?;

    let shift = prefix.len();
    let (mut bytes, mut end) = (followed_by_file(prefix, graph)?, 0);
    for &(at, offset) in &graph.file_offsets {
        if at < end || offset > graph.root.file.len() as u64 {
            return Err(malformed_at(at, "an offset leads nowhere in the file"));
        }
        end = at + size_of::<u64>();
        bytes[shift + at..shift + end].copy_from_slice(&(offset + shift as u64).to_le_bytes());
    }
    Ok(bytes)
}

fn followed_by_file(mut bytes: Vec<u8>, graph: &Graph<'_>) -> Result<Vec<u8>, FormatError> {
    bytes.try_reserve_exact(graph.root.file.len())?;
    bytes.extend(graph.root.file);
    Ok(bytes)
}
