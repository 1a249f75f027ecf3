//! What a report says of a model: each buffer's kind, and each step's operator.

use crate::formats::origins::{Operand, Operation, title};
use crate::formats::text::printable;
use crate::formats::tflite::file::graph::{Operands, Role};
use crate::formats::tflite::host::{Host, Owner};
use crate::formats::{FormatError, NamedProblem};

/// Past this many operands in all, steps are named without theirs.
const MOST_OPERANDS: usize = 1 << 20;

/// `owners` has each buffer's owner, and `buffers` each tensor's buffer.
pub fn add(
    named: &mut NamedProblem,
    host: &Host<'_>,
    owners: impl Iterator<Item = Owner>,
    buffers: &[Option<usize>],
) -> Result<(), FormatError> {
    let mut kinds = Vec::from_iter(owners.map(|owner| match owner {
        Owner::Scratch { .. } => "scratch",
        _ if host.is_variable(owner) => "state",
        Owner::Tensor(_) => "activation",
    }));
    // A buffer that several tensors take turns in is no more an input than anything else.
    let mut tenants = vec![0_usize; kinds.len()];
    buffers
        .iter()
        .flatten()
        .for_each(|&buffer| tenants[buffer] += 1);
    let main = host.graph.main();
    for (tensors, kind) in [(main.inputs, "input"), (main.outputs, "output")] {
        for buffer in tensors.iter().filter_map(|tensor| buffers[tensor]) {
            if tenants[buffer] == 1 && kinds[buffer] == "activation" {
                kinds[buffer] = kind;
            }
        }
    }
    named.origins.operations = operations(host, buffers);
    named.add_column(title::KIND, kinds)
}

fn operations(host: &Host<'_>, buffers: &[Option<usize>]) -> Vec<Operation> {
    let (graph, mut room) = (&host.graph, MOST_OPERANDS);
    let mut operands = |tensors: Operands<'_>| {
        let listed = Vec::from_iter(tensors.iter().take(room).map(|index| {
            let tensor = &graph.tensors[index];
            let mut operand =
                Operand::new(&graph.tensor_name(index), &tensor.shape, buffers[index]);
            if tensor.role == Role::Constant {
                operand.name.insert_str(0, "constant ");
            }
            operand
        }));
        room -= listed.len();
        listed
    };
    let mut operations = vec![Operation {
        step: 0,
        name: "setting the inputs".to_owned(),
        is_repeat: false,
        inputs: Vec::new(),
        outputs: operands(graph.main().inputs),
    }];
    for (number, subgraph) in graph.subgraphs.iter().enumerate() {
        let within = match number {
            0 => String::new(),
            _ => format!(" in subgraph {number}"),
        };
        for (index, among_all) in subgraph.operators.clone().enumerate() {
            let Some(steps) = &host.lifetimes.operators[among_all] else {
                continue;
            };
            let operator = &graph.operators[among_all];
            let kind = printable(&operator.code.name(), 80);
            operations.push(Operation {
                step: steps.start,
                name: format!("operator {index} {kind}{within}"),
                is_repeat: false,
                inputs: operands(operator.inputs),
                outputs: operands(operator.outputs),
            });
        }
    }
    operations.sort_by_key(|operation| operation.step);
    operations
}
