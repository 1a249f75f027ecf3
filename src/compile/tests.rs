//! Checks that hold for every operator at once, and of the forms that the manual shows.

use proptest::prelude::*;
use proptest::sample::select;

use super::gradient::{Backward, Ledger};
use super::{Domain, Form, Job, Limits, Mode, Options, Signature, Training, held_weights};
use crate::formula::{Loss, Optimizer};
use crate::graph::{Attribute, Constant, Dim, GraphBuilder, Model, Node, TensorType, onnx_element};
use crate::ir::build::Learning;
use crate::ir::{Builder, Op, Source, Symbols, Type, Value, Values, shape};
use crate::kernels::testing::seeded;
use crate::kernels::wide::Wide;
use crate::ops::{Accepts, Definition, NEWEST_OPSET, Site, definitions};
use crate::tensor::ElementType::F32;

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
    let ty = TensorType::new(onnx_element(*code).unwrap(), dims).unwrap();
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

/// A node, for any operator.
#[derive(Debug)]
struct Case {
    operands: Vec<Operand>,
    settings: Vec<Option<Vec<i64>>>,
    opset: i64,
    output_count: usize,
}

impl Case {
    /// The first operand is an input if its axes have `ranges`. Constant ones make the kernels run.
    fn lower(
        &self,
        definition: &Definition,
        ranges: Option<&[[i64; 2]]>,
    ) -> (Builder, Result<Values, String>) {
        let mut symbols = Symbols::default();
        let dims = ranges
            .map(|ranges| Vec::from_iter(ranges.iter().map(|&range| symbols.add("n", range))));
        let mut b = Builder::new(
            symbols,
            Learning {
                has_backward: true,
                ..Learning::default()
            },
            crate::select::evaluate,
        );
        let inputs = self
            .operands
            .iter()
            .take(definition.max_inputs)
            .enumerate()
            .map(|(index, operand)| match &dims {
                Some(dims) if index == 0 => b
                    .new_value(
                        &Type::new(onnx_element(operand.0).unwrap(), dims),
                        Source::Input(0),
                    )
                    .ok(),
                _ => b.constant(&constant(operand)).ok(),
            });
        let (inputs, chosen) = (
            &Vec::from_iter(inputs),
            definition.attributes.iter().zip(&self.settings),
        );
        let owned = Vec::from_iter(
            chosen.filter_map(|(accepts, numbers)| Some(attribute(accepts, numbers.as_ref()?))),
        );
        let attributes = &Vec::from_iter(owned.iter().map(|(name, value)| (*name, value)));
        let outputs = (definition.lower)(
            &mut b,
            &Site {
                opset: self.opset,
                inputs,
                output_count: self.output_count,
                attributes,
            },
        );
        (b, outputs.map_err(|fault| fault.to_string()))
    }
}

fn case() -> impl Strategy<Value = Case> {
    let settings =
        prop::collection::vec(prop::option::of(prop::collection::vec(integer(), 1..6)), 9);
    let parts = (
        prop::collection::vec(operand(), 1..6),
        settings,
        9..=NEWEST_OPSET,
        1..4usize,
    );
    parts.prop_map(|(operands, settings, opset, output_count)| Case {
        operands,
        settings,
        opset,
        output_count,
    })
}

fn differentiate(b: &mut Builder) {
    for step in b.steps().to_vec() {
        let is_float = |&value: &Value| b.element(value) == F32;
        let wanted = Vec::from_iter(step.inputs.iter().map(is_float));
        let is_for_inference = matches!(
            step.op,
            Op::Calibrate
                | Op::Dequantize(_)
                | Op::Recurrent(_)
                | Op::NibbleProduct { .. }
                | Op::Place
        );
        if is_for_inference || !wanted.contains(&true) || !is_float(&step.outputs[0]) {
            continue;
        }
        let (ty, mut seeds) = (
            b.ty(step.outputs[0]).clone(),
            vec![None; step.outputs.len()],
        );
        seeds[0] = b.new_value(&ty, Source::Input(0)).ok();
        match (Backward {
            step: &step,
            seeds: &seeds,
            wanted: &wanted,
            ledger: &mut Ledger::default(),
        })
        .gradients(b)
        {
            Ok(gradients) => {
                for (gradient, &input) in gradients.iter().zip(&step.inputs) {
                    assert!(
                        gradient.is_none_or(|gradient| b.ty(gradient) == b.ty(input)),
                        "{}",
                        step.op.name()
                    );
                }
            }
            Err(fault) => assert!(!fault.to_string().contains("no gradient"), "{fault}"),
        }
    }
}

