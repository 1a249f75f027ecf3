//! From a model's tensors to a placement problem, and from its plan to what the host will do.

pub mod choice;
mod origins;
pub mod packing;
mod replay;
mod sharing;
mod storage;

pub use sharing::{Rules, Sharing};
pub use storage::Storage;

use super::host::{Arena, Host, Layout, MAX_BYTES};
use crate::formats::text::quoted;
use crate::formats::{FormatError, NamedProblem};
use crate::planners::{Plan, VerifiedPlan, verify};

/// An offset for each tensor, or `None` to leave it to the host.
pub type Offsets = Vec<Option<u64>>;

/// Everything in the planned section, where the host puts it under `offsets`.
pub fn audit(
    host: &Host<'_>,
    offsets: &[Option<u64>],
    rules: Rules,
) -> Result<(NamedProblem, Plan, Layout), FormatError> {
    let (storage, plan, layout) = laid_out(host, offsets, rules)?;
    Ok((storage.named()?, plan, layout))
}

fn laid_out<'h>(
    host: &'h Host<'h>,
    offsets: &[Option<u64>],
    rules: Rules,
) -> Result<(Storage<'h>, Plan, Layout), FormatError> {
    let is_lost =
        |&(own, entry): &(usize, usize)| offsets[own].is_none() && offsets[entry].is_some();
    if let Some((variable, entry)) = host.variables().find(is_lost) {
        return Err(FormatError::malformed(format_args!(
            "the plan has an offset for tensor {entry}, so the interpreter gives the variable {} no memory",
            quoted(&host.graph.tensor_name(variable))
        )));
    }
    let layout = host.layout(offsets)?;
    let (storage, plan) = Storage::as_laid_out(host, &layout, rules);
    Ok((storage, plan, layout))
}

/// Offsets that are safe in the host, and what comes of them.
#[derive(Clone)]
pub struct Placed {
    pub offsets: Offsets,
    pub rules: Rules,
    /// For the problem that [`audit`] makes of these offsets.
    pub plan: VerifiedPlan,
    pub arena: Arena,
}

impl Placed {
    pub fn check(host: &Host<'_>, offsets: Offsets, rules: Rules) -> Result<Self, FormatError> {
        let (storage, plan, layout) = laid_out(host, &offsets, rules)?;
        if layout.bytes > MAX_BYTES {
            return Err(FormatError::over_limit(MAX_BYTES, "bytes in the arena"));
        }
        // The verifier keeps buffers apart, and the replay checks the tensors that share one.
        let shares = rules.sharing != Sharing::Nothing;
        let plan = verify(&storage.problem()?, plan).ok();
        let plan = plan.filter(|_| !shares || replay::is_sound(host, &layout, rules.keep_inputs));
        let plan = plan.ok_or_else(|| {
            FormatError::unsupported(
                "no plan was found that keeps the buffers that the interpreter places clear of live tensors",
            )
        })?;
        let arena = host.arena(&offsets, &layout);
        Ok(Self {
            offsets,
            rules,
            plan,
            arena,
        })
    }
}
