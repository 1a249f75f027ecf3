//! Chooses the order of steps: the best of a few list schedules, refined exactly around its peak.

mod exact;
mod list;

use super::draft::Draft;
use super::model::Model;
use list::Style;

/// Up to `count` distinct orders. The first has the lowest peak found, which is never above the
/// given order's. Under a budget, one of the others may need less recomputation.
pub(super) fn choose(model: &Model, count: usize) -> Vec<Draft> {
    let mut best = Draft::new(model, (0..model.steps()).collect());
    if !model.options.reorder || model.steps() < 2 {
        return vec![best];
    }
    let mut others: Vec<Draft> = Vec::new();
    let mut keep = |loser: Draft| {
        let is_new = |other: &Draft| other.sequence() != loser.sequence();
        if others.len() + 1 < count && others.iter().all(is_new) {
            others.push(loser);
        }
    };
    // A later style wins a tie, and any style beats the given order in one: freeing early and
    // allocating late leaves less to recompute or swap.
    for style in [Style::OnDemand, Style::Cautious, Style::Eager] {
        let order = list::order(model, style);
        if order != best.sequence() {
            let mut draft = Draft::new(model, order);
            if draft.peak <= best.peak {
                std::mem::swap(&mut draft, &mut best);
            }
            keep(draft);
        }
    }
    let refined = exact::refine(model, best.sequence()).map(|order| Draft::new(model, order));
    if let Some(refined) = refined.filter(|refined| refined.peak < best.peak) {
        best = refined;
    }
    others.insert(0, best);
    others
}
