//! `MaxPool` and `AveragePool` over one or two spatial axes.

mod average;
mod max;
mod planes;
#[cfg(test)]
mod tests;

use super::dense::attributes::AUTO_PAD;
use super::{Accepts, Definition};
pub(crate) use max::MaxPool;

pub(super) const DEFINITIONS: &[Definition] = &[
    Definition {
        name: "MaxPool",
        max_inputs: 1,
        attributes: &[
            AUTO_PAD,
            Accepts::Any("ceil_mode"),
            Accepts::Any("dilations"),
            Accepts::Any("kernel_shape"),
            Accepts::Any("pads"),
            // It only affects the second output, which is refused.
            Accepts::Any("storage_order"),
            Accepts::Any("strides"),
        ],
        lower: max::lower,
    },
    Definition {
        name: "AveragePool",
        max_inputs: 1,
        attributes: &[
            AUTO_PAD,
            Accepts::Any("ceil_mode"),
            Accepts::Any("count_include_pad"),
            Accepts::Any("dilations"),
            Accepts::Any("kernel_shape"),
            Accepts::Any("pads"),
            Accepts::Any("strides"),
        ],
        lower: average::lower,
    },
];
