//! Turns a model's graphs, functions, nodes and attributes into a [`Model`].

use std::collections::HashSet;
use std::ops::RangeInclusive;

use super::external::Folder;
use super::proto::{self, AttributeKind};
use super::wire::{self, Field, Source, Span, Wire};
use super::{Result, tensor};
use crate::formats::{FormatError, FormatErrorKind, Place};
use crate::graph::{
    Attribute, Constant, DEFAULT_OPSET, Dim, Graph, GraphBuilder, GraphError, MAX_NESTING,
    MAX_NODES, MAX_RANK, Model, Node,
};

use crate::tensor::ElementType;

const OPSETS: RangeInclusive<i64> = 9..=29;
const MAX_GRAPHS: usize = 100_000;
const MAX_ATTRIBUTES: usize = 1_000;

/// The tensor messages that a saved copy must rewrite.
#[derive(Debug, Default)]
pub(super) struct Tensors {
    /// In the order of [`Model::weights`].
    pub(super) weights: Vec<Span>,
    /// Attributes whose data is external, which a copy in another folder would lose.
    pub(super) attributes: Vec<(Span, Constant)>,
}

#[derive(Clone, Copy)]
struct Scope {
    /// The version of ONNX's own operators, if one is stated.
    opset: Option<i64>,
    depth: usize,
}

pub(super) struct Importer<'a> {
    wire: Wire<'a>,
    /// Reads the stated types, so that they count towards no limit on the rest.
    extras: Wire<'a>,
    folder: Option<Folder>,
    functions: HashSet<String>,
    tensors: Tensors,
    nodes: usize,
    graphs: usize,
}

impl<'a> Importer<'a> {
    pub(super) fn new(source: Source<'a>, folder: Option<Folder>) -> Self {
        Self {
            wire: Wire::new(source),
            extras: Wire::new(source),
            folder,
            functions: HashSet::new(),
            tensors: Tensors::default(),
            nodes: 0,
            graphs: 0,
        }
    }

    pub(super) fn model(mut self) -> Result<(Model, Tensors)> {
        let (mut entry, mut opset, mut functions) = (None, None, Vec::new());
        let mut rest = self.wire.all();
        refuse_other_formats(self.wire.peek(rest, 64)?)?;
        while let Some(field) = self.wire.next(&mut rest)? {
            match field.number {
                proto::model::GRAPH => field.once(&mut entry, "graph")?,
                proto::model::OPSET => opset = own_opset(&[self.wire.message(field)?]).or(opset),
                proto::model::FUNCTION => functions.push(self.declare(field.nested()?)?),
                _ => {}
            }
        }
        let entry = entry.ok_or_else(|| FormatError::malformed("not an ONNX model: no graph"))?;
        let entry = self.graph(entry, Scope { opset, depth: 0 })?;
        let functions = functions.into_iter().map(|(header, members)| {
            let opset = own_opset(&header.opset_import).or(opset);
            self.function_or_stand_in(header, &members, Scope { opset, depth: 1 })
        });
        let functions = functions.collect::<Result<Vec<_>>>()?;
        Ok((Model::new(entry, functions)?, self.tensors))
    }

    /// Decodes the `plain` fields of the message at `span`, and lists the `nested` ones.
    fn split<M: prost::Message + Default>(
        &mut self,
        span: Span,
        plain: &[u32],
        nested: &[u32],
    ) -> Result<(M, Vec<Field>)> {
        let (mut rest, mut kept, mut members) = (span, Vec::new(), Vec::new());
        while let Some(field) = self.wire.next(&mut rest)? {
            if plain.contains(&field.number) {
                self.wire.keep(field.whole, &mut kept)?;
            } else if nested.contains(&field.number) {
                members.push(field);
            }
        }
        Ok((wire::decode(&kept, span)?, members))
    }

    /// Notes a function's name, so that nodes anywhere can call it.
    fn declare(&mut self, span: Span) -> Result<(proto::Function, Vec<Field>)> {
        use proto::Function;
        count(&mut self.graphs, 1, MAX_GRAPHS, "functions and branches")?;
        let nested = [Function::NODE, Function::DEFAULT_ATTRIBUTE];
        let (mut header, members) = self.split::<Function>(span, Function::PLAIN, &nested)?;
        header.name = qualified(&header.domain, &header.name, &header.overload);
        self.functions.insert(header.name.clone());
        Ok((header, members))
    }

