//! Operators that a host adds.

use std::sync::Arc;

use super::TensorType;
use crate::tensor::Element;

/// Why a host's operator refused its inputs or failed.
pub type OperatorError = Box<dyn std::error::Error + Send + Sync>;

/// A host's own operator. It must compute the same outputs whenever it gets the same inputs,
/// because a budget may have it run twice.
///
/// ```
/// use tenpool::graph::{Call, Operator, OperatorError, TensorType};
///
/// struct Square;
///
/// impl Operator for Square {
///     fn name(&self) -> &str {
///         "Square"
///     }
///
///     fn output_types(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>, OperatorError> {
///         Ok(inputs.to_vec())
///     }
///
///     fn run(&self, call: &mut Call<'_>) -> Result<(), OperatorError> {
///         for (y, x) in call.output::<f32>(0)?.iter_mut().zip(call.input::<f32>(0)?) {
///             *y = x * x;
///         }
///         Ok(())
///     }
/// }
/// ```
pub trait Operator: Send + Sync {
    /// The name in errors and traces.
    fn name(&self) -> &str;

    /// The shape rule: checks the inputs' types and gives the outputs'.
    fn output_types(&self, inputs: &[TensorType]) -> Result<Vec<TensorType>, OperatorError>;

    /// Working memory to plan for each run.
    fn scratch_bytes(&self, _inputs: &[TensorType]) -> usize {
        0
    }

    /// Writes every element of every output. Outputs and scratch start with arbitrary contents.
    fn run(&self, call: &mut Call<'_>) -> Result<(), OperatorError>;

    /// The operator that maps this one's inputs, followed by the gradient of each output, to the
    /// gradient of each input. Without one, training cannot pass through this operator.
    fn gradient(&self) -> Option<Arc<dyn Operator>> {
        None
    }
}

/// The tensors of one run of an [`Operator`].
pub struct Call<'a> {
    pub(crate) inputs: &'a [&'a [u8]],
    pub(crate) input_types: &'a [TensorType],
    pub(crate) outputs: smallvec::SmallVec<[Option<&'a mut [u8]>; 8]>,
    pub(crate) output_types: &'a [TensorType],
    pub(crate) scratch: &'a mut [u8],
}

impl<'a> Call<'a> {
    /// The inputs' types.
    pub fn input_types(&self) -> &'a [TensorType] {
        self.input_types
    }

    /// An input's elements. Fails on a bad index or another element type.
    pub fn input<T: Element>(&self, index: usize) -> Result<&'a [T], OperatorError> {
        check::<T>("input", self.input_types, index)?;
        bytemuck::try_cast_slice(self.inputs[index]).map_err(|error| error.to_string().into())
    }

    /// Takes an output. Fails on a bad index, another element type, or a second take.
    pub fn output<T: Element>(&mut self, index: usize) -> Result<&'a mut [T], OperatorError> {
        check::<T>("output", self.output_types, index)?;
        let bytes = self.outputs[index].take();
        let bytes = bytes.ok_or_else(|| format!("output {index} was already taken"))?;
        bytemuck::try_cast_slice_mut(bytes).map_err(|error| error.to_string().into())
    }

    /// The working memory that [`Operator::scratch_bytes`] asked for, aligned to 64 bytes.
    pub fn scratch(&mut self) -> &mut [u8] {
        self.scratch
    }
}

fn check<T: Element>(role: &str, types: &[TensorType], index: usize) -> Result<(), OperatorError> {
    match types.get(index) {
        Some(ty) if ty.element() == T::TYPE => Ok(()),
        Some(ty) => Err(format!("{role} {index} is {ty}, not {}", T::TYPE).into()),
        None => Err(format!("there is no {role} {index}").into()),
    }
}
