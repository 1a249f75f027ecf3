//! The ONNX attributes that describe a sliding window.

use super::definition::Accepts;
use super::site::Site;
use crate::ir::{Builder, Result, Shape, Size, Symbols, Window, invalid, unsupported};

/// The largest kernel, stride, dilation or padding, so that no position overflows.
const MAX_EXTENT: i64 = 1 << 20;

pub(super) const AUTO_PAD: Accepts =
    Accepts::Text("auto_pad", &["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]);

/// A node's window, before its output size is worked out. Each pair is vertical, then horizontal.
pub(super) struct Attributes<'a> {
    site: &'a Site<'a>,
    symbols: &'a Symbols,
    auto_pad: &'a str,
    /// One or two spatial axes. A signal gets a first axis of length one.
    rank: usize,
    lengths: [Size; 2],
    window: Window,
}

impl<'a> Attributes<'a> {
    /// `dims` are the input's. `kernel` is the weights' spatial shape, if there are weights.
    pub(super) fn read(
        b: &'a Builder,
        site: &'a Site<'a>,
        dims: &[Size],
        kernel: Option<&[usize]>,
    ) -> Result<Self> {
        let (rank, lengths) = match dims {
            [_, _, width] => (1, [Size::ONE, width.clone()]),
            [_, _, height, width] => (2, [height.clone(), width.clone()]),
            [_, _, _, ..] => {
                return Err(unsupported!(
                    "it has {} spatial axes, and we take one or two",
                    dims.len() - 2
                ));
            }
            _ => return Err(invalid!("its input {} has no spatial axis", b.list(dims))),
        };
        if !dims[1..].iter().all(|dim| b.symbols.at_least(dim, 1)) {
            return Err(unsupported!(
                "its input {} has an empty axis besides the batch",
                b.list(dims)
            ));
        }
        let kernel: Option<Vec<i64>> =
            kernel.map(|dims| dims.iter().map(|&len| len as i64).collect());
        let kernel = match (kernel.as_deref(), site.ints("kernel_shape")?) {
            (Some(actual), Some(stated)) if actual != stated => {
                return Err(invalid!(
                    "kernel_shape is {stated:?}, but the weights have {actual:?}"
                ));
            }
            (actual, stated) => actual
                .or(stated)
                .ok_or_else(|| invalid!("kernel_shape is missing"))?,
        };
        let auto_pad = site.text("auto_pad")?.unwrap_or("NOTSET");
        let pads = site.ints("pads")?.filter(|_| auto_pad == "NOTSET");
        if let Some(pads) = pads.filter(|pads| pads.len() != 2 * rank) {
            return Err(invalid!("pads {pads:?} must have {} values", 2 * rank));
        }
        let window = Window {
            kernel: pair("kernel_shape", Some(kernel), rank, 1)?,
            stride: pair("strides", site.ints("strides")?, rank, 1)?,
            dilation: pair("dilations", site.ints("dilations")?, rank, 1)?,
            before: pair("pads", pads.map(|pads| &pads[..rank]), rank, 0)?.map(Size::from),
            after: pair("pads", pads.map(|pads| &pads[rank..]), rank, 0)?.map(Size::from),
        };
        Ok(Self {
            site,
            symbols: &b.symbols,
            auto_pad,
            rank,
            lengths,
            window,
        })
    }

    fn stride_and_span(&self, axis: usize) -> (i64, i64) {
        let Window {
            kernel,
            stride,
            dilation,
            ..
        } = &self.window;
        (
            stride[axis] as i64,
            (kernel[axis] as i64 - 1) * dilation[axis] as i64 + 1,
        )
    }

    /// The window over the input, and the plane of the result.
    pub(super) fn sliding(mut self) -> Result<(Window, [Size; 2])> {
        let ceil = self.site.int("ceil_mode")?.unwrap_or(0) != 0 && self.auto_pad == "NOTSET";
        let mut output = [Size::ONE, Size::ONE];
        for (axis, length) in self.lengths.clone().into_iter().enumerate() {
            let (stride, span) = self.stride_and_span(axis);
            if self.auto_pad.starts_with("SAME") {
                let last = (&length - 1).floor_div(stride);
                self.share_padding(axis, &last * stride + span - length);
                output[axis] = last + 1;
                continue;
            }
            let (end, after) = (&self.window.before[axis] + length, &self.window.after[axis]);
            let room = &end + after - span + if ceil { stride - 1 } else { 0 };
            if !self.symbols.at_least(&room, 0) {
                let padded = (end + after).at(self.symbols.largest());
                return Err(invalid!(
                    "its window spans {span}, but the padded input only {padded}"
                ));
            }
            let last = room.floor_div(stride);
            // Rounding up adds no window that starts after the input.
            output[axis] = match ceil && self.symbols.at_least(after, span - stride + 1) {
                true => {
                    self.symbols
                        .clamp(&((end - 1).floor_div(stride) + 1 - &last), 0, 1)
                        + last
                }
                false => last + 1,
            };
        }
        Ok((self.window, output))
    }

    /// The window of the convolution whose output has the shape of this node's input, and the
    /// plane of its input.
    pub(super) fn transposed(mut self) -> Result<(Window, [Size; 2])> {
        let extra = pair(
            "output_padding",
            self.site.ints("output_padding")?,
            self.rank,
            0,
        )?;
        let stated = self.site.ints("output_shape")?;
        let stated = stated.map(|dims| {
            if dims.len() == self.rank + 2 {
                &dims[2..]
            } else {
                dims
            }
        });
        let stated = stated
            .map(|dims| pair("output_shape", Some(dims), self.rank, 1))
            .transpose()?;
        let mut result = [Size::ONE, Size::ONE];
        for (axis, length) in self.lengths.clone().into_iter().enumerate() {
            let (stride, span) = self.stride_and_span(axis);
            let full = (&length - 1) * stride + span + extra[axis];
            let same = self.auto_pad.starts_with("SAME").then(|| length * stride);
            let wanted = stated.map(|dims| dims[axis].into()).or(same);
            if let Some(wanted) = &wanted {
                self.share_padding(axis, &full - wanted);
            }
            let pads = [&self.window.before[axis], &self.window.after[axis]];
            result[axis] = wanted.unwrap_or_else(|| &full - pads[0] - pads[1]);
            if !self.symbols.at_least(&result[axis], 1) {
                let at = |size: &Size| size.at(self.symbols.largest());
                return Err(invalid!(
                    "its pads {:?} leave nothing of {} outputs",
                    pads.map(at),
                    at(&full)
                ));
            }
        }
        Ok((self.window, result))
    }

    fn share_padding(&mut self, axis: usize, total: Size) {
        let total = self.symbols.most(&total, 0);
        let before = (&total + i64::from(self.auto_pad != "SAME_UPPER")).floor_div(2);
        (self.window.after[axis], self.window.before[axis]) = (total - &before, before);
    }
}

/// `like` with other channels and another plane.
pub(super) fn with_plane(like: &[Size], channels: Size, plane: &[Size; 2]) -> Shape {
    [like[0].clone(), channels]
        .iter()
        .chain(&plane[4 - like.len()..])
        .cloned()
        .collect()
}

/// A value for each spatial axis, where `least` is also the default.
fn pair(name: &str, values: Option<&[i64]>, rank: usize, least: i64) -> Result<[usize; 2]> {
    let mut pair = [least; 2];
    if let Some(values) = values {
        if values.len() != rank || values.iter().any(|&value| value < least) {
            return Err(invalid!(
                "{name} {values:?} must have {rank} values of at least {least}"
            ));
        }
        if values.iter().any(|&value| value > MAX_EXTENT) {
            return Err(unsupported!(
                "{name} {values:?} is over the limit of {MAX_EXTENT}"
            ));
        }
        pair[2 - rank..].copy_from_slice(values);
    }
    Ok(pair.map(|value| value as usize))
}
