//! An execution's bindings and shapes, and the checks that precede each run.

use std::sync::Arc;

use super::compiled::Shared;
use super::machine::{Access, Boundary, Machine};
use super::{Binding, Error, Loss, Observer, Slot, shapes};
use crate::compile::program::Program;
use crate::compile::{Form, Mode, Signature, converts};
use crate::graph::TensorType;
use crate::ops::loss::label_dims;
use crate::pool::ErrorKind;
use crate::tensor::{ElementType, Layout};

/// Everything that a started run takes with it to its thread.
pub(super) struct Session<'a> {
    shared: Arc<Shared>,
    /// The inputs, then the labels of each loss.
    inputs: Vec<Option<Binding<'a>>>,
    outputs: Vec<Option<Binding<'a>>>,
    /// The present type of each input, in the element type of its binding.
    input_types: Vec<TensorType>,
    /// The program of the last run or preparation that succeeded.
    pub(super) program: Arc<Program>,
    /// Kept so that a warm run can fill it without allocating.
    wanted: Signature,
    machine: Option<Machine>,
    losses: Vec<Option<f32>>,
    pub(super) observer: Option<Box<dyn Observer>>,
}

impl<'a> Session<'a> {
    pub(super) fn new(shared: Arc<Shared>) -> Self {
        let program = shared.first.clone();
        let unbound = |count| (0..count).map(|_| None).collect();
        Self {
            inputs: unbound(program.inputs.len()),
            outputs: unbound(program.outputs.len()),
            input_types: program.inputs[..shared.model.inputs().len()].to_vec(),
            wanted: program.signature.clone(),
            machine: None,
            losses: vec![None; program.losses.len()],
            observer: None,
            program,
            shared,
        }
    }

    /// The outputs that have a loss; none for inference only.
    fn objectives(&self) -> &[(usize, Loss)] {
        self.shared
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
        Ok(&self.program.outputs[self.position(Slot::Output(index))?].0)
    }

    pub(super) fn set_input_shape(&mut self, index: usize, dims: &[usize]) -> Result<(), Error> {
        let element = self.input_type(index)?.element();
        let port = &self.shared.model.inputs()[index];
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
        // Once an input's shape has changed, only the next run can tell the others' shapes.
        let mut shapes = self.input_types.iter().zip(&self.program.inputs);
        if binding.shape.is_some()
            || matches!(slot, Slot::Input(_))
            || shapes.all(|(a, b)| a.dims() == b.dims())
        {
            check_length(slot, &binding, &ty)?;
        }
        match slot {
            Slot::Input(index) => {
                check_conversion(
                    slot,
                    binding.element,
                    self.shared.model.inputs()[index].element(),
                )?;
                (self.input_types[position], binding.shape) = (ty, None);
            }
            Slot::Output(index) => {
                binding.bytes_mut().ok_or(Error::ReadOnly(slot))?;
                check_conversion(
                    slot,
                    self.shared.first.outputs[index].0.element(),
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
                    &self.shared.model.inputs()[index],
                    index,
                    binding.element,
                    dims,
                );
            }
            (_, Some(shape)) => shape,
            (Slot::Output(index), None) => self.output_type(index)?.dims(),
            (Slot::Labels(output), None) => {
                let loss = self.loss_of(output)?;
                let usual = &self.shared.first.class_axes[loss];
                let class_axis = *self.program.class_axes.get(loss).unwrap_or(usual);
                &label_dims(
                    class_axis,
                    binding.element,
                    self.output_type(output)?.dims(),
                )
            }
        };
        shapes::tensor_type(slot, binding.element, dims)
    }

    /// The program for the present shapes and bindings.
    fn select(&mut self, mode: Mode) -> Result<Arc<Program>, Error> {
        self.wanted.mode = mode;
        let form = |binding: &Binding<'_>| Form {
            element: Some(binding.element),
            layout: binding.layout,
        };
        let (inputs, labels) = self.inputs.split_at(self.input_types.len());
        for ((wanted, ty), binding) in self
            .wanted
            .inputs
            .iter_mut()
            .zip(&self.input_types)
            .zip(inputs)
        {
            *wanted = (
                ty.clone(),
                binding
                    .as_ref()
                    .map_or(Layout::Nchw, |binding| binding.layout),
            );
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
        match self.program.serves(&self.wanted) {
            true => Ok(self.program.clone()),
            false => self.shared.program(&self.wanted),
        }
    }

    pub(super) fn prepare(&mut self) -> Result<(), Error> {
        self.program = self.select(self.shared.first.signature.mode)?;
        Ok(())
    }

    fn check_bindings(&self, program: &Program) -> Result<(), Error> {
        let inputs = (0..self.input_types.len()).map(Slot::Input);
        let labels = self
            .objectives()
            .iter()
            .map(|&(output, _)| Slot::Labels(output));
        for (slot, ty) in inputs.chain(labels).zip(&program.inputs) {
            check_length(slot, self.binding(slot)?, ty)?;
        }
        for (index, (ty, operand)) in program.outputs.iter().enumerate() {
            if operand.is_some() {
                check_length(Slot::Output(index), self.binding(Slot::Output(index))?, ty)?;
            }
        }
        Ok(())
    }

    pub(super) fn run(&mut self, mode: Mode) -> Result<(), Error> {
        if mode != Mode::Infer && self.objectives().is_empty() {
            return Err(Error::InferenceOnly);
        }
        let program = self.select(mode)?;
        self.check_bindings(&program)?;
        self.run_program(mode, &program)
            .map_err(|error| match error {
                Error::Pool(error) => match *error.kind() {
                    ErrorKind::Io(kind) if !program.requests.is_streamed(error.tensor()) => {
                        Error::TemporaryFile(std::io::Error::new(kind, error))
                    }
                    _ => Error::Pool(error),
                },
                other => other,
            })?;
        self.program = program;
        Ok(())
    }

    fn run_program(&mut self, mode: Mode, program: &Arc<Program>) -> Result<(), Error> {
        // The old arena goes before the new one comes, so that a budget holds throughout.
        self.machine
            .take_if(|machine| !Arc::ptr_eq(&machine.program, program));
        let machine = match &mut self.machine {
            Some(machine) => machine,
            none => none.insert(Machine::new(program.clone(), self.shared.options.poison)?),
        };
        let boundary = Boundary {
            inputs: &self.inputs,
            outputs: &mut self.outputs,
            losses: &mut self.losses,
            observer: &mut self.observer,
        };
        // Locks are taken outside the kernels' threads, which must never wait for one.
        let threads = &self.shared.threads;
        if mode == Mode::Train {
            let state = &mut *self.shared.write_state()?;
            threads.install(|| machine.run(Access::Write(state), boundary))?;
            state.step = state.step.saturating_add(1);
        } else {
            let state = &*self.shared.read_state()?;
            threads.install(|| machine.run(Access::Read(state), boundary))?;
        }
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
