//! Another list of operators for the main subgraph, and the tables that it needs.
//!
//! Tensors that stay keep their numbers, which operators, signatures and metadata refer to. New
//! ones take the numbers that have come free, since the host pays for every entry in the list.

use super::builder::{Builder, Field, Fields, Link};
use super::graph::{Graph, Operator, Shape, Tensor};
use super::schema::{self, Kind, element, operator, options, quantization, subgraph, tensor};
use super::shapes::elements;
use crate::formats::FormatError;
use smallvec::SmallVec;
use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Default)]
pub struct Edit {
    /// Numbered after the main subgraph's own.
    pub tensors: Vec<NewTensor>,
    pub operators: Vec<Listed>,
}

pub struct NewTensor {
    pub shape: Shape,
    pub content: Content,
}

pub enum Content {
    /// An activation with the type and quantisation of the tensor `like`.
    Computed {
        like: usize,
        name: String,
    },
    Integers(Shape),
    /// A copy of some rows of the constant `of`. Zeros follow along any other axis that is longer.
    Part {
        of: usize,
        axis: usize,
        rows: Range<u32>,
    },
}

pub enum Listed {
    Old(usize),
    New(NewOperator),
}

pub struct NewOperator {
    pub action: Action,
    pub inputs: SmallVec<[Option<usize>; 3]>,
    pub output: usize,
}

#[derive(Clone, Copy)]
pub enum Action {
    /// What an old operator does, perhaps with another kind of padding.
    Like {
        operator: usize,
        padding: Option<u8>,
    },
    Concatenate {
        axis: usize,
    },
    /// An operator that needs no options.
    Plain(Kind),
}

pub(super) struct Built {
    pub subgraph: Link,
    pub tensor_count: usize,
    pub codes: Vec<Link>,
    /// To follow the old ones.
    pub buffers: Vec<Link>,
}

impl Edit {
    pub(super) fn build(
        &self,
        builder: &mut Builder,
        graph: &Graph<'_>,
    ) -> Result<Built, FormatError> {
        let main = graph.main();
        let old_count = main.tensors.len();
        let mut free = self.freed(graph).into_iter();
        let numbers = free.by_ref().chain(old_count..).take(self.tensors.len());
        let numbers = Vec::from_iter((0..old_count).chain(numbers));
        let mut tables = Tables {
            builder,
            graph,
            buffers: Vec::new(),
            codes: graph
                .codes
                .iter()
                .map(|code| Link::old(code.table_at))
                .collect(),
            added_codes: BTreeMap::new(),
            lists: BTreeMap::new(),
            options: BTreeMap::new(),
        };

        let old_tensors = graph.tensors[..old_count].iter();
        let mut tensors = Vec::from_iter(old_tensors.map(|tensor| Link::old(tensor.table.at)));
        for (new, &number) in self.tensors.iter().zip(&numbers[old_count..]) {
            let table = tables.tensor(new)?;
            match tensors.get_mut(number) {
                Some(old) => *old = table,
                None => tensors.push(table),
            }
        }
        // The host would reserve room even for a tensor that nothing uses.
        for number in free.filter(|&number| graph.tensors[number].data.is_empty()) {
            let (like, name) = (number, "unused".to_owned());
            let (shape, content) = (Shape::from_slice(&[0]), Content::Computed { like, name });
            tensors[number] = tables.tensor(&NewTensor { shape, content })?;
        }
        let operators = self.operators.iter().map(|listed| match listed {
            Listed::Old(index) => Ok(Link::old(graph.operators[*index].table.at)),
            Listed::New(new) => tables.operator(new, &numbers, self.element(graph, new.output)),
        });
        let operators = operators.collect::<Result<Vec<_>, _>>()?;
        let fields = Fields::of(main.table, subgraph::FIELDS)?
            .with_link(subgraph::TENSORS, tables.builder.list(&tensors))
            .with_link(subgraph::OPERATORS, tables.builder.list(&operators));
        Ok(Built {
            subgraph: tables.builder.table(&fields),
            tensor_count: tensors.len(),
            codes: tables.codes,
            buffers: tables.buffers,
        })
    }

