//! The sizes and costs of a model's layers, for choosing bands.

use super::axes::Dependence;
use super::recipes::{MOST_PARTS, Recipe, is_reshape};
use super::windows::CHANNEL_AXIS;
use crate::bands::{Cost, Cut, Layer, Network, Read, Value};
use crate::formats::tflite::file::graph::{Graph, MAX_RANK, Operator, Role, Tensor};
use crate::formats::tflite::file::schema::Kind::{self, *};
use crate::formats::tflite::host::needs::{CHANNEL_BYTES, POINTER_BYTES, fixed_bytes};
use crate::formats::tflite::host::{
    ALIGNMENT, Arena, Host, NODE_BYTES, PLANNING_BYTES, TENSOR_BYTES, aligned, kernels,
};
use crate::formats::tflite::placing::{Rules, Sharing, Storage};
use smallvec::SmallVec;

/// The work of starting a kernel.
const CALL_WORK: i64 = 500;
/// A byte of weights that has to be stored twice is as unwelcome as this much work.
const FLASH_WORK: i64 = 64;

/// The network's values are the main subgraph's tensors.
pub fn network(host: &Host<'_>, recipes: &[Recipe], arena: Arena, rules: Rules) -> Network {
    let graph = &host.graph;
    let live_bytes = Storage::to_plan(host, rules, |_| false).live_bytes();
    let layers = recipes.iter().map(|recipe| {
        let last = recipe.operators.end - 1;
        let kind = graph.operators[last].code.kind;
        let steps = recipe
            .operators
            .clone()
            .filter_map(|index| host.lifetimes.operators[index].clone());
        let costs = recipe
            .operators
            .clone()
            .map(|index| overhead(host, index) + work(graph, &graph.operators[index]));
        Layer {
            output: graph.operators[last].outputs.get(0).unwrap_or(0),
            live_bytes: steps
                .flatten()
                .map(|step| live_bytes[step as usize])
                .max()
                .unwrap_or(0),
            scratch_bytes: host.scratch_bytes(last),
            cost: costs.fold(Cost::default(), |sum, cost| sum + cost),
            overwrites: kernels::element_wise_inputs(kind).is_some() || is_reshape(kind),
            cuts: recipe
                .dependences
                .iter()
                .map(|(axis, dependence)| cut(host, recipe, *axis, dependence))
                .collect(),
        }
    });
    Network {
        values: values(graph, recipes, rules.keep_inputs),
        layers: layers.collect(),
        cost: Cost {
            persistent: arena.persistent as i64,
            preparing: arena.preparing as i64,
            work: 0,
        },
        // Equal lists of starts and sizes are shared, which leaves about one for each slice.
        slice: added(SLICE) + CONSTANT,
        join: added(CONCATENATION),
        pad: added(PAD),
        most_parts: MOST_PARTS,
        sharing: (rules.sharing == Sharing::Parts).then_some(ALIGNMENT),
    }
}

/// Of a convolution or a dense layer, and zero for others.
pub fn multiplies(graph: &Graph<'_>, operator: &Operator<'_>) -> u64 {
    let axes = match operator.code.kind {
        CONV_2D => 1..4,
        DEPTHWISE_CONV_2D => 1..3,
        FULLY_CONNECTED => 1..2,
        _ => return 0,
    };
    let extents = axes.map(|axis| {
        graph
            .input(operator, 1)
            .and_then(|weights| weights.extent(axis))
    });
    let results = graph.output(operator).map_or(0, |output| output.elements);
    extents
        .map(Option::unwrap_or_default)
        .fold(results, u64::saturating_mul)
        .min(1 << 44)
}

fn work(graph: &Graph<'_>, operator: &Operator<'_>) -> Cost {
    let (input, output) = (graph.input(operator, 0), graph.output(operator));
    let elements =
        |tensor: Option<&Tensor<'_>>| tensor.map_or(0, |tensor| tensor.elements.min(1 << 32));
    let work = match (operator.code.kind, multiplies(graph, operator)) {
        (PAD | PADV2, _) => {
            return Cost::of_moving(output.map_or(0, |output| aligned(output.bytes())));
        }
        (_, 0) => elements(input).max(elements(output)),
        (_, multiplies) => multiplies,
    };
    Cost {
        work: work as i64,
        ..Cost::default()
    }
}