    /// A function that cannot be read is refused when a call of it is compiled.
    fn function_or_stand_in(
        &mut self,
        header: proto::Function,
        all: &[Field],
        scope: Scope,
    ) -> Result<Graph> {
        let inputs = header.input.into_iter();
        let bare = inputs.fold(scope.builder(header.name), GraphBuilder::parameter);
        let bare = header.output.iter().fold(bare, GraphBuilder::output);
        let weights = self.tensors.weights.len();
        match self.function(bare.clone(), all, scope) {
            Err(error) if error.kind() == FormatErrorKind::Unsupported => {
                self.tensors.weights.truncate(weights);
                let node = Node::new("Constant", [""; 0], header.output);
                let node = node.attribute("value", Attribute::Other(error.to_string()));
                Ok(bare.node(node).build()?)
            }
            other => other,
        }
    }

    fn function(
        &mut self,
        mut builder: GraphBuilder,
        all: &[Field],
        scope: Scope,
    ) -> Result<Graph> {
        for field in numbered(all, proto::Function::DEFAULT_ATTRIBUTE) {
            let (name, value) = self.attribute(field.nested()?, scope)?;
            if matches!(value, Attribute::Graph(_)) {
                let message = format!("the default of attribute {name:?} is a graph");
                return Err(FormatError::unsupported(message));
            }
            builder = builder.default_attribute(name, value);
        }
        self.finish(builder, numbered(all, proto::Function::NODE), scope)
    }

    fn graph(&mut self, span: Span, scope: Scope) -> Result<Graph> {
        use proto::Graph as G;
        if scope.depth > MAX_NESTING {
            return Err(FormatError::over_limit(MAX_NESTING, "levels of branches"));
        }
        count(&mut self.graphs, 1, MAX_GRAPHS, "functions and branches")?;
        let nested = [
            G::NODE,
            G::INITIALIZER,
            G::INPUT,
            G::OUTPUT,
            G::VALUE_INFO,
            G::SPARSE_INITIALIZER,
        ];
        let (header, members) = self.split::<G>(span, G::PLAIN, &nested)?;
        // What cannot be read is left undefined, and refused only if something reads it.
        let mut unreadable = Vec::new();
        for field in numbered(&members, G::SPARSE_INITIALIZER) {
            let error = FormatError::unsupported("sparse initializers are not supported");
            let error = error.at(Place::Byte(field.whole.start));
            let (_, parts) = self.split::<()>(field.nested()?, &[], &[proto::SPARSE_VALUES])?;
            let Some(values) = parts.first() else {
                return Err(error);
            };
            let values = tensor::read(&mut self.wire, self.folder.as_mut(), values.nested()?)?;
            unreadable.push((values.name, error));
        }
        let mut builder = scope.builder(header.name);
        let mut weights = HashSet::new();
        for field in numbered(&members, G::INITIALIZER) {
            let stored = tensor::read(&mut self.wire, self.folder.as_mut(), field.nested()?)?;
            weights.insert(stored.name.clone());
            match stored.value {
                Ok(value) => {
                    self.tensors.weights.push(field.payload);
                    builder = builder.weight(stored.name, value);
                }
                Err(error) => unreadable.push((stored.name, error)),
            }
        }
        for field in numbered(&members, G::INPUT) {
            let input: proto::ValueInfo = self.wire.message(field)?;
            if weights.contains(&input.name) {
                continue;
            }
            if scope.depth > 0 {
                builder = builder.parameter(input.name);
                continue;
            }
            match declared_type(&mut self.wire, &input)
                .map_err(|error| error.about(&format!("input {:?}", input.name)))
            {
                Ok((element, dims)) => builder = builder.input(input.name, element, dims),
                Err(error) if error.kind() == FormatErrorKind::Unsupported => {
                    unreadable.push((input.name, error))
                }
                Err(error) => return Err(error),
            }
        }
        for field in numbered(&members, G::OUTPUT) {
            builder = builder.output(self.wire.message::<proto::ValueInfo>(field)?.name);
        }
        let mut graph = self.finish(builder, numbered(&members, G::NODE), scope)?;
        // A model runs without these, so one that cannot be read is left out.
        graph.stated.extend(
            numbered(&members, G::VALUE_INFO)
                .chain(numbered(&members, G::OUTPUT))
                .filter_map(|field| {
                    let info: proto::ValueInfo = self.extras.message(field).ok()?;
                    declared_type(&mut self.extras, &info)
                        .ok()
                        .map(|ty| (info.name, ty))
                }),
        );
        match unreadable.into_iter().find(|(name, _)| graph.misses(name)) {
            Some((_, error)) => Err(error),
            None => Ok(graph),
        }
    }

