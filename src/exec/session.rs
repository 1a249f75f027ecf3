//! An execution's bindings and shapes, and the checks that precede each run.

use std::sync::Arc;

use super::binding::Binding;
use super::error::{Error, Slot};
use super::machine::Boundary;
use super::observer::Observer;
use super::runner::Runner;
use super::shapes;
use super::shared::{Setup, Shared};
use crate::compile::labels::label_dims;
use crate::compile::program::Program;
use crate::compile::{Form, Mode, Signature, converts};
use crate::formula::Loss;
use crate::graph::TensorType;
use crate::tensor::{ElementType, Layout};

/// Everything that a started run takes with it to its thread.
pub(super) struct Session<'a> {
    runner: Runner,
    /// The inputs, then the labels of each loss.
    inputs: Vec<Option<Binding<'a>>>,
    outputs: Vec<Option<Binding<'a>>>,
    /// The present type of each input, in the element type of its binding.
    input_types: Vec<TensorType>,
    /// Of the last run or preparation that succeeded: its program, and the types of its inputs and outputs.
    pub(super) program: Arc<Program>,
    settled: [Vec<TensorType>; 2],
    /// Kept so that a warm run can fill them without allocating.
    wanted: Signature,
    lengths: Vec<i64>,
    losses: Vec<Option<f32>>,
    pub(super) observer: Option<Box<dyn Observer>>,
}

