//! Holding input shapes to what the model declares, and to the options' ranges.

use std::collections::{BTreeSet, HashMap};

use super::error::{Error, Slot};
use crate::compile::{CompileError, Domain, Options};
use crate::graph::{Dim, Model, Port, TensorType};
use crate::ir::{Shape, Size, Symbol};
use crate::tensor::ElementType;

fn check_names(model: &Model, options: &Options) -> Result<(), CompileError> {
    let declared = model
        .inputs()
        .iter()
        .flat_map(Port::dims)
        .filter(|dim| matches!(dim, Dim::Symbol(_)));
    let stated = model
        .entry()
        .stated
        .values()
        .flat_map(|(_, dims)| dims)
        .filter(|_| options.plan_only);
    let lengths = options
        .dims
        .keys()
        .filter(|&name| !stated.clone().any(|dim| *dim == Dim::symbol(name)));
    if let Some(name) = lengths
        .chain(options.ranges.keys())
        .find(|&name| !declared.clone().any(|dim| *dim == Dim::symbol(name)))
    {
        let symbols = BTreeSet::from_iter(declared.map(Dim::to_string));
        return Err(CompileError::Options(format!(
            "no input has a dimension {name:?}; the model has {symbols:?}"
        )));
    }
    match options
        .input_shapes
        .keys()
        .find(|&name| model.inputs().iter().all(|port| port.name() != name))
    {
        Some(name) => Err(CompileError::Options(format!(
            "the model has no input {name:?}"
        ))),
        None => Ok(()),
    }
}

/// The sizes that the options ask for, and each dimension's length if they state one.
pub(super) fn initial_domain(
    model: &Model,
    options: &Options,
) -> Result<(Domain, Vec<Option<i64>>), Error> {
    check_names(model, options)?;
    let (mut domain, mut shared, mut stated) = (Domain::default(), HashMap::new(), Vec::new());
    let mut dims = Vec::new();
    for (index, port) in model.inputs().iter().enumerate() {
        let shape = options.input_shapes.get(port.name());
        shape
            .map(|dims| input_type(port, index, port.element(), dims))
            .transpose()?;
        let mut sizes = Shape::new();
        for (axis, dim) in port.dims().iter().enumerate() {
            if let Dim::Fixed(length) = dim {
                sizes.push((*length).into());
                continue;
            }
            let number = dim
                .shared_name()
                .map_or(dims.len(), |name| *shared.entry(name).or_insert(dims.len()));
            if number == dims.len() {
                dims.push(if let Dim::Symbol(name) = dim {
                    name
                } else {
                    ""
                });
                stated.push(None);
            }
            if let Some(length) = shape.map(|shape| shape[axis]) {
                check_same(index, dims[number], length, stated[number].replace(length))?;
            }
            sizes.push(Symbol(number).into());
        }
        domain.inputs.push(sizes);
    }
    for (name, length) in dims.into_iter().zip(&mut stated) {
        *length = length.or(options.dims.get(name).copied());
        domain.add(
            name,
            options
                .ranges
                .get(name)
                .map_or([length.unwrap_or(1); 2], |range| {
                    [*range.start(), *range.end()]
                }),
        );
    }
    Ok((
        domain,
        stated
            .into_iter()
            .map(|length| length.map(|length| Size::from(length).at(&[])))
            .collect(),
    ))
}

/// The inputs' types when the dimensions have these lengths.
pub(super) fn input_types(
    model: &Model,
    domain: &Domain,
    lengths: &[i64],
) -> Result<Vec<TensorType>, Error> {
    let ports = model.inputs().iter().zip(&domain.inputs).enumerate();
    ports
        .map(|(index, (port, dims))| {
            tensor_type(
                Slot::Input(index),
                port.element(),
                &Vec::from_iter(dims.iter().map(|dim| dim.length(lengths))),
            )
        })
        .collect()
}

fn check_same(input: usize, name: &str, length: usize, other: Option<usize>) -> Result<(), Error> {
    match other.filter(|&other| other != length) {
        Some(other) => Err(Error::Shape {
            slot: Slot::Input(input),
            cause: format!("dimension {name:?} is {length} here and {other} elsewhere"),
        }),
        None => Ok(()),
    }
}

/// Sets each dimension's length from the inputs' types. Those of one name must have one length,
/// within any range.
pub(super) fn read_lengths(
    domain: &Domain,
    options: &Options,
    types: &[TensorType],
    lengths: &mut [i64],
) -> Result<(), Error> {
    lengths.fill(-1);
    for (index, (sizes, ty)) in domain.inputs.iter().zip(types).enumerate() {
        for (symbol, &length) in sizes
            .iter()
            .zip(ty.dims())
            .filter_map(|(size, length)| Some((size.as_symbol()?, length)))
        {
            let (name, other) = (
                domain.name(symbol),
                std::mem::replace(&mut lengths[symbol.0], length as i64),
            );
            check_same(index, name, length, other.try_into().ok())?;
            if let Some(range) = options
                .ranges
                .get(name)
                .filter(|range| !range.contains(&length))
            {
                let cause = format!(
                    "dimension {name:?} is {length}, outside its range of {} to {}",
                    range.start(),
                    range.end()
                );
                return Err(Error::Shape {
                    slot: Slot::Input(index),
                    cause,
                });
            }
        }
    }
    Ok(())
}

/// Whether the model's declaration of input `index` allows this shape.
pub(super) fn check_declared(port: &Port, index: usize, dims: &[usize]) -> Result<(), Error> {
    let differs =
        |(dim, length): (&Dim, &usize)| matches!(dim, Dim::Fixed(fixed) if fixed != length);
    if port.dims().len() != dims.len() || port.dims().iter().zip(dims).any(differs) {
        let declared: Vec<_> = port.dims().iter().map(Dim::to_string).collect();
        let cause = format!(
            "{:?} is declared [{}], not {dims:?}",
            port.name(),
            declared.join(", ")
        );
        return Err(Error::Shape {
            slot: Slot::Input(index),
            cause,
        });
    }
    Ok(())
}

/// The type of input `index` with this shape, if the model's declaration allows it.
pub(super) fn input_type(
    port: &Port,
    index: usize,
    element: ElementType,
    dims: &[usize],
) -> Result<TensorType, Error> {
    check_declared(port, index, dims)?;
    tensor_type(Slot::Input(index), element, dims)
}

pub(super) fn tensor_type(
    slot: Slot,
    element: ElementType,
    dims: &[usize],
) -> Result<TensorType, Error> {
    TensorType::new(element, dims).map_err(|error| Error::Shape {
        slot,
        cause: error.to_string(),
    })
}
