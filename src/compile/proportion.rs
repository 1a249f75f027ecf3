//! Proving that a model computes the same function of each sample at two batch sizes.
//!
//! Shape arithmetic is folded away, so the batch size can hide in any constant: a divisor, a
//! slice's bound, a branch's condition. Two expansions are therefore compared node by node.

use super::draft::{Draft, NodeUse};
use crate::graph::Constant;
use crate::ops::{Flow, Source, Value};

/// The operands that only state the result's shape, which is compared in their place.
const SHAPE_OPERANDS: [(&str, usize); 4] = [
    ("ConstantOfShape", 0),
    ("Expand", 1),
    ("Reshape", 1),
    ("Resize", 3),
];

/// Each draft comes with its number of samples. The error names the first node that differs.
pub(super) fn check_proportional(sides: [(&Draft, usize); 2]) -> Result<(), String> {
    let [(ours, _), (theirs, _)] = sides;
    let pair = Pair {
        flows: [&ours.flow, &theirs.flow],
        samples: sides.map(|(_, samples)| samples),
    };
    // Only a branch can make the lists differ, and its condition is met first.
    for (node, twin) in ours.nodes.iter().zip(&theirs.nodes) {
        let origin = &ours.origins.nodes[node.origin];
        if !pair.alike(&origin.operator, [node, twin]) {
            return Err(format!(
                "{origin} depends on the batch size or on a sample's position"
            ));
        }
    }
    Ok(())
}

struct Pair<'a> {
    flows: [&'a Flow; 2],
    samples: [usize; 2],
}

impl Pair<'_> {
    fn constant(&self, side: usize, value: Value) -> Option<&Constant> {
        match self.flows[side].source(value) {
            Source::Constant(constant) => Some(constant),
            _ => None,
        }
    }

    fn alike(&self, operator: &str, nodes: [&NodeUse; 2]) -> bool {
        let folded = |side: usize| {
            let outputs = &nodes[side].outputs;
            !outputs.is_empty()
                && outputs
                    .iter()
                    .all(|&value| self.constant(side, value).is_some())
        };
        // What a folded node gives is compared where it is used.
        if folded(0) && folded(1) {
            return true;
        }
        let [node, twin] = nodes;
        let mut inputs = node.inputs.iter().zip(&twin.inputs).enumerate();
        let mut outputs = node.outputs.iter().zip(&twin.outputs);
        node.outputs.len() == twin.outputs.len()
            && outputs.all(|(&a, &b)| self.batch_axis([a, b]).is_some())
            && inputs.all(|(position, operands)| match operands {
                _ if SHAPE_OPERANDS.contains(&(operator, position)) => true,
                (&Some(a), &Some(b)) => self.same_constant([a, b]),
                (a, b) => a.is_none() && b.is_none(),
            })
    }

    /// `Some(None)` for equal shapes, and the axis if one alone is in proportion to the samples.
    fn batch_axis(&self, values: [Value; 2]) -> Option<Option<usize>> {
        let [a, b] = [0, 1].map(|side| self.flows[side].ty(values[side]).dims());
        let mut differing = (0..a.len().min(b.len())).filter(|&axis| a[axis] != b[axis]);
        let (axis, other) = (differing.next(), differing.next());
        let [ours, theirs] = self.samples.map(|samples| samples as u128);
        let in_proportion = |axis: usize| a[axis] as u128 * theirs == b[axis] as u128 * ours;
        (a.len() == b.len() && other.is_none() && axis.is_none_or(in_proportion)).then_some(axis)
    }

    /// A value that is computed on either side was compared at the node that computes it.
    fn same_constant(&self, values: [Value; 2]) -> bool {
        let [Some(a), Some(b)] = [0, 1].map(|side| self.constant(side, values[side])) else {
            return true;
        };
        match self.batch_axis(values) {
            None => false,
            Some(None) => a.bytes() == b.bytes(),
            Some(Some(axis)) => {
                repeated(a, axis).is_some_and(|slices| Some(slices) == repeated(b, axis))
            }
        }
    }
}

/// What `constant` holds at every position of `axis`, if that is the same at each.
pub(super) fn repeated(constant: &Constant, axis: usize) -> Option<Vec<&[u8]>> {
    let bytes = constant.bytes().filter(|bytes| !bytes.is_empty())?;
    let dims = constant.tensor_type().dims();
    let block = bytes.len() / dims[..axis].iter().product::<usize>();
    let length = Some(block / dims[axis]).filter(|&length| length > 0)?;
    let slices = bytes.chunks(block).map(|block| {
        let first = &block[..length];
        block
            .chunks(length)
            .all(|other| other == first)
            .then_some(first)
    });
    slices.collect()
}
