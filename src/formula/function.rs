//! Functions of one number.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Function {
    Neg,
    Abs,
    Sqrt,
    /// The square root that ends a norm, whose slope at zero is zero.
    NormRoot,
    Reciprocal,
    Power(f32),
    Exp,
    Expm1,
    Log,
    Log1p,
    Erf,
    Tanh,
    Sigmoid,
    /// `x * sigmoid(alpha * x)`; SiLU when `alpha` is one.
    Swish(f32),
    Gelu,
    /// GELU by its approximation with `tanh`.
    GeluTanh,
    HardSigmoid {
        alpha: f32,
        beta: f32,
    },
    HardSwish,
    LeakyRelu(f32),
    ThresholdedRelu(f32),
    /// `gain * x` above zero, else `floor * (exp(rate * x) - 1)`: ELU, SELU and CELU.
    Elu {
        gain: f32,
        floor: f32,
        rate: f32,
    },
    Shrink {
        bias: f32,
        lambda: f32,
    },
    Softplus,
    Softsign,
    Mish,
    Sign,
    Floor,
    Ceil,
    Round,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Asinh,
    Acosh,
    Atanh,
}

impl Function {
    /// Whether the derivative is computed from the output, which lets the input be overwritten.
    pub(crate) fn keeps_output(self) -> bool {
        match self {
            Self::Sqrt | Self::NormRoot | Self::Reciprocal | Self::Exp => true,
            Self::Tanh | Self::Sigmoid | Self::HardSigmoid { .. } => true,
            Self::LeakyRelu(alpha) => alpha >= 0.0,
            _ => false,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        self.names()[0]
    }

    pub(crate) fn gradient_name(self) -> &'static str {
        self.names()[1]
    }

    fn names(self) -> [&'static str; 2] {
        macro_rules! names {
            ($name:literal) => {
                [$name, concat!($name, "Gradient")]
            };
        }
        match self {
            Self::Neg => names!("Neg"),
            Self::Abs => names!("Abs"),
            Self::Sqrt => names!("Sqrt"),
            Self::NormRoot => names!("NormRoot"),
            Self::Reciprocal => names!("Reciprocal"),
            Self::Power(_) => names!("Power"),
            Self::Exp => names!("Exp"),
            Self::Expm1 => names!("Expm1"),
            Self::Log => names!("Log"),
            Self::Log1p => names!("Log1p"),
            Self::Erf => names!("Erf"),
            Self::Tanh => names!("Tanh"),
            Self::Sigmoid => names!("Sigmoid"),
            Self::Swish(_) => names!("Swish"),
            Self::Gelu => names!("Gelu"),
            Self::GeluTanh => names!("GeluTanh"),
            Self::HardSigmoid { .. } => names!("HardSigmoid"),
            Self::HardSwish => names!("HardSwish"),
            Self::LeakyRelu(_) => names!("LeakyRelu"),
            Self::ThresholdedRelu(_) => names!("ThresholdedRelu"),
            Self::Elu { .. } => names!("Elu"),
            Self::Shrink { .. } => names!("Shrink"),
            Self::Softplus => names!("Softplus"),
            Self::Softsign => names!("Softsign"),
            Self::Mish => names!("Mish"),
            Self::Sign => names!("Sign"),
            Self::Floor => names!("Floor"),
            Self::Ceil => names!("Ceil"),
            Self::Round => names!("Round"),
            Self::Sin => names!("Sin"),
            Self::Cos => names!("Cos"),
            Self::Tan => names!("Tan"),
            Self::Asin => names!("Asin"),
            Self::Acos => names!("Acos"),
            Self::Atan => names!("Atan"),
            Self::Sinh => names!("Sinh"),
            Self::Cosh => names!("Cosh"),
            Self::Asinh => names!("Asinh"),
            Self::Acosh => names!("Acosh"),
            Self::Atanh => names!("Atanh"),
        }
    }
}