#[test]
fn the_architecture_page_shows_the_present_forms() {
    let weight = |dims: &[usize]| Constant::new(dims, &vec![0f32; dims.iter().product()]).unwrap();
    let graph = GraphBuilder::new("main")
        .input("x", F32, [Dim::symbol("n"), 4.into()])
        .weight("w", weight(&[4, 3]))
        .weight("b", weight(&[3]));
    let nodes = [
        ("MatMul", &["x", "w"][..], "p"),
        ("Add", &["p", "b"], "s"),
        ("Relu", &["s"], "y"),
    ];
    let graph = nodes
        .into_iter()
        .fold(graph, |graph, (operator, inputs, output)| {
            graph.node(Node::new(operator, inputs.iter().copied(), [output]))
        });
    let (model, mut domain) = (
        &Model::new(graph.output("y").build().unwrap(), []).unwrap(),
        Domain::default(),
    );
    let rows = domain.add("n", [1, 8]);
    domain.inputs.push(shape![rows, 4]);
    let options = &Options {
        training: Some(Training::new(Loss::SquaredError, Optimizer::sgd(0.1))),
        ..Options::default()
    };
    let signature = |mode, output| Signature {
        mode,
        inputs: vec![Form::NATIVE],
        labels: vec![(Form::NATIVE, None)],
        outputs: vec![output],
    };
    let (limits, held) = (
        Limits {
            threads: 1,
            budget: None,
            shared_arena: 0,
            spills: false,
        },
        &held_weights(model, options),
    );
    let job = Job {
        model,
        options,
        limits,
        signature: &signature(Mode::Infer, Some(Form::NATIVE)),
        domain: &domain,
        lengths: &[8],
        given: &[None],
        held,
        decoding: None,
        guesses: 0,
    };
    let trained = Job {
        signature: &signature(Mode::Train, None),
        ..job
    }
    .lower(1, false)
    .unwrap();
    let forms = [
        job.forward(None).0,
        job.lower(1, false).unwrap().draft,
        trained.draft,
    ]
    .map(|draft| format!("```text\n{}```", *draft.flow));
    let page = std::fs::read_to_string("docs/architecture.md").unwrap();
    assert!(
        forms.iter().all(|form| page.contains(form)),
        "{}",
        forms.join("\n")
    );
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn no_node_panics_and_every_float_step_has_a_gradient(case in case()) {
        let exact = Vec::from_iter(case.operands[0].1.iter().map(|&length| [length as i64; 2]));
        for (definition, ranges) in definitions().flat_map(|definition| [(definition, None), (definition, Some(&exact[..]))]) {
            if let (mut b, Ok(_)) = case.lower(definition, ranges) {
                prop_assert_eq!(b.validate(), Ok(()));
                differentiate(&mut b);
            }
        }
    }

    #[test]
    fn where_its_conditions_hold_a_range_gives_the_shapes_of_each_size(case in case(), spare in prop::collection::vec(0..4i64, 4)) {
        let lengths = Vec::from_iter(case.operands[0].1.iter().map(|&length| length as i64));
        let ranges = Vec::from_iter(lengths.iter().zip(spare).map(|(&length, spare)| [0, length + spare]));
        let exact = Vec::from_iter(lengths.iter().map(|&length| [length; 2]));
        let types = |(b, outputs): &(Builder, Result<Values, String>)| outputs.as_ref().ok().map(|outputs| Vec::from_iter(outputs.iter().map(|&output| b.ty(output).at(&lengths).unwrap())));
        for definition in definitions() {
            let ranged = case.lower(definition, Some(&ranges));
            if ranged.1.is_ok() && ranged.0.symbols.conditions().iter().all(|condition| condition.holds(&lengths)) {
                let alone = case.lower(definition, Some(&exact));
                // A bad index is found at once if its step can be folded, and otherwise by the run.
                let has_bad_index = alone.1.as_ref().is_err_and(|fault| fault.contains("outside an axis"));
                prop_assert!(has_bad_index || types(&ranged) == types(&alone), "{}: {:?}", definition.name, alone.1);
            }
        }
    }
}
