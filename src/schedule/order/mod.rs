//! Chooses the order of steps: the best of a few list schedules, refined exactly around its peak.

mod exact;
mod list;

use super::draft::Draft;
use super::model::Model;
use list::Style;

/// The order with the lowest peak found, which is never above the given order's.
pub(super) fn choose(model: &Model) -> Draft {
    let given = Draft::new(model, (0..model.steps()).collect());
    if !model.options.reorder || model.steps() < 2 {
        return given;
    }
    // A later style wins a tie, and any style beats the given order in one: freeing early and
    // allocating late leaves less to recompute or swap.
    let mut best = given;
    for style in [Style::OnDemand, Style::Cautious, Style::Eager] {
        let order = list::order(model, style);
        if order != best.sequence() {
            let draft = Draft::new(model, order);
            if draft.peak <= best.peak {
                best = draft;
            }
        }
    }
    let refined = exact::refine(model, best.sequence()).map(|order| Draft::new(model, order));
    refined
        .filter(|refined| refined.peak < best.peak)
        .unwrap_or(best)
}
