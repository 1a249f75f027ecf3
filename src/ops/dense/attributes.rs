//! The ONNX attributes that describe a sliding window.

use super::window::Window;
use crate::graph::Dims;
use crate::ops::{Accepts, Flow, Result, Site, Value, invalid, unsupported};
use crate::tensor::ElementType;

/// The largest kernel, stride, dilation or padding, so that no position overflows.
const MAX_EXTENT: i64 = 1 << 20;

pub(crate) const AUTO_PAD: Accepts =
    Accepts::Text("auto_pad", &["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]);

/// The dimensions of a value that must be `f32`.
pub(crate) fn float_dims(flow: &Flow, value: Value) -> Result<Dims> {
    match flow.element(value) {
        ElementType::F32 => Ok(flow.dims(value)),
        other => Err(unsupported!("it takes f32, not {other}")),
    }
}

/// A window along one axis.
#[derive(Clone, Copy)]
struct Axis {
    kernel: i64,
    stride: i64,
    dilation: i64,
    pads: [i64; 2],
}

impl Axis {
    fn span(&self) -> i64 {
        (self.kernel - 1) * self.dilation + 1
    }
}

/// A node's window, before its output size is worked out.
pub(crate) struct Attributes<'a> {
    site: &'a Site<'a>,
    auto_pad: &'a str,
    /// One or two spatial axes. A signal gets a first axis of length one.
    rank: usize,
    lengths: [i64; 2],
    axes: [Axis; 2],
}

impl<'a> Attributes<'a> {
    /// `dims` are the input's. `kernel` is the weights' spatial shape, if there are weights.
    pub(crate) fn read(
        site: &'a Site<'a>,
        dims: &[usize],
        kernel: Option<&[usize]>,
    ) -> Result<Self> {
        let (rank, lengths) = match *dims {
            [_, _, width] => (1, [1, width as i64]),
            [_, _, height, width] => (2, [height as i64, width as i64]),
            [_, _, _, ..] => {
                return Err(unsupported!(
                    "it has {} spatial axes, and we take one or two",
                    dims.len() - 2
                ));
            }
            _ => return Err(invalid!("its input {dims:?} has no spatial axis")),
        };
        if dims[1..].contains(&0) {
            return Err(unsupported!(
                "its input {dims:?} has an empty axis besides the batch"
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
        let kernel = pair("kernel_shape", Some(kernel), rank, 1)?;
        let stride = pair("strides", site.ints("strides")?, rank, 1)?;
        let dilation = pair("dilations", site.ints("dilations")?, rank, 1)?;
        let auto_pad = site.text("auto_pad")?.unwrap_or("NOTSET");
        let pads = site.ints("pads")?.filter(|_| auto_pad == "NOTSET");
        if let Some(pads) = pads.filter(|pads| pads.len() != 2 * rank) {
            return Err(invalid!("pads {pads:?} must have {} values", 2 * rank));
        }
        let before = pair("pads", pads.map(|pads| &pads[..rank]), rank, 0)?;
        let after = pair("pads", pads.map(|pads| &pads[rank..]), rank, 0)?;
        let axes = [0, 1].map(|i| Axis {
            kernel: kernel[i],
            stride: stride[i],
            dilation: dilation[i],
            pads: [before[i], after[i]],
        });
        Ok(Self {
            site,
            auto_pad,
            rank,
            lengths,
            axes,
        })
    }

    /// The window over the input, and the padding after each axis.
    pub(crate) fn sliding(mut self) -> Result<(Window, [usize; 2])> {
        let ceil = self.site.int("ceil_mode")?.unwrap_or(0) != 0 && self.auto_pad == "NOTSET";
        let mut output = [0; 2];
        for (i, length) in self.lengths.into_iter().enumerate() {
            let (stride, span) = (self.axes[i].stride, self.axes[i].span());
            if self.auto_pad.starts_with("SAME") {
                self.axes[i].pads = self.split((length - 1) / stride * stride + span - length);
            }
            let [before, after] = self.axes[i].pads;
            let room = before + length + after - span + if ceil { stride - 1 } else { 0 };
            if room < 0 {
                return Err(invalid!(
                    "its window spans {span}, but the padded input only {}",
                    before + length + after
                ));
            }
            // Rounding up adds no window that starts after the input.
            let starts_after = ceil && room / stride * stride >= before + length;
            output[i] = room / stride + i64::from(!starts_after);
        }
        Ok((
            self.window(self.lengths, output),
            self.axes.map(|axis| axis.pads[1] as usize),
        ))
    }

    /// The window of the convolution whose output has the shape of this node's input.
    pub(crate) fn transposed(mut self) -> Result<Window> {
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
        let mut result = [0; 2];
        for (i, length) in self.lengths.into_iter().enumerate() {
            let axis = self.axes[i];
            let full = (length - 1) * axis.stride + axis.span() + extra[i];
            let same = self
                .auto_pad
                .starts_with("SAME")
                .then_some(length * axis.stride);
            let wanted = stated.map(|dims| dims[i]).or(same);
            if let Some(wanted) = wanted {
                self.axes[i].pads = self.split(full - wanted);
            }
            result[i] = wanted.unwrap_or(full - axis.pads[0] - axis.pads[1]);
            if result[i] < 1 {
                return Err(invalid!(
                    "its pads {:?} leave nothing of {full} outputs",
                    axis.pads
                ));
            }
        }
        Ok(self.window(result, self.lengths))
    }

    /// Shares padding between the two ends of an axis.
    fn split(&self, total: i64) -> [i64; 2] {
        let (less, more) = (total.max(0) / 2, (total.max(0) + 1) / 2);
        if self.auto_pad == "SAME_UPPER" {
            [less, more]
        } else {
            [more, less]
        }
    }

    fn window(&self, input: [i64; 2], output: [i64; 2]) -> Window {
        let each = |field: fn(&Axis) -> i64| self.axes.map(|axis| field(&axis) as usize);
        Window {
            input: input.map(|len| len as usize),
            output: output.map(|len| len as usize),
            kernel: each(|axis| axis.kernel),
            stride: each(|axis| axis.stride),
            dilation: each(|axis| axis.dilation),
            pad: each(|axis| axis.pads[0]),
        }
    }
}

/// `like` with other channels and another plane.
pub(crate) fn with_plane(like: &[usize], channels: usize, plane: [usize; 2]) -> Dims {
    [like[0], channels]
        .iter()
        .chain(&plane[4 - like.len()..])
        .copied()
        .collect()
}

/// A value for each spatial axis, where `least` is also the default.
fn pair(name: &str, values: Option<&[i64]>, rank: usize, least: i64) -> Result<[i64; 2]> {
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
    Ok(pair)
}
