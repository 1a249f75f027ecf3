//! An order of the main subgraph's operators with a lower peak, from the scheduler.

use crate::formats::tflite::file::graph::{Operator, Role};
use crate::formats::tflite::file::schema::Kind;
use crate::formats::tflite::file::schema::options::SHARED_NAME;
use crate::formats::tflite::host::kernels::{self, Copies};
use crate::formats::tflite::host::{ALIGNMENT, CIRCULAR_BUFFER, Host};
use crate::formats::tflite::placing::{Rules, Sharing};
use crate::schedule::{self, GraphError, Step, ValueId, ValueKind};
use std::collections::BTreeMap;

/// States past this many are taken for one, and so are names that agree for as many bytes.
const MAX_STATES: usize = 256;

/// Something other than an operand through which operators affect each other. Those that touch
/// the same one keep their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum State<'a> {
    Resource(&'a [u8]),
    Variable(usize),
    /// What custom kernels keep, and the memory that decoded weights may share.
    Custom,
}

/// `None` if the order stays.
pub fn lower_peak(host: &Host<'_>, rules: Rules) -> Option<Vec<usize>> {
    // This kernel may end a run early, so it matters what has run by then. So may an unknown one.
    let mut codes = host.graph.codes.iter();
    if codes.any(|code| code.is_custom(CIRCULAR_BUFFER)) || host.needs.iter().any(Option::is_none) {
        return None;
    }
    let mut options = schedule::Options::plain();
    (options.reorder, options.alignment) = (true, ALIGNMENT);
    options.alias = rules.sharing != Sharing::Nothing;
    let schedule = steps(host, rules).ok()?.schedule(&options).ok()?;
    let steps = schedule.entries.iter().map(|entry| entry.step.index());
    let order = Vec::from_iter(steps.filter_map(|step| step.checked_sub(1)));
    (order.len() == host.graph.main().operators.len() && !order.is_sorted()).then_some(order)
}

/// A step that makes the inputs, then one for each operator.
fn steps(host: &Host<'_>, rules: Rules) -> Result<schedule::Graph, GraphError> {
    let (graph, main, mut steps) = (&host.graph, host.graph.main(), schedule::Graph::new());
    let tensors = graph.tensors[main.tensors.clone()].iter();
    let values = tensors.map(|tensor| match tensor.role {
        Role::Activation => steps.value(tensor.bytes(), ValueKind::Temporary),
        Role::Handle => steps.value(0, ValueKind::Temporary),
        _ => steps.value(tensor.bytes(), ValueKind::External),
    });
    let values = values.collect::<Result<Vec<_>, _>>()?;
    let value = |tensor: usize| values[tensor];
    let is_made = |&tensor: &usize| graph.tensors[tensor].role != Role::Variable;
    for kept in main
        .outputs
        .iter()
        .chain(main.inputs.iter().filter(|_| rules.keep_inputs))
    {
        steps.mark_output(value(kept))?;
    }
    let started = steps.value(0, ValueKind::Temporary)?;
    steps.step(
        Step::new(0.0).writes(
            main.inputs
                .iter()
                .filter(is_made)
                .map(value)
                .chain([started]),
        ),
    )?;

    let touched = states(host);
    let mut every_token = vec![steps.value(0, ValueKind::External)?];
    let mut tokens = BTreeMap::<State<'_>, ValueId>::new();
    for &state in touched.iter().flatten().flatten() {
        if !tokens.contains_key(&state) && every_token.len() < MAX_STATES {
            every_token.push(steps.value(0, ValueKind::External)?);
        }
        tokens
            .entry(state)
            .or_insert(every_token[every_token.len() - 1]);
    }
    for (index, touched) in main.operators.clone().zip(touched) {
        let operator = &graph.operators[index];
        let updates = touched.map_or_else(
            || every_token.clone(),
            |own| own.iter().map(|state| tokens[state]).collect(),
        );
        let mut step = Step::new(1.0)
            .reads(operator.inputs.iter().map(value).chain([started]))
            .writes(operator.outputs.iter().filter(is_made).map(value))
            .scratch(host.scratch_bytes(index))
            .not_repeatable();
        if updates.is_empty() {
            step = with_offers(host, operator, step);
        }
        steps.step(step.updates(updates))?;
    }
    Ok(steps)
}

/// For each operator, the states that it touches; `None` if it may touch any.
fn states<'h>(host: &Host<'h>) -> Vec<Option<Vec<State<'h>>>> {
    let (graph, decoded) = (&host.graph, host.decoded());
    let mut names = BTreeMap::new();
    let states = graph.operators[graph.main().operators.clone()]
        .iter()
        .map(|operator| {
            let variables = operator
                .operands()
                .filter(|&tensor| graph.tensors[tensor].role == Role::Variable);
            let mut states = Vec::from_iter(variables.map(State::Variable));
            match operator.code.kind {
                _ if !operator.calls.is_empty() => return None,
                Kind::VAR_HANDLE => {
                    let name = operator.options.bytes(SHARED_NAME).unwrap_or_default();
                    names.insert(
                        operator.outputs.get(0)?,
                        &name[..name.len().min(MAX_STATES)],
                    );
                }
                Kind::READ_VARIABLE | Kind::ASSIGN_VARIABLE => {
                    states.push(State::Resource(names.get(&operator.inputs.get(0)?)?));
                }
                _ => {}
            }
            if operator.code.kind == Kind::CUSTOM
                || operator.inputs.iter().any(|input| decoded[input])
            {
                states.push(State::Custom);
            }
            Some(states)
        });
    states.collect()
}

/// Tells the scheduler what may share bytes, as nearly as it can be told.
fn with_offers(host: &Host<'_>, operator: &Operator<'_>, step: Step) -> Step {
    let graph = &host.graph;
    let is_activation = |tensor: usize| graph.tensors[tensor].role == Role::Activation;
    let overwritten = match kernels::copies(graph, operator) {
        Some(Copies::In(_))
            if operator.outputs.len() == 1 && operator.operands().all(is_activation) =>
        {
            return step.concatenation();
        }
        Some(Copies::Out(runs)) if runs.len() == 1 => vec![runs[0].whole],
        _ => kernels::overwritable(graph, operator).collect(),
    };
    let bytes = graph.output(operator).map(|output| output.bytes());
    let inputs = operator.inputs.iter().enumerate();
    let offers = inputs.filter(|(_, input)| {
        overwritten.contains(input) && Some(graph.tensors[*input].bytes()) == bytes
    });
    offers.fold(step, |step, (position, _)| step.in_place(position, 0))
}
