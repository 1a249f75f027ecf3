//! A language model that reads tokens, with a cache that grows where it lies.

use std::fmt;

use super::binding::Binding;
use super::error::{Error, Slot};
use super::machine::Boundary;
use super::runner::Runner;
use super::shapes::tensor_type;
use super::shared::{Setup, Shared};
use super::state::{Block, allocate};
use crate::compile::{CompileError, Decoding, Domain, Form, MemoryReport, Options};
use crate::graph::{Dim, Model, Port};
use crate::ir::{Shape, Size, Symbol, shape};
use crate::tensor::ElementType::{Bool, F32, I64};

/// The most tokens that are read at once, then what a budget may bring that down to. Products of
/// this many rows are as fast as any, and their tiles come out even.
const PIECES: [usize; 6] = [240, 96, 48, 16, 4, 1];
/// A head's length, which some files leave open.
const HEAD_LENGTHS: [usize; 2] = [1, 4096];

const NEW: Symbol = Symbol(0);
const TOTAL: Symbol = Symbol(1);

/// What an input is for.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Tokens,
    Mask,
    Positions,
    UsesCache,
    /// With the output that extends it.
    Cache(usize),
}

fn role(model: &Model, port: &Port) -> Result<Role, CompileError> {
    let name = port.name();
    let extended = ["past_key_values", "past"]
        .into_iter()
        .find_map(|prefix| name.strip_prefix(prefix));
    let extended = extended.and_then(|rest| {
        model.outputs().iter().position(|output| {
            ["present", "present_key_values"]
                .iter()
                .any(|prefix| output.strip_prefix(prefix) == Some(rest))
        })
    });
    match (name, port.dims().len(), extended) {
        ("input_ids", 2, _) => Ok(Role::Tokens),
        ("attention_mask", 2, _) => Ok(Role::Mask),
        ("position_ids", 2, _) => Ok(Role::Positions),
        ("use_cache_branch", 1, _) => Ok(Role::UsesCache),
        (_, 3 | 4, Some(output)) => Ok(Role::Cache(output)),
        _ => Err(CompileError::Options(format!(
            "input {name:?} is not one of a decoder's: input_ids, attention_mask, position_ids, use_cache_branch, or past_key_values with an output named present"
        ))),
    }
}

/// Whether it reads one token at a time. A file that fixes a length need not be right for others.
fn reads_singly(model: &Model, roles: &[Role]) -> Result<bool, CompileError> {
    let mut is_single = false;
    for (port, role) in model.inputs().iter().zip(roles) {
        let axis = match role {
            Role::Tokens | Role::Positions | Role::Mask => 1,
            // With a mask to say how much of it is filled, this is only the cache's room.
            Role::Cache(_) if !roles.contains(&Role::Mask) => port.dims().len() - 2,
            _ => continue,
        };
        match (role, &port.dims()[axis]) {
            (Role::Tokens | Role::Positions, Dim::Fixed(1)) => is_single = true,
            (_, Dim::Fixed(length)) => {
                return Err(CompileError::Options(format!(
                    "input {:?} takes exactly {length} positions; export the decoder with dynamic lengths",
                    port.name()
                )));
            }
            _ => {}
        }
    }
    Ok(is_single)
}

/// For one sequence, up to `piece` tokens at a time.
fn domain(model: &Model, roles: &[Role], piece: usize, context: usize) -> Domain {
    let (mut domain, mut heads) = (Domain::default(), Vec::new());
    // The largest piece leaves something before it, so that no cache is taken to be empty.
    domain.add("sequence_length", [1, piece.min(context - 1)]);
    domain.add("total_sequence_length", [1, context]);
    for (port, role) in model.inputs().iter().zip(roles) {
        let dims = match role {
            Role::Tokens | Role::Positions => shape![1, NEW],
            Role::Mask => shape![1, TOTAL],
            Role::UsesCache => shape![1],
            Role::Cache(_) => {
                Shape::from_iter(port.dims().iter().enumerate().map(|(axis, dim)| match dim {
                    _ if axis + 2 == port.dims().len() => Size::from(TOTAL) - NEW,
                    Dim::Fixed(length) => (*length).into(),
                    _ if axis == 0 && port.dims().len() == 4 => Size::ONE,
                    _ => {
                        let known = heads
                            .iter()
                            .find(|(name, _)| *name == (axis, dim))
                            .map(|&(_, symbol)| symbol);
                        let symbol =
                            known.unwrap_or_else(|| domain.add(&dim.to_string(), HEAD_LENGTHS));
                        heads.push(((axis, dim), symbol));
                        symbol.into()
                    }
                }))
            }
        };
        domain.inputs.push(dims);
    }
    domain
}