    fn finish(
        &mut self,
        mut builder: GraphBuilder,
        nodes: impl Iterator<Item = Field> + Clone,
        scope: Scope,
    ) -> Result<Graph> {
        count(&mut self.nodes, nodes.clone().count(), MAX_NODES, "nodes")?;
        for field in nodes {
            builder = builder.node(self.node(field.nested()?, scope)?);
        }
        Ok(builder.build()?)
    }

    fn node(&mut self, span: Span, scope: Scope) -> Result<Node> {
        use proto::Node as N;
        let (header, attributes) = self.split::<N>(span, N::PLAIN, &[N::ATTRIBUTE])?;
        if header.op_type.is_empty() {
            return Err(span.malformed(format!("node {:?} has no operator", header.name)));
        }
        count(
            &mut 0,
            attributes.len(),
            MAX_ATTRIBUTES,
            "attributes on a node",
        )?;
        let operator = qualified(&header.domain, &header.op_type, &header.overload);
        let mut node = if self.functions.contains(&operator) {
            Node::call(operator, header.input, header.output)
        } else {
            if is_own(&header.domain) {
                scope.check_opset()?;
            }
            Node::new(operator, header.input, header.output)
        };
        node = node.named(header.name);
        node.attributes.reserve_exact(attributes.len());
        for field in attributes {
            let (name, value) = self.attribute(field.nested()?, scope)?;
            node = node.attribute(name, value);
        }
        Ok(node)
    }

    fn attribute(&mut self, span: Span, scope: Scope) -> Result<(String, Attribute)> {
        use proto::Attribute as A;
        let (header, members) = self.split::<A>(span, A::PLAIN, &[A::TENSOR, A::GRAPH])?;
        self.wire
            .count_fields(header.ints.len() + header.floats.len() + header.texts.len())?;
        if !header.reference.is_empty() {
            return Ok((header.name, Attribute::Reference(header.reference)));
        }
        let lacks = |what| span.malformed(format!("attribute {:?} has no {what}", header.name));
        let only = |number| {
            let mut found = None;
            numbered(&members, number).try_for_each(|field| field.once(&mut found, "value"))?;
            found.ok_or_else(|| lacks("value"))
        };
        let value = match AttributeKind::try_from(header.kind).map_err(|_| lacks("known type"))? {
            AttributeKind::Float => Attribute::Float(header.float),
            AttributeKind::Int => Attribute::Int(header.int),
            AttributeKind::Floats => Attribute::Floats(header.floats),
            AttributeKind::Ints => Attribute::Ints(header.ints),
            AttributeKind::String => String::from_utf8(header.text)
                .map_or_else(|_| Attribute::Other("Bytes".into()), Attribute::Text),
            AttributeKind::Strings => {
                let texts = header
                    .texts
                    .into_iter()
                    .map(|text| String::from_utf8(text).ok());
                texts
                    .collect::<Option<_>>()
                    .map_or_else(|| Attribute::Other("Bytes".into()), Attribute::Texts)
            }
            AttributeKind::Tensor => self.tensor_attribute(only(A::TENSOR)?)?,
            AttributeKind::Graph => {
                let depth = scope.depth + 1;
                self.graph(only(A::GRAPH)?, Scope { depth, ..scope })?
                    .into()
            }
            other => Attribute::Other(format!("{other:?}")),
        };
        Ok((header.name, value))
    }