    /// The tensors that only the operators that have gone used.
    fn freed(&self, graph: &Graph<'_>) -> Vec<usize> {
        let main = graph.main();
        let mut is_free = vec![false; main.tensors.len() + self.tensors.len()];
        let before = graph.operators[main.operators.clone()].iter();
        for tensor in before.flat_map(Operator::operands) {
            is_free[tensor] = true;
        }
        let mut keep = |tensor: usize| is_free[tensor] = false;
        (main.inputs.iter().chain(main.outputs.iter())).for_each(&mut keep);
        for listed in &self.operators {
            match listed {
                Listed::Old(index) => graph.operators[*index].operands().for_each(&mut keep),
                Listed::New(new) => {
                    (new.inputs.iter().flatten().copied().chain([new.output])).for_each(&mut keep);
                }
            }
        }
        main.tensors
            .clone()
            .filter(|&tensor| is_free[tensor])
            .collect()
    }

    fn element(&self, graph: &Graph<'_>, tensor: usize) -> u8 {
        let new = tensor.checked_sub(graph.main().tensors.len());
        match new.map(|new| &self.tensors[new].content) {
            None => graph.tensors[tensor].element,
            Some(Content::Integers(_)) => element::INT32,
            Some(&(Content::Computed { like: old, .. } | Content::Part { of: old, .. })) => {
                graph.tensors[old].element
            }
        }
    }
}

/// Fills as much of `to` as there is in `from` past `starts`. Neither is empty.
fn copy_box(from: &[u8], from_shape: &[i32], starts: &[usize], to: &mut [u8], to_shape: &[i32]) {
    if from_shape == to_shape {
        return to.copy_from_slice(from);
    }
    let sources = from
        .chunks(from.len() / from_shape[0] as usize)
        .skip(starts[0]);
    let targets = to.chunks_mut(to.len() / to_shape[0] as usize);
    for (from, to) in sources.zip(targets) {
        copy_box(from, &from_shape[1..], &starts[1..], to, &to_shape[1..]);
    }
}

/// Builds tables, and shares equal ones to save flash.
struct Tables<'b> {
    builder: &'b mut Builder,
    graph: &'b Graph<'b>,
    buffers: Vec<Link>,
    codes: Vec<Link>,
    added_codes: BTreeMap<(Kind, u32), usize>,
    lists: BTreeMap<Shape, Link>,
    /// By the old operator, or none for a concatenation, and by the padding or the axis.
    options: BTreeMap<(Option<usize>, usize), Link>,
}