/// One sequence of a decoder-only language model, whose keys and values stay here between calls.
///
/// The model takes `input_ids`, its `past_key_values`, and perhaps `attention_mask` and
/// `position_ids`. It gives `logits`, and each cache extended as a `present` output, by a
/// `Concat`, `Attention` or `GroupQueryAttention`.
///
/// ```
/// use tenpool::exec::{Decoder, Options};
///
/// let model = tenpool::formats::onnx::load("tests/models/data/decoder.onnx")?;
/// let mut decoder = Decoder::new(&model, &Options::default(), 16)?;
/// let mut tokens = vec![3, 1, 4];
/// while tokens.len() < 16 {
///     let logits = decoder.read(&tokens[decoder.position()..])?;
///     let best = (0..logits.len()).max_by(|&a, &b| logits[a].total_cmp(&logits[b]));
///     tokens.extend(best.map(|token| token as u32));
/// }
/// assert!(decoder.read(&[1, 5]).is_err());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Decoder {
    runner: Runner,
    roles: Vec<Role>,
    /// The index of the logits among the outputs.
    logits: usize,
    context: usize,
    position: usize,
    lengths: Vec<i64>,
    /// These three are empty until the first call.
    inputs: Vec<Option<Binding<'static>>>,
    outputs: Vec<Option<Binding<'static>>>,
    caches: Vec<Block>,
}

impl Decoder {
    /// Compiles and plans `model` for up to `context` tokens in all. It reads no weight but those
    /// small enough to fold, and allocates nothing large. The options' shapes are not used.
    pub fn new(model: &Model, options: &Options, context: usize) -> Result<Self, Error> {
        let roles = model
            .inputs()
            .iter()
            .map(|port| role(model, port))
            .collect::<Result<Vec<_>, _>>()?;
        let caches = Vec::from_iter(roles.iter().enumerate().filter_map(|(input, role)| {
            if let Role::Cache(output) = *role {
                Some([input, output])
            } else {
                None
            }
        }));
        let logits = model.outputs().iter().position(|name| name == "logits");
        let Some(logits) = logits.filter(|_| {
            options.training.is_none() && roles.contains(&Role::Tokens) && !caches.is_empty()
        }) else {
            return Err(CompileError::Options(
                "a decoder is for inference, takes input_ids and past_key_values, and gives logits"
                    .into(),
            )
            .into());
        };
        let (mut setup, capacity) = (Setup::new(model, options)?, context.max(2));
        setup.decoding = Some(Decoding {
            caches,
            logits,
            context: capacity,
        });
        for (form, role) in setup.signature.inputs.iter_mut().zip(&roles) {
            form.element =
                matches!(role, Role::Tokens | Role::Mask | Role::Positions).then_some(I64);
        }
        setup.signature.outputs.fill(None);
        setup.signature.outputs[logits] = Some(Form {
            element: Some(F32),
            ..Form::NATIVE
        });
        let mut compile = |piece: usize| {
            setup.domain = domain(model, &roles, piece, capacity);
            setup.compile_first(|input| (roles[input] == Role::UsesCache).then_some(&[1][..]))
        };
        let longest = if reads_singly(model, &roles)? {
            1
        } else {
            PIECES[0]
        };
        let mut first = compile(longest);
        for piece in PIECES
            .into_iter()
            .filter(|&piece| options.allow.microbatch && piece < longest.min(capacity - 1))
        {
            // Shorter pieces cost less than swapping. Cheap values are recomputed even with no budget.
            if first.as_ref().map_or_else(
                |error| matches!(error, CompileError::DoesNotFit { .. }),
                |first| !first.report.swapped.is_empty(),
            ) {
                first = compile(piece);
            }
        }
        let first = first?;
        let (lengths, runner) = (
            first.domain.largest(),
            Runner::new(Shared::new(setup, first, None)?),
        );
        Ok(Self {
            runner,
            roles,
            logits,
            context,
            position: 0,
            lengths,
            inputs: Vec::new(),
            outputs: Vec::new(),
            caches: Vec::new(),
        })
    }

    /// The most memory that it needs, with its context full.
    pub fn memory(&self) -> &MemoryReport {
        &self.runner.shared.first.report
    }

