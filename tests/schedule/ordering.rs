//! The choice of order, against brute force and by example.

use std::collections::HashMap;

use proptest::prelude::*;
use tenpool::schedule::{Options, Schedule, Step, ValueKind};

use crate::program::{Program, programs, seeded};
use crate::sketch::{Sketch, read};

/// Tries every order. Sets of steps are bit masks.
struct BruteForce<'a> {
    program: &'a Program,
    known: HashMap<u32, u64>,
}

impl BruteForce<'_> {
    fn names(&self, list: &[usize], root: usize) -> usize {
        list.iter()
            .filter(|&&name| self.program.names[name].root == root)
            .count()
    }

    fn must_follow(&self, later: usize, earlier: usize) -> bool {
        let (later, earlier) = (
            &self.program.operations[later],
            &self.program.operations[earlier],
        );
        let meet = |a: &[usize], b: &[usize]| {
            a.iter()
                .any(|&name| self.names(b, self.program.names[name].root) > 0)
        };
        meet(&later.reads, &earlier.writes)
            || meet(&later.reads, &earlier.updates)
            || meet(&later.updates, &earlier.reads)
            || meet(&later.updates, &earlier.updates)
    }

    fn is_held(&self, root: usize, done: u32) -> bool {
        let steps = || self.program.operations.iter().enumerate();
        let written = steps()
            .any(|(step, operation)| done >> step & 1 == 1 && operation.writes.contains(&root));
        match self.program.kind(root) {
            ValueKind::External => false,
            ValueKind::Output => written,
            kind @ (ValueKind::Temporary | ValueKind::Input) => {
                (written || kind == ValueKind::Input)
                    && steps().any(|(step, operation)| {
                        done >> step & 1 == 0 && self.names(&operation.reads, root) > 0
                    })
            }
            _ => true,
        }
    }

    fn level(&self, done: u32, step: usize) -> u64 {
        let (names, operation) = (&self.program.names, &self.program.operations[step]);
        let held =
            (0..names.len()).filter(|&name| names[name].root == name && self.is_held(name, done));
        let total: usize = held
            .chain(operation.writes.iter().copied())
            .map(|name| names[name].bytes)
            .sum();
        let savings = operation.in_place.iter().filter_map(|&(input, output)| {
            let (input, output) = (
                &names[operation.reads[input]],
                &names[operation.writes[output]],
            );
            let whole = input.bytes == names[input.root].bytes && input.bytes == output.bytes;
            let dies = matches!(
                self.program.kind(input.root),
                ValueKind::Temporary | ValueKind::Input
            ) && !self.is_held(input.root, done | 1 << step);
            (whole && dies && self.names(&operation.reads, input.root) == 1).then_some(input.bytes)
        });
        (total - savings.max().unwrap_or(0)) as u64 + operation.scratch
    }

    fn least_peak(&mut self, done: u32) -> u64 {
        if let Some(&peak) = self.known.get(&done) {
            return peak;
        }
        let is_ready = |&step: &usize| {
            done >> step & 1 == 0
                && (0..step)
                    .all(|earlier| done >> earlier & 1 == 1 || !self.must_follow(step, earlier))
        };
        let ready: Vec<usize> = (0..self.program.operations.len())
            .filter(is_ready)
            .collect();
        let peaks = ready.into_iter().map(|step| {
            self.level(done, step)
                .max(self.least_peak(done | 1 << step))
        });
        let peak = peaks.min().unwrap_or(0);
        self.known.insert(done, peak);
        peak
    }
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn small_graphs_get_the_best_order(program in programs(14, false)) {
        prop_assume!(!program.operations.is_empty());
        let mut options = Options::default();
        options.negligible_share = 0.0;
        let best = BruteForce { program: &program, known: HashMap::new() }.least_peak(0);
        prop_assert_eq!(program.graph.schedule(&options).unwrap().peak_bytes, best);
    }
}

fn order(schedule: &Schedule) -> Vec<usize> {
    schedule
        .entries
        .iter()
        .map(|entry| entry.step.index())
        .collect()
}

#[test]
fn every_region_of_a_long_graph_gets_its_best_order() {
    let mut sketch = Sketch::default();
    let mut trunk = sketch.make(1, read([]));
    for _ in 0..300 {
        // The branch with the larger hump must go first, though it comes second and is shallower.
        let small = sketch.make(50, read([trunk]));
        let small = sketch.make(30, read([small]));
        let small = sketch.make(30, read([small]));
        let large = sketch.make(100, read([trunk]));
        let large = sketch.make(10, read([large]));
        trunk = sketch.make(1, read([small, large]));
    }
    assert_eq!(
        sketch
            .schedule(|options| options.reorder = false)
            .peak_bytes,
        140
    );
    assert_eq!(sketch.schedule(|_| ()).peak_bytes, 111);
}

#[test]
fn branches_too_many_to_search_finish_one_at_a_time() {
    let mut sketch = Sketch::default();
    let root = sketch.make(1, read([]));
    let wide: Vec<_> = (0..200).map(|_| sketch.make(1000, read([root]))).collect();
    let narrow: Vec<_> = wide
        .into_iter()
        .map(|value| sketch.make(1, read([value])))
        .collect();
    sketch.output(1, Step::new(1.0).reads(narrow));
    assert_eq!(sketch.schedule(|_| ()).peak_bytes, 1200);
}

#[test]
fn weights_are_prepared_late_and_updated_early() {
    let mut sketch = Sketch::default();
    let [input, weight] = [8, 8].map(|bytes| sketch.value(bytes, ValueKind::External));
    let unpacked = sketch.make(8, read([weight]));
    let transposed = sketch.make(8, read([unpacked]));
    let mut x = sketch.make(8, read([input]));
    for _ in 0..2 {
        x = sketch.make(8, read([x]));
    }
    let y = sketch.make(8, read([x, transposed]));
    let gradient = sketch.make(8, read([y, x]));
    let z = sketch.make(16, read([y, gradient]));
    // The peak is here whatever the order, so only the preferences decide.
    sketch.output(1000, read([z]));
    sketch.add(read([gradient]).updates([weight]));
    assert_eq!(
        order(&sketch.schedule(|_| ())),
        [2, 3, 4, 0, 1, 5, 6, 9, 7, 8]
    );
}
