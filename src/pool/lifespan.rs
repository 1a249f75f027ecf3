use core::ops::BitOr;

/// The phases in which a tensor is needed. Lifespans merge with `|`.
///
/// A set of the four phases is *short-term*: the tensor is valid from its first order to its
/// last. A union with [`EPOCH`](Self::EPOCH), [`INFERENCE`](Self::INFERENCE) or
/// [`MAX`](Self::MAX) is *long-term*: the tensor spans the window and keeps its value between
/// iterations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lifespan(u16);

impl Lifespan {
    /// The forward pass.
    pub const FORWARD: Self = Self(1);
    /// Computing the derivatives of activations.
    pub const DERIVATIVE: Self = Self(2);
    /// Computing the gradients of weights.
    pub const GRADIENT: Self = Self(4);
    /// Applying the gradients.
    pub const APPLY: Self = Self(8);
    /// Derivative, gradient and apply.
    pub const BACKWARD: Self = Self(2 | 4 | 8);
    /// All four phases; the default.
    pub const ITERATION: Self = Self(1 | 2 | 4 | 8);
    /// Long-term: every iteration of an epoch.
    pub const EPOCH: Self = Self(Self::ITERATION.0 | 16);
    /// Long-term: written once, then read by every inference.
    pub const INFERENCE: Self = Self(32);
    /// Long-term: always, as for weights that train.
    pub const MAX: Self = Self(Self::EPOCH.0 | Self::INFERENCE.0 | 64);
    /// No pool memory: the host [fills](super::Pool::fill) it.
    pub const UNMANAGED: Self = Self(128);
    /// No pool memory: it is mapped from a file on demand.
    pub const VIRTUAL: Self = Self(Self::UNMANAGED.0 | 256);

    /// Whether every phase of `other` is in this lifespan.
    pub fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    /// Whether the pool supplies the memory.
    pub fn is_managed(self) -> bool {
        !self.contains(Self::UNMANAGED)
    }

    /// Whether the pool supplies memory for the whole window.
    pub fn is_long_term(self) -> bool {
        self.is_managed() && !Self::ITERATION.contains(self)
    }
}

impl BitOr for Lifespan {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