impl Tables<'_> {
    fn integers(&mut self, list: Shape) -> Link {
        *(self.lists.entry(list)).or_insert_with_key(|list| self.builder.list(list))
    }

    fn buffer(&mut self, data: &[u8]) -> usize {
        let fields = Fields::default().with_link(schema::buffer::DATA, self.builder.data(data));
        self.buffers.push(self.builder.table(&fields));
        self.graph.buffers.len() + self.buffers.len() - 1
    }

    fn tensor(&mut self, new: &NewTensor) -> Result<Link, FormatError> {
        let graph = self.graph;
        let like = |old: usize| Fields::of(graph.tensors[old].table, tensor::FIELDS);
        let fields = match &new.content {
            Content::Computed { like: old, name } => {
                like(*old)?.with_link(tensor::NAME, self.builder.text(name.as_bytes()))
            }
            Content::Integers(values) => {
                let data = Vec::from_iter(values.iter().flat_map(|value| value.to_le_bytes()));
                Fields::default()
                    .with(tensor::TYPE, Field::Byte(element::INT32))
                    .with_index(tensor::BUFFER, self.buffer(&data))
            }
            Content::Part { of, axis, rows } => {
                let rows = rows.start as usize..rows.end as usize;
                self.part(like(*of)?, &graph.tensors[*of], &new.shape, *axis, rows)?
            }
        };
        let fields = fields
            .with(tensor::SHAPE_SIGNATURE, None)
            .with_link(tensor::SHAPE, self.integers(new.shape.clone()));
        Ok(self.builder.table(&fields))
    }

    /// A constant with several scales has them along `axis`.
    fn part(
        &mut self,
        fields: Fields,
        whole: &Tensor<'_>,
        shape: &[i32],
        axis: usize,
        rows: Range<usize>,
    ) -> Result<Fields, FormatError> {
        let extent = whole.shape[axis] as usize;
        let mut starts = vec![0; shape.len()];
        starts[axis] = rows.start;
        let mut data = vec![0; (elements(shape) * whole.element_bytes()) as usize];
        copy_box(whole.data, &whole.shape, &starts, &mut data, shape);
        let fields = fields.with_index(tensor::BUFFER, self.buffer(&data));
        if rows.len() == extent {
            return Ok(fields);
        }
        let (Some(old), 2..) = (whole.table.table(tensor::QUANTIZATION)?, whole.scales.len())
        else {
            return Ok(fields);
        };
        let mut lists = Fields::of(old, quantization::FIELDS)?;
        for slot in [
            quantization::MINIMA,
            quantization::MAXIMA,
            quantization::SCALES,
        ] {
            let words = Vec::from_iter(old.integers(slot)?.iter());
            if words.len() == extent {
                lists = lists.with_link(slot, self.builder.list(&words[rows.clone()]));
            }
        }
        if whole.zero_points.len() == extent {
            let points = whole.zero_points[rows]
                .iter()
                .copied()
                .map(i64::from_le_bytes);
            let points = self.builder.list(&Vec::from_iter(points));
            lists = lists.with_link(quantization::ZERO_POINTS, points);
        }
        Ok(fields.with_link(tensor::QUANTIZATION, self.builder.table(&lists)))
    }

    /// The code of an added operator, at the version that LiteRT ties to the element type.
    fn code(&mut self, kind: Kind, element: u8) -> usize {
        use schema::operator_code::{NARROW, VERSION, WIDE};
        let version = match (kind, element) {
            (Kind::RESHAPE, _) | (_, element::FLOAT32) => 1,
            (_, element::INT8) => 2,
            (Kind::SLICE, _) => 4,
            _ => 3,
        };
        *self.added_codes.entry((kind, version)).or_insert_with(|| {
            let fields = Fields::default()
                .with(NARROW, Field::Byte(kind as u8))
                .with(VERSION, Field::Word(version))
                .with(WIDE, Field::Word(kind as u32));
            self.codes.push(self.builder.table(&fields));
            self.codes.len() - 1
        })
    }

    fn options(&mut self, key: (Option<usize>, usize), fields: &Fields) -> Link {
        *(self.options.entry(key)).or_insert_with(|| self.builder.table(fields))
    }

    fn operator(
        &mut self,
        new: &NewOperator,
        numbers: &[usize],
        element: u8,
    ) -> Result<Link, FormatError> {
        let fields = match new.action {
            Action::Like { operator, padding } => self.like(operator, padding)?,
            Action::Plain(kind) => {
                Fields::default().with_index(operator::CODE, self.code(kind, element))
            }
            Action::Concatenate { axis } => {
                let options = Fields::default().with_index(options::AXIS, axis);
                Fields::default()
                    .with_index(operator::CODE, self.code(Kind::CONCATENATION, element))
                    .with(
                        operator::OPTIONS_TYPE,
                        Field::Byte(options::CONCATENATION_TYPE),
                    )
                    .with_link(operator::OPTIONS, self.options((None, axis), &options))
            }
        };
        let number = |tensor: Option<usize>| tensor.map_or(-1, |tensor| numbers[tensor] as i32);
        let inputs = self.integers(new.inputs.iter().copied().map(number).collect());
        let outputs = self.integers(Shape::from_slice(&[number(Some(new.output))]));
        let fields = fields
            .with_link(operator::INPUTS, inputs)
            .with_link(operator::OUTPUTS, outputs);
        Ok(self.builder.table(&fields))
    }

    fn like(&mut self, index: usize, padding: Option<u8>) -> Result<Fields, FormatError> {
        let old = &self.graph.operators[index];
        let fields = Fields::of(old.table, operator::FIELDS)?;
        let Some(padding) = padding.filter(|&new| old.options.byte(options::PADDING) != Some(new))
        else {
            return Ok(fields);
        };
        let known = match old.code.kind {
            Kind::CONV_2D => options::CONV_FIELDS,
            Kind::DEPTHWISE_CONV_2D => options::DEPTHWISE_FIELDS,
            _ => options::POOL_FIELDS,
        };
        let changed = Fields::of(old.options, known)?.with(options::PADDING, Field::Byte(padding));
        let changed = self.options((Some(index), padding.into()), &changed);
        Ok(fields.with_link(operator::OPTIONS, changed))
    }
}
