//! The whole tensor arena, found by following the host's allocations in their order.
//!
//! Persistent data grows down from the arena's end. Below it lie, one after another in time, the
//! descriptions that a kernel holds while it is prepared, the planner's lists, and the tensors.

use super::needs::{MAX_SCRATCH_BUFFERS, POINTER_BYTES, description_bytes, options_alignment};
use super::{ALIGNMENT, Host, Layout, aligned};
use crate::formats::tflite::file::graph::{Graph, Operator};
use crate::formats::tflite::file::schema::Kind;
use crate::formats::tflite::file::schema::options::{CONTAINER, SHARED_NAME};
use std::collections::{BTreeMap, BTreeSet};

/// The recording allocator, its memory and its planner. Those that do not record are smaller.
const ALLOCATOR_BYTES: u64 = 104 + 72 + 272;
const OPTIONS_ALLOCATOR_BYTES: u64 = 16;
const SUBGRAPH_BYTES: u64 = 24;
pub const TENSOR_BYTES: u64 = 24;
pub const NODE_BYTES: u64 = 64;
const RESOURCE_LIST_BYTES: u64 = 16;
const RESOURCE_BYTES: u64 = 40;
const COMPRESSED_TENSOR_BYTES: u64 = 32;
const SCRATCH_REQUEST_BYTES: u64 = 16;
/// What the planner holds for every tensor and scratch buffer, and for each that it places.
pub const PLANNING_BYTES: (u64, u64) = (32, 40);
const MAX_RESOURCE_NAME_BYTES: usize = 1 << 10;

/// The sizes of a tensor arena, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arena {
    /// The planned section, which the host calls the head.
    pub planned: u64,
    /// The persistent section, which it calls the tail.
    pub persistent: u64,
    /// The most that the host needs beside the persistent section before the first run.
    pub preparing: u64,
}

impl Arena {
    /// The smallest arena that is enough.
    pub fn total(&self) -> u64 {
        aligned(self.persistent + self.planned.max(self.preparing))
    }
}

/// The persistent section, and the largest arena that was needed while it grew.
#[derive(Default)]
struct Tail {
    bytes: u64,
    peak: u64,
}

impl Tail {
    fn take(&mut self, bytes: u64, alignment: u64) {
        if bytes > 0 {
            self.bytes = (self.bytes + bytes).next_multiple_of(alignment);
        }
    }

    fn hold_beside(&mut self, bytes: u64) {
        self.peak = self.peak.max(self.bytes + bytes);
    }
}

type ResourceName<'a> = [&'a [u8]; 2];

fn resource_name<'a>(operator: &Operator<'a>) -> ResourceName<'a> {
    [CONTAINER, SHARED_NAME].map(|slot| {
        let name = operator.options.bytes(slot).unwrap_or_default();
        &name[..name.len().min(MAX_RESOURCE_NAME_BYTES)]
    })
}

/// The number of resource variables, and the bytes that each operator sets aside for one: the
/// first to assign it does.
fn resources(graph: &Graph<'_>) -> (u64, Vec<u64>) {
    let (mut handles, mut assigned) = (BTreeMap::new(), BTreeSet::new());
    let bytes = graph.operators.iter().map(|operator| {
        if operator.code.kind == Kind::VAR_HANDLE {
            handles.insert(operator.outputs.get(0)?, resource_name(operator));
        }
        let name = *handles.get(&operator.inputs.get(0)?)?;
        let is_first = operator.code.kind == Kind::ASSIGN_VARIABLE && assigned.insert(name);
        Some(aligned(
            graph.input(operator, 1).filter(|_| is_first)?.bytes(),
        ))
    });
    let bytes = bytes.map(Option::unwrap_or_default).collect();
    (BTreeSet::from_iter(handles.values()).len() as u64, bytes)
}

