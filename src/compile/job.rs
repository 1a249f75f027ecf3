//! Everything that a program depends on.

use std::sync::Arc;

use super::domain::Domain;
use super::options::Options;
use super::signature::Signature;
use crate::graph::Model;

#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub(crate) model: &'a Model,
    pub(crate) options: &'a Options,
    pub(crate) limits: Limits,
    pub(crate) signature: &'a Signature,
    pub(crate) domain: &'a Domain,
    /// The length of each dimension in the call that the signature comes from.
    pub(crate) lengths: &'a [i64],
    /// The first bytes of each input that is bound.
    pub(crate) given: &'a [Option<Vec<u8>>],
    /// By weight: whether it may differ from the model's own, and so must stay in memory.
    pub(crate) held: &'a Arc<[bool]>,
    pub(crate) decoding: Option<&'a Decoding>,
    /// A bit for each condition that an input not yet bound will decide, set to guess it false.
    pub(crate) guesses: usize,
}

/// How many conditions are guessed independently of each other.
pub(super) const MAX_GUESSES: usize = 4;

/// What all of a model's programs must keep to.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) threads: usize,
    pub(crate) budget: Option<u64>,
    /// The arena that other models make necessary anyway.
    pub(crate) shared_arena: u64,
    /// Whether the optimiser's state is in a file already.
    pub(crate) spills: bool,
}

/// A language model's caches, which stay with the execution.
#[derive(Clone, Debug)]
pub(crate) struct Decoding {
    /// The input and the output of each cache. Positions run along their last axis but one.
    pub(crate) caches: Vec<[usize; 2]>,
    /// The output of which only the last position is wanted.
    pub(crate) logits: usize,
    /// The most positions.
    pub(crate) context: usize,
}