impl<'a> Session<'a> {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        let (program, lengths) = (
            shared.first.clone(),
            shared.setup.lengths(&shared.first.domain),
        );
        let settled_at = if program.takes(&lengths, &mut Default::default()) {
            lengths.clone()
        } else {
            program.domain.largest()
        };
        let types_at = |lengths: &[i64]| {
            shapes::input_types(&shared.setup.model, &shared.setup.domain, lengths)
                .expect("compiling checked these types")
        };
        let unbound = |count| (0..count).map(|_| None).collect();
        Self {
            inputs: unbound(program.inputs.len()),
            outputs: unbound(program.outputs.len()),
            input_types: types_at(&lengths),
            settled: [types_at(&settled_at), program.output_types(&settled_at)],
            wanted: program.signature.clone(),
            lengths,
            losses: vec![None; program.losses.len()],
            observer: None,
            program,
            runner: Runner::new(shared),
        }
    }

    fn setup(&self) -> &Setup {
        &self.runner.shared.setup
    }

    /// The outputs that have a loss; none for inference only.
    fn objectives(&self) -> &[(usize, Loss)] {
        self.setup()
            .options
            .training
            .as_ref()
            .map_or(&[], |training| &training.losses)
    }

    /// The position of the loss of `output`.
    fn loss_of(&self, output: usize) -> Result<usize, Error> {
        match self.objectives() {
            [] => Err(Error::InferenceOnly),
            all => all
                .iter()
                .position(|&(other, _)| other == output)
                .ok_or(Error::NoSuchSlot(Slot::Labels(output))),
        }
    }

    pub(super) fn loss(&self, output: usize) -> Result<f32, Error> {
        self.losses[self.loss_of(output)?].ok_or(Error::NoLossYet)
    }

    /// The index of a slot in `inputs` or `outputs`.
    fn position(&self, slot: Slot) -> Result<usize, Error> {
        match slot {
            Slot::Input(index) if index < self.input_types.len() => Ok(index),
            Slot::Output(index) if index < self.outputs.len() => Ok(index),
            Slot::Labels(output) => Ok(self.input_types.len() + self.loss_of(output)?),
            _ => Err(Error::NoSuchSlot(slot)),
        }
    }

    pub(super) fn binding(&self, slot: Slot) -> Result<&Binding<'a>, Error> {
        let list = if let Slot::Output(_) = slot {
            &self.outputs
        } else {
            &self.inputs
        };
        list[self.position(slot)?]
            .as_ref()
            .ok_or(Error::Unbound(slot))
    }

    fn place(&mut self, slot: Slot) -> Result<&mut Option<Binding<'a>>, Error> {
        let position = self.position(slot)?;
        let list = if let Slot::Output(_) = slot {
            &mut self.outputs
        } else {
            &mut self.inputs
        };
        Ok(&mut list[position])
    }

    pub(super) fn binding_mut(&mut self, slot: Slot) -> Result<&mut Binding<'a>, Error> {
        self.place(slot)?.as_mut().ok_or(Error::Unbound(slot))
    }

    pub(super) fn input_type(&self, index: usize) -> Result<&TensorType, Error> {
        Ok(&self.input_types[self.position(Slot::Input(index))?])
    }

    pub(super) fn output_type(&self, index: usize) -> Result<&TensorType, Error> {
        Ok(&self.settled[1][self.position(Slot::Output(index))?])
    }

    pub(super) fn set_input_shape(&mut self, index: usize, dims: &[usize]) -> Result<(), Error> {
        let element = self.input_type(index)?.element();
        let port = &self.setup().model.inputs()[index];
        self.input_types[index] = shapes::input_type(port, index, element, dims)?;
        Ok(())
    }

    pub(super) fn set_layout(&mut self, slot: Slot, layout: Layout) -> Result<(), Error> {
        let ty = self.bound_type(slot, self.binding(slot)?)?;
        check_layout(slot, layout, &ty)?;
        self.binding_mut(slot)?.layout = layout;
        Ok(())
    }

    pub(super) fn bind(&mut self, slot: Slot, mut binding: Binding<'a>) -> Result<(), Error> {
        let position = self.position(slot)?;
        let ty = self.bound_type(slot, &binding)?;
        check_layout(slot, binding.layout, &ty)?;
        // Once an input's shape has changed, or if its value matters, only the next run can tell
        // the others' shapes.
        let mut shapes = self.input_types.iter().zip(&self.settled[0]);
        if binding.shape.is_some()
            || matches!(slot, Slot::Input(_))
            || (self.program.given.is_empty() && shapes.all(|(a, b)| a.dims() == b.dims()))
        {
            check_length(slot, &binding, &ty)?;
        }
        match slot {
            Slot::Input(index) => {
                check_conversion(
                    slot,
                    binding.element,
                    self.setup().model.inputs()[index].element(),
                )?;
                (self.input_types[position], binding.shape) = (ty, None);
            }
            Slot::Output(index) => {
                binding.bytes_mut().ok_or(Error::ReadOnly(slot))?;
                check_conversion(
                    slot,
                    self.runner.shared.first.output_element(index),
                    binding.element,
                )?;
            }
            Slot::Labels(_) => check_conversion(slot, binding.element, ElementType::F32)?,
        }
        *self.place(slot)? = Some(binding);
        Ok(())
    }

    /// The tensor that `binding` holds, as far as is known.
    fn bound_type(&self, slot: Slot, binding: &Binding<'_>) -> Result<TensorType, Error> {
        let dims = match (slot, &binding.shape) {
            (Slot::Input(index), shape) => {
                let dims = shape.as_deref().unwrap_or(self.input_type(index)?.dims());
                return shapes::input_type(
                    &self.setup().model.inputs()[index],
                    index,
                    binding.element,
                    dims,
                );
            }
            (_, Some(shape)) => shape,
            (Slot::Output(index), None) => self.output_type(index)?.dims(),
            (Slot::Labels(output), None) => {
                let loss = self.loss_of(output)?;
                let class_axis = self
                    .program
                    .losses
                    .get(loss)
                    .unwrap_or(&self.runner.shared.first.losses[loss])
                    .2
                    .class_axis();
                &label_dims(
                    class_axis,
                    binding.element,
                    self.output_type(output)?.dims(),
                )
            }
        };
        shapes::tensor_type(slot, binding.element, dims)
    }

    /// Finds the program for the present shapes and bindings.
    fn select(&mut self, mode: Mode) -> Result<(), Error> {
        self.wanted.mode = mode;
        let form = |binding: &Binding<'_>| Form {
            element: Some(binding.element),
            layout: binding.layout,
        };
        let (inputs, labels) = self.inputs.split_at(self.input_types.len());
        for (wanted, binding) in self.wanted.inputs.iter_mut().zip(inputs) {
            *wanted = binding.as_ref().map_or(Form::NATIVE, form);
        }
        for (wanted, binding) in self.wanted.labels.iter_mut().zip(labels) {
            *wanted = binding.as_ref().map_or((Form::NATIVE, None), |binding| {
                (form(binding), binding.shape.clone())
            });
        }
        for (wanted, binding) in self.wanted.outputs.iter_mut().zip(&self.outputs) {
            *wanted = binding
                .as_ref()
                .map(form)
                .or((mode == Mode::Infer).then_some(Form::NATIVE));
        }
        let Setup {
            domain, options, ..
        } = &self.runner.shared.setup;
        shapes::read_lengths(domain, options, &self.input_types, &mut self.lengths)?;
        self.runner
            .select(&self.wanted, &self.lengths, &self.inputs)
    }

    /// Makes the selected program the one that is reported.
    fn settle(&mut self) {
        let Runner {
            program, sizing, ..
        } = &self.runner;
        self.program.clone_from(program);
        self.settled[0].clone_from(&self.input_types);
        self.settled[1]
            .iter_mut()
            .zip(&program.outputs)
            .for_each(|(settled, (ty, _))| settled.clone_from(sizing.ty(*ty)));
    }

    pub(super) fn prepare(&mut self) -> Result<(), Error> {
        self.select(self.runner.shared.first.signature.mode)
            .map(|()| self.settle())
    }

    fn check_bindings(&self) -> Result<(), Error> {
        let Runner {
            program, sizing, ..
        } = &self.runner;
        let inputs = (0..self.input_types.len()).map(Slot::Input).chain(
            self.objectives()
                .iter()
                .map(|&(output, _)| Slot::Labels(output)),
        );
        let outputs = program
            .outputs
            .iter()
            .enumerate()
            .filter_map(|(index, (ty, operand))| {
                operand.as_ref().and(Some((Slot::Output(index), ty)))
            });
        inputs
            .zip(program.inputs.iter().flatten())
            .chain(outputs)
            .try_for_each(|(slot, &ty)| check_length(slot, self.binding(slot)?, sizing.ty(ty)))
    }

    pub(super) fn run(&mut self, mode: Mode) -> Result<(), Error> {
        if mode != Mode::Infer && self.objectives().is_empty() {
            return Err(Error::InferenceOnly);
        }
        self.select(mode)?;
        self.check_bindings()?;
        let Self {
            inputs,
            outputs,
            losses,
            observer,
            ..
        } = self;
        self.runner.run(
            &self.wanted,
            &self.lengths,
            &mut Boundary {
                inputs,
                outputs,
                losses,
                observer,
                caches: &mut [],
                wants_outputs: true,
            },
        )?;
        self.settle();
        Ok(())
    }
}

pub(super) fn check_length(
    slot: Slot,
    binding: &Binding<'_>,
    ty: &TensorType,
) -> Result<(), Error> {
    let (needed, actual) = (ty.bytes(), binding.bytes().len());
    if actual < needed {
        return Err(Error::TooShort {
            slot,
            needed,
            actual,
        });
    }
    Ok(())
}

fn check_conversion(slot: Slot, from: ElementType, to: ElementType) -> Result<(), Error> {
    converts(from, to)
        .then_some(())
        .ok_or(Error::Conversion { slot, from, to })
}

fn check_layout(slot: Slot, layout: Layout, ty: &TensorType) -> Result<(), Error> {
    if layout != Layout::Nchw && ty.dims().len() != 4 {
        let cause = format!("only a tensor of four axes has a layout, not {ty}");
        return Err(Error::Shape { slot, cause });
    }
    Ok(())
}
