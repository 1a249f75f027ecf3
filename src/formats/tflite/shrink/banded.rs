//! The operators that run stages in bands, as an edit of the model.

use super::recipes::{Recipe, is_reshape};
use super::windows::CHANNEL_AXIS;
use crate::bands::{Edges, Emitter, Network, Rows, Stage};
use crate::formats::tflite::file::edit::{Action, Content, Edit, Listed, NewOperator, NewTensor};
use crate::formats::tflite::file::graph::{Graph, Role, Shape};
use crate::formats::tflite::file::schema::Kind;
use crate::formats::tflite::file::schema::options::{SAME, VALID};
use smallvec::SmallVec;
use std::collections::BTreeMap;

struct Writer<'w> {
    graph: &'w Graph<'w>,
    recipes: &'w [Recipe],
    /// For each operator of `graph`, its number in the file that is edited.
    numbers: &'w [usize],
    edit: Edit,
    /// Lists of integers, by their shape and values.
    lists: BTreeMap<(Shape, Shape), usize>,
    /// Filters with zeros appended, by the original and its channels.
    filters: BTreeMap<(usize, Shape, u32), usize>,
}

pub fn edit(
    graph: &Graph<'_>,
    numbers: &[usize],
    network: &Network,
    recipes: &[Recipe],
    stages: &[Stage],
) -> Edit {
    let mut writer = Writer {
        graph,
        recipes,
        numbers,
        edit: Edit::default(),
        lists: BTreeMap::new(),
        filters: BTreeMap::new(),
    };
    let mut done = 0;
    for stage in stages {
        writer.keep(&recipes[done..stage.layers().start]);
        stage.emit(network, &mut writer);
        done = stage.layers().end;
    }
    writer.keep(&recipes[done..]);
    writer.edit
}

impl Writer<'_> {
    fn keep(&mut self, layers: &[Recipe]) {
        let operators = layers.iter().flat_map(|layer| layer.operators.clone());
        (self.edit.operators).extend(operators.map(|operator| Listed::Old(self.numbers[operator])));
    }

    fn tensor(&mut self, shape: Shape, content: Content) -> usize {
        self.edit.tensors.push(NewTensor { shape, content });
        self.graph.main().tensors.len() + self.edit.tensors.len() - 1
    }

    fn shape(&self, tensor: usize) -> Shape {
        match tensor.checked_sub(self.graph.main().tensors.len()) {
            Some(new) => self.edit.tensors[new].shape.clone(),
            None => self.graph.tensors[tensor].shape.clone(),
        }
    }

    fn narrowed(&self, tensor: usize, axis: usize, rows: &Rows) -> Shape {
        let mut shape = self.shape(tensor);
        shape[axis] = rows.len() as i32;
        shape
    }

    fn list(&mut self, shape: &[usize], values: Shape) -> Option<usize> {
        let key = (
            Shape::from_iter(shape.iter().map(|&extent| extent as i32)),
            values,
        );
        if !self.lists.contains_key(&key) {
            let tensor = self.tensor(key.0.clone(), Content::Integers(key.1.clone()));
            self.lists.insert(key.clone(), tensor);
        }
        self.lists.get(&key).copied()
    }

    /// Some channels of the depthwise filter `of`, at a larger height and width.
    fn widened(&mut self, of: usize, size: [i32; 2], rows: Rows) -> usize {
        let mut shape = self.narrowed(of, CHANNEL_AXIS, &rows);
        shape[1..CHANNEL_AXIS].copy_from_slice(&size);
        let key = (of, shape.clone(), rows.start);
        if let Some(&filter) = self.filters.get(&key) {
            return filter;
        }
        let filter = self.tensor(
            shape,
            Content::Part {
                of,
                axis: CHANNEL_AXIS,
                rows,
            },
        );
        self.filters.insert(key, filter);
        filter
    }

    fn operator(&mut self, action: Action, inputs: &[Option<usize>], output: usize) {
        let inputs = SmallVec::from_slice(inputs);
        (self.edit.operators).push(Listed::New(NewOperator {
            action,
            inputs,
            output,
        }));
    }
}

