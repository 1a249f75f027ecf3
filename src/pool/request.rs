//! The description of a tensor to register.

use smallvec::SmallVec;

use super::error::ensure;
use super::{ErrorKind, Lifespan, Order};
use crate::tensor::{ElementType, Initializer, Layout, Quantization};

/// The greatest alignment that a tensor may ask for, in bytes.
pub const MAX_ALIGNMENT: u64 = 1 << 30;

pub(super) type Shape = SmallVec<[u64; 4]>;
pub(super) type Orders = SmallVec<[Order; 4]>;

/// Describes a root, a view or a sub-tensor. What an alias leaves unsaid, it takes from its root.
///
/// ```
/// use tenpool::pool::{Lifespan, Request};
/// use tenpool::tensor::{ElementType, Initializer};
///
/// let weight = Request::new("fc.weight", &[784, 10], ElementType::F32)
///     .orders([1, 6])
///     .lifespan(Lifespan::MAX)
///     .initializer(Initializer::HeNormal)
///     .alignment(64);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Request<'a> {
    pub(super) name: &'a str,
    pub(super) shape: Shape,
    pub(super) element: ElementType,
    pub(super) layout: Option<Layout>,
    pub(super) quantization: Option<Quantization>,
    pub(super) orders: Orders,
    pub(super) persistent: bool,
    pub(super) lifespan: Option<Lifespan>,
    pub(super) initializer: Initializer,
    pub(super) weight_gradient: bool,
    pub(super) alignment: u64,
    pub(super) memory: Option<u8>,
    pub(super) fixed_offset: Option<u64>,
    pub(super) keeps_rank: bool,
}

impl<'a> Request<'a> {
    /// A tensor with no orders yet. An empty shape is a scalar, and an axis may be zero.
    pub fn new(name: &'a str, shape: &[u64], element: ElementType) -> Self {
        Self {
            name,
            shape: Shape::from_slice(shape),
            element,
            layout: None,
            quantization: None,
            orders: Orders::new(),
            persistent: false,
            lifespan: None,
            initializer: Initializer::None,
            weight_gradient: false,
            alignment: 1,
            memory: None,
            fixed_offset: None,
            keeps_rank: false,
        }
    }

    /// An unmanaged tensor, for the host to [fill](super::Pool::fill).
    pub fn placeholder(name: &'a str, shape: &[u64], element: ElementType) -> Self {
        Self::new(name, shape, element).lifespan(Lifespan::UNMANAGED)
    }

    /// Adds orders at which the tensor is used, in any sequence.
    pub fn orders(mut self, orders: impl IntoIterator<Item = Order>) -> Self {
        self.orders.extend(orders);
        self
    }

    /// Keeps the tensor valid through one extra order after the window's end, which all such
    /// tensors share.
    pub fn persist(mut self) -> Self {
        self.persistent = true;
        self
    }

    /// Sets the lifespan. A root's default is [`Lifespan::ITERATION`].
    pub fn lifespan(mut self, lifespan: Lifespan) -> Self {
        self.lifespan = Some(lifespan);
        self
    }

    /// Sets the layout. A root's default is [`Layout::Nchw`].
    pub fn layout(mut self, layout: Layout) -> Self {
        self.layout = Some(layout);
        self
    }

    /// Sets a quantised type's scale and zero point. A root's default is a scale per channel.
    pub fn quantization(mut self, quantization: Quantization) -> Self {
        self.quantization = Some(quantization);
        self
    }

    /// Sets a root's initializer.
    pub fn initializer(mut self, initializer: Initializer) -> Self {
        self.initializer = initializer;
        self
    }

    /// Tells planners that the root is a weight's gradient. It is only a hint.
    pub fn weight_gradient(mut self) -> Self {
        self.weight_gradient = true;
        self
    }

    /// Aligns the first element to a power of two of bytes, up to [`MAX_ALIGNMENT`]. Tensors are
    /// always aligned to their elements.
    pub fn alignment(mut self, bytes: u64) -> Self {
        self.alignment = bytes;
        self
    }

    /// Puts the root in this memory instead of memory 0. Each memory has its own arena.
    pub fn memory(mut self, memory: u8) -> Self {
        self.memory = Some(memory);
        self
    }

    /// Fixes the root at this many bytes from the start of its memory's arena.
    pub fn fixed_offset(mut self, bytes: u64) -> Self {
        self.fixed_offset = Some(bytes);
        self
    }

    /// Forbids dropping leading unit axes in [`reduced_shape`](super::TensorInfo::reduced_shape).
    pub fn keep_rank(mut self) -> Self {
        self.keeps_rank = true;
        self
    }

    /// The alignment that it asks for, or that of its elements.
    pub(super) fn natural_alignment(&self) -> u64 {
        self.alignment.max(u64::from(self.element.bits() / 8))
    }

    /// Checks what needs no pool, and returns the number of elements.
    pub(super) fn validate(&self) -> Result<u64, ErrorKind> {
        ensure(
            self.alignment.is_power_of_two() && self.alignment <= MAX_ALIGNMENT,
            ErrorKind::Invalid("an alignment is a power of two, at most 2^30"),
        )?;
        ensure(
            self.element.is_float() || !self.initializer.is_random(),
            ErrorKind::Invalid("a random initializer needs a floating-point type"),
        )?;
        ensure(
            self.element.is_quantized() || self.quantization.is_none(),
            ErrorKind::Invalid("only a quantised type has a scale and a zero point"),
        )?;
        ensure(
            self.fixed_offset.is_none() || self.lifespan.is_none_or(Lifespan::is_managed),
            ErrorKind::Unmanaged,
        )?;
        if let Some(Quantization::PerTensor { scale, .. }) = self.quantization {
            ensure(
                scale.is_finite() && scale > 0.0,
                ErrorKind::Invalid("a scale is finite and positive"),
            )?;
        }
        count_elements(&self.shape)
    }

    /// The same request under another name.
    pub(super) fn named<'n>(&self, name: &'n str) -> Request<'n> {
        Request {
            name,
            shape: self.shape.clone(),
            orders: self.orders.clone(),
            ..*self
        }
    }
}

/// The product of the axes. It also fails for an empty tensor whose strides would overflow.
pub(super) fn count_elements(shape: &[u64]) -> Result<u64, ErrorKind> {
    let nonzero = shape
        .iter()
        .try_fold(1u64, |n, &axis| n.checked_mul(axis.max(1)));
    let nonzero = nonzero.ok_or(ErrorKind::Overflow)?;
    Ok(if shape.contains(&0) { 0 } else { nonzero })
}