impl Host<'_> {
    /// The arena under `plan`, which gives `layout`. Kernels that are unknown count for nothing.
    pub fn arena(&self, plan: &[Option<u64>], layout: &Layout) -> Arena {
        let graph = &self.graph;
        let (resource_count, resource_bytes) = resources(graph);
        let mut tail = Tail::default();
        tail.take(ALLOCATOR_BYTES, POINTER_BYTES);
        if resource_count > 0 {
            tail.take(
                RESOURCE_LIST_BYTES + RESOURCE_BYTES * resource_count,
                ALIGNMENT,
            );
        }
        tail.take(OPTIONS_ALLOCATOR_BYTES + self.list_bytes(), POINTER_BYTES);

        let known = || {
            let operators = graph.operators.iter().zip(&self.needs).zip(&resource_bytes);
            operators.filter_map(|((operator, needs), &resource)| {
                Some((operator, needs.as_ref()?, resource))
            })
        };
        for (operator, needs, _) in known() {
            tail.take(
                needs.options,
                options_alignment(operator.code.kind, needs.options),
            );
        }
        for (_, needs, _) in known() {
            tail.take(needs.state, ALIGNMENT);
        }
        let request_list =
            |count: u64| SCRATCH_REQUEST_BYTES * (count + MAX_SCRATCH_BUFFERS as u64);
        let mut scratch_count = 0;
        for (_, needs, resource) in known() {
            tail.take(needs.tables + resource, ALIGNMENT);
            tail.hold_beside(request_list(scratch_count) + needs.temporary);
            scratch_count += needs.scratch.len() as u64;
        }

        tail.take(POINTER_BYTES * scratch_count, POINTER_BYTES);
        for (variable, _) in self.variables().filter(|&(_, entry)| plan[entry].is_none()) {
            tail.take(aligned(graph.tensors[variable].bytes()), ALIGNMENT);
        }
        let (for_each, for_placed) = PLANNING_BYTES;
        let lists = request_list(scratch_count)
            + POINTER_BYTES * graph.subgraphs.len() as u64
            + for_each * (graph.tensors.len() as u64 + scratch_count);
        let placed = layout.offsets.iter().flatten().count() as u64;
        tail.hold_beside(aligned(lists) + aligned(for_placed * placed));

        for ports in [graph.main().inputs, graph.main().outputs] {
            tail.take(POINTER_BYTES * ports.len() as u64, ALIGNMENT);
            for port in ports.iter() {
                tail.take(description_bytes(&graph.tensors[port]), POINTER_BYTES);
            }
        }
        Arena {
            planned: layout.bytes,
            persistent: tail.bytes,
            preparing: tail.peak.saturating_sub(tail.bytes),
        }
    }

    /// The persistent section, which is the same for every plan that leaves variables to the host.
    pub fn persistent_bytes(&self) -> u64 {
        let layout = Layout {
            offsets: Vec::new(),
            bytes: 0,
        };
        self.arena(&vec![None; self.graph.tensors.len()], &layout)
            .persistent
    }

    /// The lists of subgraphs, of their tensors and operators, and of what is compressed.
    fn list_bytes(&self) -> u64 {
        let each = self.graph.subgraphs.iter().map(|subgraph| {
            let tensors = &self.graph.tensors[subgraph.tensors.clone()];
            let compression = match tensors.iter().filter(|tensor| tensor.compressed).count() as u64
            {
                0 => 0,
                count => COMPRESSED_TENSOR_BYTES * count + POINTER_BYTES * tensors.len() as u64,
            };
            SUBGRAPH_BYTES
                + TENSOR_BYTES * tensors.len() as u64
                + NODE_BYTES * subgraph.operators.len() as u64
                + compression
        });
        each.sum()
    }

    /// The bytes that an operator's kernel asks for while it runs.
    pub fn scratch_bytes(&self, operator: usize) -> u64 {
        let requests = self.needs[operator].iter().flat_map(|needs| &needs.scratch);
        requests.copied().map(aligned).sum()
    }
}