const CONSTANT: Cost = Cost {
    persistent: TENSOR_BYTES as i64,
    preparing: PLANNING_BYTES.0 as i64,
    work: 0,
};

/// Of an operator with its output, whose kernel keeps `bytes` and asks for some scratch buffers.
fn operator_cost(bytes: u64, scratch_buffers: u64) -> Cost {
    let (for_each, for_placed) = PLANNING_BYTES;
    Cost {
        persistent: (NODE_BYTES + TENSOR_BYTES + bytes + POINTER_BYTES * scratch_buffers) as i64,
        preparing: ((1 + scratch_buffers) * (for_each + for_placed)) as i64,
        work: CALL_WORK,
    }
}

fn added(kind: Kind) -> Cost {
    let (options, state) = fixed_bytes(kind).unwrap_or_default();
    operator_cost(options + aligned(state), 0)
}

fn overhead(host: &Host<'_>, operator: usize) -> Cost {
    host.needs[operator]
        .as_ref()
        .map_or(Cost::default(), |needs| {
            operator_cost(
                needs.options + aligned(needs.state) + needs.tables,
                needs.scratch.len() as u64,
            )
        })
}

fn cut(host: &Host<'_>, recipe: &Recipe, axis: usize, dependence: &Dependence) -> Cut {
    let (graph, index) = (&host.graph, recipe.operators.end - 1);
    let operator = &graph.operators[index];
    let extent = graph
        .output(operator)
        .map_or(1, |output| i64::from(output.shape[axis]));
    let weights = graph
        .input(operator, 1)
        .filter(|_| recipe.widened.is_some());
    let implicit_work = weights
        .zip(recipe.widened)
        .map_or(0, |(weights, [height, width])| {
            let zeros = i64::from(height) * i64::from(width)
                - i64::from(weights.shape[1]) * i64::from(weights.shape[2]);
            let results = graph
                .output(operator)
                .map_or(0, |output| output.elements as i64);
            (results * zeros + FLASH_WORK * weights.data.len() as i64) / extent
        });
    let mut cut = Cut {
        axis,
        implicit_work,
        reads: SmallVec::new(),
        window: dependence.window,
        padding: dependence.padding,
        for_each_band: overhead(host, index),
        for_each_row: Cost {
            work: work(graph, operator).work / extent,
            ..Cost::default()
        },
    };
    for (value, axis) in recipe.followed(dependence) {
        match (graph.tensors[value].role, axis) {
            (Role::Activation, _) => cut.reads.push(Read { value, axis }),
            (_, None) => {}
            (_, Some(_)) => {
                cut.for_each_band += CONSTANT;
                cut.for_each_row.work +=
                    FLASH_WORK * graph.tensors[value].data.len() as i64 / extent;
            }
        }
    }
    if axis == CHANNEL_AXIS && matches!(operator.code.kind, CONV_2D | DEPTHWISE_CONV_2D) {
        // Each band keeps the multipliers of its own channels only.
        cut.for_each_row.persistent = CHANNEL_BYTES as i64;
        cut.for_each_band.persistent -= CHANNEL_BYTES as i64 * extent;
    }
    cut
}

fn values(graph: &Graph<'_>, recipes: &[Recipe], keep_inputs: bool) -> Vec<Value> {
    let main = graph.main();
    let mut values = Vec::from_iter(graph.tensors[main.tensors.clone()].iter().map(|tensor| {
        Value {
            shape: tensor
                .shape
                .iter()
                .take(MAX_RANK)
                .map(|&extent| extent as u32)
                .collect(),
            bytes: if tensor.role == Role::Activation {
                tensor.bytes()
            } else {
                0
            },
            awaits: 0..0,
        }
    }));
    for (layer, recipe) in recipes.iter().enumerate() {
        for input in recipe.inputs.iter().flatten() {
            values[*input].awaits.end = layer + 1;
        }
        for output in graph.operators[recipe.operators.end - 1].outputs.iter() {
            values[output].awaits = layer + 1..layer + 1;
        }
    }
    for kept in main
        .outputs
        .iter()
        .chain(main.inputs.iter().filter(|_| keep_inputs))
    {
        values[kept].awaits.end = usize::MAX;
    }
    values
}
