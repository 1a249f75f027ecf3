//! Checks that hold for every definition at once.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::cast::{Wide, element_type};
use super::registry::definitions;
use super::{Accepts, Backward, Definition, Flow, NEWEST_OPSET, Site, Source, Value};
use crate::graph::{Attribute, Constant, TensorType};

#[test]
fn the_manual_lists_exactly_the_defined_operators() {
    let manual = std::fs::read_to_string("docs/operators.md").unwrap();
    let rows = manual.lines().filter(|line| line.starts_with("| `"));
    let cells = rows.filter_map(|row| row.split('|').nth(1));
    let mut listed: Vec<_> = cells
        .flat_map(|cell| cell.split('`').skip(1).step_by(2))
        .collect();
    let mut defined: Vec<_> = definitions().map(|definition| definition.name).collect();
    // The compiler expands this one itself.
    defined.push("If");
    listed.sort_unstable();
    defined.sort_unstable();
    assert_eq!(listed, defined);
}

fn integer() -> impl Strategy<Value = i64> {
    prop_oneof![
        8 => 0..3i64,
        3 => -4..6i64,
        1 => select(&[i64::MIN, i64::MIN + 1, -(1 << 31), 1 << 31, 1 << 40, i64::MAX][..]),
    ]
}

/// ONNX's number for the element type, the shape, and elements to repeat.
type Operand = (i64, Vec<usize>, Vec<i64>);

fn operand() -> impl Strategy<Value = Operand> {
    let dim = select(&[0usize, 1, 1, 2, 2, 2, 2, 3, 4][..]);
    let rank = select(&[0usize, 1, 1, 1, 2, 2, 3, 4][..]);
    let dims = rank.prop_flat_map(move |rank| prop::collection::vec(dim.clone(), rank));
    let element = select(&[1i64, 1, 1, 1, 7, 7, 7, 6, 9, 10, 2][..]);
    (element, dims, prop::collection::vec(integer(), 8))
}

fn constant((code, dims, elements): &Operand) -> Constant {
    let ty = TensorType::new(element_type(*code).unwrap(), dims).unwrap();
    let elements: Vec<_> = elements
        .iter()
        .copied()
        .cycle()
        .take(ty.elements())
        .collect();
    let mut bytes = vec![0; ty.bytes()];
    i64::write(ty.element(), &mut bytes, 0, &elements);
    Constant::from_bytes(ty, &bytes).unwrap()
}

/// A value that gets past the check on attributes, of the kind that its name suggests.
fn attribute(accepts: &Accepts, numbers: &[i64]) -> (&'static str, Attribute) {
    const LISTS: &str = "axes perm pads starts ends split strides dilations kernel_shape \
        output_padding output_shape value_ints";
    const FLOATS: &str = "alpha beta gamma bias lambd epsilon momentum ratio min max scale softcap \
        cubic_coeff_a value";
    let among = |names: &str, name| names.split_whitespace().any(|known| known == name);
    let choice = numbers[0].unsigned_abs() as usize;
    match *accepts {
        Accepts::Int(name, known) => (name, known[choice % known.len()].into()),
        Accepts::Text(name, known) => (name, known[choice % known.len()].into()),
        Accepts::Any(name) if among(LISTS, name) => (name, numbers[1..].to_vec().into()),
        Accepts::Any(name) if among(FLOATS, name) => (name, (numbers[0] as f32).into()),
        Accepts::Any(name) => (name, numbers[0].into()),
    }
}

/// Lowers the node and differentiates its steps. Constant operands make its kernels run.
fn lower(definition: &Definition, mut flow: Flow, site: &Site<'_>) {
    if (definition.lower)(&mut flow, site).is_err() {
        return;
    }
    for step in flow.steps.clone() {
        let is_float = |&value: &Value| flow.element(value) == crate::tensor::ElementType::F32;
        let wanted: Vec<_> = step.inputs.iter().map(is_float).collect();
        if !wanted.contains(&true) || !is_float(&step.outputs[0]) {
            continue;
        }
        let mut seeds = vec![None; step.outputs.len()];
        seeds[0] = Some(flow.new_value(flow.ty(step.outputs[0]).clone(), Source::Input(0)));
        let at = Backward {
            inputs: &step.inputs,
            outputs: &step.outputs,
            seeds: &seeds,
            wanted: &wanted,
        };
        let name = step.op.name();
        match step.op.gradient(&mut flow, &at) {
            Ok(gradients) => {
                for (gradient, &input) in gradients.iter().zip(&step.inputs) {
                    assert!(
                        gradient.is_none_or(|g| flow.ty(g) == flow.ty(input)),
                        "{name}"
                    );
                }
            }
            Err(fault) => assert!(!fault.to_string().contains("no gradient"), "{fault}"),
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 600,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_node_panics_and_every_float_step_has_a_gradient(
        operands in prop::collection::vec(operand(), 1..6),
        settings in prop::collection::vec(prop::option::of(prop::collection::vec(integer(), 1..6)), 9),
        opset in 9..=NEWEST_OPSET,
        output_count in 1..4usize,
    ) {
        for (definition, at_run_time) in definitions().flat_map(|d| [(d, false), (d, true)]) {
            let mut flow = Flow::default();
            (flow.threads, flow.training) = (2, at_run_time);
            let mut inputs = Vec::new();
            for operand in operands.iter().take(definition.max_inputs) {
                let constant = constant(operand);
                inputs.push(Some(if at_run_time && inputs.is_empty() {
                    flow.new_value(constant.tensor_type().clone(), Source::Input(0))
                } else {
                    flow.add_constant(&constant).unwrap()
                }));
            }
            let chosen = definition.attributes.iter().zip(&settings);
            let owned: Vec<_> = chosen.filter_map(|(a, numbers)| Some(attribute(a, numbers.as_ref()?))).collect();
            let attributes: Vec<_> = owned.iter().map(|(name, value)| (*name, value)).collect();
            lower(definition, flow, &Site { opset, inputs: &inputs, output_count, attributes: &attributes });
        }
    }
}