impl Emitter for Writer<'_> {
    type Piece = usize;

    fn whole(&mut self, value: usize) -> usize {
        value
    }

    fn piece(&mut self, value: usize, axis: usize, rows: Rows) -> usize {
        // Converters' names are long, and each would be stored many times.
        let name = format!("t{value}[{}{}:{}]", ":,".repeat(axis), rows.start, rows.end);
        self.tensor(
            self.narrowed(value, axis, &rows),
            Content::Computed { like: value, name },
        )
    }

    fn slice(&mut self, from: usize, axis: usize, skipped: u32, to: usize) {
        let sizes = self.shape(to);
        let rank = [sizes.len()];
        let mut starts = Shape::from_elem(0, sizes.len());
        starts[axis] = skipped as i32;
        let inputs = [
            Some(from),
            self.list(&rank, starts),
            self.list(&rank, sizes),
        ];
        self.operator(Action::Plain(Kind::SLICE), &inputs, to);
    }

    fn join(&mut self, parts: &[usize], axis: usize, to: usize) {
        let inputs = Vec::from_iter(parts.iter().copied().map(Some));
        self.operator(Action::Concatenate { axis }, &inputs, to);
    }

    fn run(
        &mut self,
        layer: usize,
        axis: usize,
        pieces: &[usize],
        edges: Edges,
        rows: Rows,
        to: usize,
    ) {
        let (graph, recipe) = (self.graph, &self.recipes[layer]);
        let operator = recipe.operators.end - 1;
        let dependence = recipe.dependences.iter().find(|(own, _)| *own == axis);
        let (_, dependence) = dependence.expect("the layer has this cut");
        let (mut pieces, mut inputs) = (pieces.iter().copied(), recipe.inputs.clone());
        let widened = recipe.widened.filter(|_| edges == Edges::Implicit);
        for (input, (whole, along)) in inputs.iter_mut().flatten().zip(recipe.followed(dependence))
        {
            if let Some(size) = widened.filter(|_| recipe.inputs[1] == Some(whole)) {
                let all = 0..graph.tensors[whole].shape[CHANNEL_AXIS] as u32;
                *input = self.widened(whole, size, along.map_or(all, |_| rows.clone()));
                continue;
            }
            *input = match (graph.tensors[whole].role, along) {
                (Role::Activation, _) => pieces.next().expect("there is a piece for each read"),
                (_, None) => whole,
                (_, Some(axis)) => {
                    let part = Content::Part {
                        of: whole,
                        axis,
                        rows: rows.clone(),
                    };
                    self.tensor(self.narrowed(whole, axis, &rows), part)
                }
            };
        }
        if is_reshape(graph.operators[operator].code.kind) {
            // `SQUEEZE` would also drop the axis of a band of one row.
            let shape = self.shape(to);
            let inputs = [inputs[0], self.list(&[shape.len()], shape)];
            return self.operator(Action::Plain(Kind::RESHAPE), &inputs, to);
        }
        if let (Edges::Margins(own), Some(image), Some(like)) = (edges, inputs[0], recipe.inputs[0])
        {
            let mut margins = recipe.margins.clone();
            margins[axis] = own;
            let list = margins.iter().flatten().map(|&rows| rows as i32).collect();
            let list = self.list(&[margins.len(), 2], list);
            if recipe.is_sliding {
                let extents = self.shape(image).into_iter().zip(&margins);
                let shape = extents.map(|(extent, [before, after])| {
                    extent.saturating_add_unsigned(before + after)
                });
                let name = format!("t{like} padded");
                let padded = self.tensor(shape.collect(), Content::Computed { like, name });
                self.operator(Action::Plain(Kind::PAD), &[Some(image), list], padded);
                inputs[0] = Some(padded);
            } else {
                inputs[1] = list;
            }
        }
        let padding = recipe.is_sliding.then_some(if edges == Edges::Implicit {
            SAME
        } else {
            VALID
        });
        self.operator(
            Action::Like {
                operator: self.numbers[operator],
                padding,
            },
            &inputs,
            to,
        );
    }
}
