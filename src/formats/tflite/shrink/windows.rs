//! Convolutions and pooling as windows that slide over a padded image.

use crate::bands::{PaddedCopy, Padding, Window};
use crate::formats::tflite::file::graph::{Graph, Operator, Tensor};
use crate::formats::tflite::file::schema::Kind::*;
use crate::formats::tflite::file::schema::element::{FLOAT32, INT8};
use crate::formats::tflite::file::schema::options::*;
use smallvec::SmallVec;

pub const CHANNEL_AXIS: usize = 3;

/// Rows before and after each axis.
pub type Margins = SmallVec<[[u32; 2]; 4]>;

pub struct Sliding {
    /// For each axis of the image.
    pub windows: [Window; 4],
    pub margins: Margins,
    /// Whether `SAME` padding gives those margins.
    is_same: bool,
    /// If not, the height and width of a filter for which it does, once zeros are appended.
    ///
    /// PyTorch pads both sides for a stride of two, where `SAME` pads only the end. Without this,
    /// every band of such a layer would be held twice, to pad it.
    pub widened: Option<[i32; 2]>,
    /// Whether a padded copy gives the same result. Pooling skips its margins.
    takes_copy: bool,
}

fn padded(extent: i32, [before, after]: [u32; 2]) -> u64 {
    extent as u64 + u64::from(before) + u64::from(after)
}

/// What a `PAD` adds, if its operands agree.
pub fn margins(graph: &Graph<'_>, pad: &Operator<'_>) -> Option<Margins> {
    let (input, output, list) = (
        graph.input(pad, 0)?,
        graph.output(pad)?,
        graph.input(pad, 1)?.integers()?,
    );
    let pair =
        |&[before, after]: &[i32; 2]| Some([before.try_into().ok()?, after.try_into().ok()?]);
    let margins: Margins = list.as_chunks().0.iter().map(pair).collect::<Option<_>>()?;
    let extents = input
        .shape
        .iter()
        .zip(&margins)
        .map(|(&extent, &margins)| padded(extent, margins));
    let agrees = extents.eq(output.shape.iter().map(|&extent| extent as u64));
    (agrees && margins.len() == input.shape.len()).then_some(margins)
}

/// The height and width of a filter to which zeros add little work, and exactly nothing to a sum.
fn widenable_filter(
    graph: &Graph<'_>,
    operator: &Operator<'_>,
    image: &Tensor<'_>,
) -> Option<[i32; 2]> {
    let filter = graph.input(operator, 1)?;
    let [_, height, width, _] = filter.shape[..] else {
        return None;
    };
    let is_exact = image.element != FLOAT32
        && filter.element == INT8
        && filter.data.len() as u64 == filter.bytes()
        && filter.bytes() > 0
        && filter.zero_points.iter().all(|&point| point == [0; 8]);
    (operator.code.kind == DEPTHWISE_CONV_2D && is_exact).then_some([height, width])
}

impl Sliding {
    /// With a `pad` before it, the operator slides over that one's input.
    pub fn of(
        graph: &Graph<'_>,
        operator: &Operator<'_>,
        pad: Option<&Operator<'_>>,
    ) -> Option<Self> {
        let (image, output) = (
            graph.input(pad.unwrap_or(operator), 0)?,
            graph.output(operator)?,
        );
        let (kind, options) = (operator.code.kind, operator.options);
        let mut sliding = Self {
            windows: [Window::SAME_ROW; 4],
            margins: pad.map_or(Some(Margins::from([[0; 2]; 4])), |pad| margins(graph, pad))?,
            is_same: true,
            widened: None,
            takes_copy: matches!(kind, CONV_2D | DEPTHWISE_CONV_2D),
        };
        let padding = options
            .byte(PADDING)
            .filter(|&padding| padding == VALID || (padding == SAME && pad.is_none()))?;
        if image.shape.len() != 4 || output.shape.len() != 4 || image.shape[0] != output.shape[0] {
            return None;
        }
        if sliding.margins[0] != [0; 2] || sliding.margins[CHANNEL_AXIS] != [0; 2] {
            return None;
        }
        let mut widened = widenable_filter(graph, operator, image);
        // Options give the width first.
        for (axis, after_width) in [(1, 1), (2, 0)] {
            let option = |slot: usize, default| {
                u64::try_from(options.integer(slot + after_width, default)?).ok()
            };
            let dilated = |slot| {
                Some(graph.input(operator, 1)?.extent(axis)?.checked_sub(1)? * option(slot, 1)? + 1)
            };
            let size = match kind {
                CONV_2D => dilated(CONV_DILATION_WIDTH)?,
                DEPTHWISE_CONV_2D => dilated(DEPTHWISE_DILATION_WIDTH)?,
                AVERAGE_POOL_2D | MAX_POOL_2D => option(POOL_WIDTH, 0)?,
                _ => return None,
            };
            let (extent, stride) = (image.extent(axis)?, option(STRIDE_WIDTH, 0)?);
            if ![size, stride]
                .iter()
                .all(|number| (1..1 << 16).contains(number))
                || extent == 0
            {
                return None;
            }
            let same_rows = extent.div_ceil(stride);
            let margins_for =
                |size: u64| ((same_rows - 1) * stride + size).saturating_sub(extent) as u32;
            let total = margins_for(size);
            if padding == SAME {
                sliding.margins[axis] = [total / 2, total - total / 2];
            }
            let [before, _] = sliding.margins[axis];
            let rows =
                padded(image.shape[axis], sliding.margins[axis]).checked_sub(size)? / stride + 1;
            if output.extent(axis) != Some(rows) {
                return None;
            }
            let is_same_at = |size| rows == same_rows && before == margins_for(size) / 2;
            sliding.is_same &= is_same_at(size);
            match &mut widened {
                _ if is_same_at(size) => {}
                Some(filter)
                    if filter[axis - 1] as u64 == size && size > 1 && is_same_at(size + 1) =>
                {
                    filter[axis - 1] += 1
                }
                _ => widened = None,
            }
            sliding.windows[axis] = Window {
                size: size as u32,
                stride: stride as u32,
                before,
            };
        }
        sliding.widened = widened.filter(|_| !sliding.is_same);
        Some(sliding)
    }

    /// How a band along `axis` of `image` can get its margins.
    pub fn padding(&self, image: &Tensor<'_>, axis: usize) -> Padding {
        let others = || (0..4).filter(|&other| other != axis);
        let extents = others().map(|other| padded(image.shape[other], self.margins[other]));
        let copy = PaddedCopy {
            row_bytes: extents
                .fold(image.element_bytes(), u64::saturating_mul)
                .min(1 << 31),
            always: others().any(|other| self.margins[other] != [0; 2]),
        };
        match (self.takes_copy, self.is_same || self.widened.is_some()) {
            _ if !copy.always && self.margins[axis] == [0; 2] => Padding::Needless,
            (true, true) => Padding::Either(copy),
            (true, false) => Padding::Copy(copy),
            (false, _) => Padding::Implicit,
        }
    }
}