    /// How many tokens it has read.
    pub fn position(&self) -> usize {
        self.position
    }

    /// Forgets all but the first `position` tokens.
    pub fn truncate(&mut self, position: usize) {
        self.position = self.position.min(position);
    }

    /// Reads more tokens, and gives the logits of the one after them. If it fails, it has read none.
    pub fn read(&mut self, tokens: &[u32]) -> Result<&[f32], Error> {
        if tokens.is_empty() || tokens.len() > self.context - self.position {
            let slot = Slot::Input(
                self.roles
                    .iter()
                    .position(|&role| role == Role::Tokens)
                    .unwrap_or_default(),
            );
            let cause = format!(
                "cannot read {} tokens after {}, in a context of {}",
                tokens.len(),
                self.position,
                self.context
            );
            return Err(Error::Shape { slot, cause });
        }
        if self.outputs.is_empty() {
            self.allocate()?;
        }
        let (mut position, end) = (self.position, self.position + tokens.len());
        let longest = self.runner.shared.setup.domain.range(NEW)[1] as usize;
        for piece in tokens.chunks(
            tokens
                .len()
                .div_ceil(tokens.len().div_ceil(longest))
                .next_multiple_of(16)
                .min(longest),
        ) {
            self.read_piece(piece, position, position + piece.len() == end)?;
            position += piece.len();
        }
        self.position = end;
        Ok(self.outputs[self.logits]
            .as_ref()
            .map_or(&[], |logits| bytemuck::cast_slice(logits.bytes())))
    }

    fn allocate(&mut self) -> Result<(), Error> {
        let Runner {
            program,
            shared,
            sizing,
            ..
        } = &mut self.runner;
        let longest = shared.setup.domain.range(NEW)[1] as usize;
        self.inputs.clear();
        for (index, role) in self.roles.iter().enumerate() {
            let zeroed = |element, length| {
                Binding::zeroed(&tensor_type(Slot::Input(index), element, &[length])?)
            };
            let mut binding = match role {
                Role::Tokens | Role::Positions => Some(zeroed(I64, longest)?),
                Role::Mask => Some(zeroed(I64, self.context)?),
                Role::UsesCache => Some(zeroed(Bool, 1)?),
                Role::Cache(_) => None,
            };
            match (role, binding.as_mut().and_then(Binding::bytes_mut)) {
                (Role::Mask, Some(bytes)) => bytemuck::cast_slice_mut(bytes).fill(1i64),
                (Role::UsesCache, Some(bytes)) => bytes.fill(1),
                _ => {}
            }
            self.inputs.push(binding);
        }
        self.caches = program
            .caches
            .iter()
            .map(|&bytes| allocate(bytes).map(Some))
            .collect::<Result<_, _>>()?;
        program.takes(&program.domain.largest(), sizing);
        let logits = Binding::zeroed(sizing.ty(program.outputs[self.logits].0))?;
        self.outputs.resize_with(program.outputs.len(), || None);
        self.outputs[self.logits] = Some(logits);
        Ok(())
    }

    fn read_piece(
        &mut self,
        tokens: &[u32],
        position: usize,
        wants_outputs: bool,
    ) -> Result<(), Error> {
        (self.lengths[NEW.0], self.lengths[TOTAL.0]) =
            (tokens.len() as i64, (position + tokens.len()) as i64);
        for (role, binding) in self.roles.iter().zip(&mut self.inputs) {
            if let (Role::Tokens | Role::Positions, Some(bytes)) =
                (role, binding.as_mut().and_then(Binding::bytes_mut))
            {
                for ((to, &token), position) in bytemuck::cast_slice_mut::<_, i64>(bytes)
                    .iter_mut()
                    .zip(tokens)
                    .zip(position as i64..)
                {
                    *to = if *role == Role::Tokens {
                        token.into()
                    } else {
                        position
                    };
                }
            }
        }
        let shared = self.runner.shared.clone();
        self.runner
            .select(&shared.setup.signature, &self.lengths, &self.inputs)?;
        let mut boundary = Boundary {
            inputs: &self.inputs,
            outputs: &mut self.outputs,
            losses: &mut [],
            observer: &mut None,
            caches: &mut self.caches,
            wants_outputs,
        };
        self.runner
            .run(&shared.setup.signature, &self.lengths, &mut boundary)
    }
}

impl fmt::Debug for Decoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decoder")
            .field("position", &self.position)
            .field("context", &self.context)
            .finish_non_exhaustive()
    }
}