    fn tensor_attribute(&mut self, span: Span) -> Result<Attribute> {
        let stored = tensor::read(&mut self.wire, self.folder.as_mut(), span)?;
        let value = match stored.value {
            Ok(value) => value,
            Err(error) if error.kind() == FormatErrorKind::Io => return Err(error),
            Err(error) => return Ok(Attribute::Other(error.to_string())),
        };
        if stored.external {
            self.tensors.attributes.push((span, value.clone()));
        }
        Ok(Attribute::Tensor(value))
    }
}

fn declared_type(wire: &mut Wire<'_>, info: &proto::ValueInfo) -> Result<(ElementType, Vec<Dim>)> {
    let ty = info.ty.as_ref().and_then(|ty| ty.tensor.as_ref());
    let ty = ty.ok_or_else(|| FormatError::unsupported("only dense tensors are supported"))?;
    let shape = ty
        .shape
        .as_ref()
        .ok_or_else(|| FormatError::unsupported("its rank is not stated"))?;
    if shape.dims.len() > MAX_RANK {
        return Err(FormatError::over_limit(MAX_RANK, "axes"));
    }
    wire.count_fields(shape.dims.len())?;
    // Exporters write -1 and "?" for lengths that they do not know.
    let dims = shape.dims.iter().map(|dim| {
        match dim.length.and_then(|length| usize::try_from(length).ok()) {
            Some(length) => Dim::Fixed(length),
            None if matches!(dim.symbol.as_str(), "" | "?") => Dim::Unknown,
            None => Dim::symbol(&dim.symbol),
        }
    });
    Ok((tensor::element_type(ty.element)?, dims.collect()))
}

impl Scope {
    fn builder(self, name: String) -> GraphBuilder {
        GraphBuilder::new(name).opset(self.opset.unwrap_or(DEFAULT_OPSET))
    }

    fn check_opset(self) -> Result<()> {
        match self.opset {
            Some(version) if OPSETS.contains(&version) => Ok(()),
            Some(version) => Err(FormatError::unsupported(format!(
                "operator set {version} is not supported, only {} to {}; \
                 onnx.version_converter converts models",
                OPSETS.start(),
                OPSETS.end()
            ))),
            None => Err(FormatError::malformed("the model states no operator set")),
        }
    }
}

/// Names the files that people take for ONNX models, which would otherwise be called damaged.
fn refuse_other_formats(start: &[u8]) -> Result<()> {
    let what = match start {
        [_, _, 0, 0, b'T', b'F', b'L', b'3', ..] => {
            "a TFLite model, which `tenpool plan` takes and tenpool does not run"
        }
        [_, _, 0, 0, b'O', b'R', b'T', b'M', ..] => "a model in ONNX Runtime's own format",
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => "a safetensors file",
        [b'P', b'K', 3, 4, ..] => "a zip archive, as PyTorch and Keras save",
        _ if start.starts_with(b"GGUF") => "a GGUF file",
        _ if start.starts_with(b"version https://git-lfs") => "a Git LFS pointer to one",
        _ => return Ok(()),
    };
    Err(FormatError::malformed(format_args!(
        "not an ONNX model, but {what}"
    )))
}

fn numbered(fields: &[Field], number: u32) -> impl Iterator<Item = Field> + Clone {
    fields
        .iter()
        .filter(move |field| field.number == number)
        .copied()
}

fn count(total: &mut usize, more: usize, limit: usize, what: &str) -> Result<()> {
    *total += more;
    if *total > limit {
        return Err(FormatError::over_limit(limit, what));
    }
    Ok(())
}

fn is_own(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

fn own_opset(imports: &[proto::Opset]) -> Option<i64> {
    let own = imports.iter().rfind(|opset| is_own(&opset.domain));
    own.map(|opset| opset.version)
}

fn qualified(domain: &str, name: &str, overload: &str) -> String {
    match (is_own(domain), overload) {
        (true, "") => name.to_owned(),
        (false, "") => format!("{domain}.{name}"),
        _ => format!("{}:{overload}", qualified(domain, name, "")),
    }
}

impl From<GraphError> for FormatError {
    fn from(error: GraphError) -> Self {
        match error {
            GraphError::Limit { .. } => Self::new(FormatErrorKind::TooLarge, error),
            _ => Self::malformed(error),
        }
    }
}
