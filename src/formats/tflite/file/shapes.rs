//! The shapes that kernels give their outputs when they are prepared, whatever the file says.

use super::graph::{Graph, MAX_RANK, Operator, Shape};
use super::schema::Kind::*;
use super::schema::options::*;
use super::wire::malformed_at;
use crate::formats::FormatError;

/// Zero if an extent is negative.
pub fn elements(shape: &[i32]) -> u64 {
    let extents = shape.iter().map(|&extent| extent.try_into().unwrap_or(0));
    extents.fold(1, u64::saturating_mul)
}

/// Goes through the operators in the host's order, so that each sees the shapes before it.
pub fn prepare(graph: &mut Graph<'_>) -> Result<(), FormatError> {
    for index in 0..graph.operators.len() {
        let operator = &graph.operators[index];
        if let (Some(shape), Some(output)) = (replaced(graph, operator), operator.outputs.get(0)) {
            let output = &mut graph.tensors[output];
            graph.operators[index].replaced_rank = Some(output.shape.len());
            (output.elements, output.shape) = (elements(&shape), shape);
        }
    }
    let mut tensors = graph.tensors.iter();
    match tensors.find(|tensor| tensor.shape.iter().any(|&extent| extent < 0)) {
        Some(tensor) => Err(malformed_at(
            tensor.table.at,
            "a tensor has a negative dimension",
        )),
        None => Ok(()),
    }
}

/// `None` for other kernels, and for operands that the kernel would refuse.
fn replaced(graph: &Graph<'_>, operator: &Operator<'_>) -> Option<Shape> {
    let input = |position| {
        graph
            .input(operator, position)
            .filter(|t| t.shape.len() <= MAX_RANK)
    };
    let stored = &graph
        .output(operator)
        .filter(|t| t.shape.len() <= MAX_RANK)?
        .shape;
    let (first, options) = (input(0)?, operator.options);
    let joined = |parts: &[&[i32]]| Some(Shape::from_vec(parts.concat()));
    let image = || <[i32; 4]>::try_from(first.shape.as_slice()).ok();
    match operator.code.kind {
        RESHAPE => {
            let free = stored.iter().position(|&extent| extent == -1)?;
            let mut shape = stored.clone();
            shape[free] = 1;
            shape[free] = first
                .elements
                .checked_div(elements(&shape))?
                .try_into()
                .ok()?;
            Some(shape)
        }
        GATHER => {
            let (axis, indices) = (first.axis(options.integer(AXIS, 0)?)?, input(1)?);
            let batches = match options.integer(BATCH_DIMS, 0)? {
                count @ 0.. => count as usize,
                count => indices.axis(count)?,
            };
            let picked = indices.shape.get(batches..)?;
            joined(&[&first.shape[..axis], picked, &first.shape[axis + 1..]])
        }
        GATHER_ND => {
            let (&depth, picked) = input(1)?.shape.split_last()?;
            joined(&[picked, first.shape.get(usize::try_from(depth).ok()?..)?])
        }
        EMBEDDING_LOOKUP => {
            let row = input(1)?.shape.get(1..)?;
            joined(&[first.shape.get(..1)?, row, stored.get(1 + row.len()..)?])
        }
        DEPTH_TO_SPACE | SPACE_TO_DEPTH => {
            let ([batch, height, width, depth], block) =
                (image()?, options.integer(BLOCK_SIZE, 0)?);
            let (spread, gathered): (fn(_, _) -> _, fn(_, _) -> _) = match operator.code.kind {
                DEPTH_TO_SPACE => (i32::checked_mul, i32::checked_div),
                _ => (i32::checked_div, i32::checked_mul),
            };
            let depth = gathered(depth, block.checked_mul(block)?)?;
            joined(&[&[batch, spread(height, block)?, spread(width, block)?, depth]])
        }
        L2_POOL_2D => {
            let [batch, height, width, depth] = image()?;
            let pooled = |extent: i32, slot| {
                let size = match options.byte(PADDING)? {
                    SAME => 1,
                    _ => options.integer(POOL_WIDTH + slot, 0)?,
                };
                let stride = options.integer(STRIDE_WIDTH + slot, 0)?;
                extent
                    .checked_add(stride)?
                    .checked_sub(size)?
                    .checked_div(stride)
            };
            joined(&[&[batch, pooled(height, 1)?, pooled(width, 0)?, depth]])
        }
        // Its kernel keeps the number of elements, which is all that its readers' plans rest on.
        BATCH_MATMUL => Some(stored.clone()),
        _ => None,
    }
}
