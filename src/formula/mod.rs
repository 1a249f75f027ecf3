//! Names for what is computed of each element: the words that the intermediate form and the
//! kernels share, so that neither needs the other.

mod cell;
mod function;
mod loss;
mod optimizer;
mod sampling;

pub(crate) use cell::{Cell, CellKind};
pub(crate) use function::Function;
pub use loss::{Loss, Reduction};
pub(crate) use optimizer::Method;
pub use optimizer::Optimizer;
pub(crate) use sampling::{Border, Coordinates, Filter, Rounding};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Arithmetic {
    Add,
    Sub,
    Mul,
    Div,
}

/// A function of two elements of any type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rule {
    /// On integers; floats have a step of their own.
    Integer(Arithmetic),
    Equal,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    And,
    Or,
    Xor,
    Max,
    Min,
    Pow,
    /// With the sign of the dividend.
    Remainder,
    /// With the sign of the divisor.
    Modulo,
}

/// How many elements become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fold {
    Sum,
    Mean,
    /// The sum of two inputs' products, for gradients.
    Dot,
    Max,
    Min,
    Product,
}

/// A mask of clamped elements has this many words for every 32 times as many elements.
pub(crate) const MASK_WORDS: usize = 16;

/// The least and the greatest value that a clamp lets through.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Bounds {
    pub(crate) lo: f32,
    pub(crate) hi: f32,
}

/// Which elements dropout keeps: a function of the key, the round and the position, so that the
/// backward pass and any recomputation repeat it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dropout {
    pub(crate) seed: u64,
    /// Tells one node's draws from another's.
    pub(crate) node: u64,
    pub(crate) ratio: f32,
}

impl Arithmetic {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Add => "Add",
            Self::Sub => "Sub",
            Self::Mul => "Mul",
            Self::Div => "Div",
        }
    }
}

impl Rule {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Integer(kind) => kind.name(),
            Self::Equal => "Equal",
            Self::Less => "Less",
            Self::LessOrEqual => "LessOrEqual",
            Self::Greater => "Greater",
            Self::GreaterOrEqual => "GreaterOrEqual",
            Self::And => "And",
            Self::Or => "Or",
            Self::Xor => "Xor",
            Self::Max => "Max",
            Self::Min => "Min",
            Self::Pow => "Pow",
            Self::Remainder | Self::Modulo => "Mod",
        }
    }
}

impl Fold {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Sum => "ReduceSum",
            Self::Mean => "ReduceMean",
            Self::Dot => "ReduceDot",
            Self::Max => "ReduceMax",
            Self::Min => "ReduceMin",
            Self::Product => "ReduceProd",
        }
    }
}
