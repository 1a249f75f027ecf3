//! Holding input shapes to what the model declares.

use std::collections::HashMap;

use super::{CompileError, Error, Options, Slot};
use crate::graph::{Dim, Model, Port, TensorType};
use crate::tensor::ElementType;

/// The inputs' types as the options give them.
pub(super) fn initial_types(model: &Model, options: &Options) -> Result<Vec<TensorType>, Error> {
    let ports = model.inputs();
    let declares = |name: &String| {
        ports
            .iter()
            .any(|port| port.dims().contains(&Dim::symbol(name)))
    };
    if let Some(name) = options.dims.keys().find(|name| !declares(name)) {
        let symbols = ports
            .iter()
            .flat_map(Port::dims)
            .filter(|dim| matches!(dim, Dim::Symbol(_)));
        let symbols: std::collections::BTreeSet<_> = symbols.map(Dim::to_string).collect();
        let cause = format!("no input has a dimension {name:?}; the model has {symbols:?}");
        return Err(CompileError::Options(cause).into());
    }
    let mut names = options.input_shapes.keys();
    if let Some(name) = names.find(|&name| ports.iter().all(|port| port.name() != name)) {
        return Err(CompileError::Options(format!("the model has no input {name:?}")).into());
    }

    let mut lengths: HashMap<_, _> = options.dims.iter().map(|(name, &n)| (name, n)).collect();
    for port in ports {
        let shape = options.input_shapes.get(port.name()).into_iter().flatten();
        lengths.extend(symbols(port, shape));
    }
    let types = ports.iter().enumerate().map(|(index, port)| {
        let declared = port.dims().iter().map(|dim| match dim {
            Dim::Fixed(length) => *length,
            Dim::Symbol(name) => lengths.get(name).copied().unwrap_or(1),
            Dim::Unknown => 1,
        });
        let given = options.input_shapes.get(port.name()).cloned();
        input_type(
            port,
            index,
            port.element(),
            &given.unwrap_or_else(|| declared.collect()),
        )
    });
    types.collect()
}

fn symbols<'p, 's>(
    port: &'p Port,
    shape: impl IntoIterator<Item = &'s usize>,
) -> impl Iterator<Item = (&'p String, usize)> {
    port.dims()
        .iter()
        .zip(shape)
        .filter_map(|(dim, &length)| Some((dim.shared_name()?, length)))
}

/// The type of input `index` with this shape, if the model's declaration allows it.
pub(super) fn input_type(
    port: &Port,
    index: usize,
    element: ElementType,
    dims: &[usize],
) -> Result<TensorType, Error> {
    let slot = Slot::Input(index);
    let differs =
        |(dim, length): (&Dim, &usize)| matches!(dim, Dim::Fixed(fixed) if fixed != length);
    if port.dims().len() != dims.len() || port.dims().iter().zip(dims).any(differs) {
        let declared: Vec<_> = port.dims().iter().map(Dim::to_string).collect();
        let cause = format!(
            "{:?} is declared [{}], not {dims:?}",
            port.name(),
            declared.join(", ")
        );
        return Err(Error::Shape { slot, cause });
    }
    tensor_type(slot, element, dims)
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

/// Dimensions of one name must have one length.
pub(super) fn check_symbols<'a>(
    model: &Model,
    types: impl Iterator<Item = &'a TensorType>,
) -> Result<(), Error> {
    let mut lengths = HashMap::new();
    for (index, (port, ty)) in model.inputs().iter().zip(types).enumerate() {
        for (name, length) in symbols(port, ty.dims()) {
            if let Some(other) = lengths
                .insert(name, length)
                .filter(|&other| other != length)
            {
                let cause = format!("dimension {name:?} is {length} here and {other} elsewhere");
                return Err(Error::Shape {
                    slot: Slot::Input(index),
                    cause,
                });
            }
        }
    }
    Ok(())
}
