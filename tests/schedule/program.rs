//! Random programs, described apart from the graph so that oracles need nothing from the scheduler.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tenpool::schedule::{Graph, Step, ValueId, ValueKind};

pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

#[derive(Clone, Debug)]
pub struct Name {
    pub id: ValueId,
    pub root: usize,
    pub offset: usize,
    pub bytes: usize,
    /// Meaningful on roots only.
    pub kind: ValueKind,
}

/// Operands are positions in [`Program::names`].
#[derive(Clone, Debug, Default)]
pub struct Operation {
    pub reads: Vec<usize>,
    pub writes: Vec<usize>,
    pub updates: Vec<usize>,
    pub scratch: u64,
    pub in_place: Vec<(usize, usize)>,
    pub concatenation: bool,
    pub repeatable: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Program {
    pub graph: Graph,
    pub names: Vec<Name>,
    pub operations: Vec<Operation>,
}

/// Programs of at most `steps` steps.
pub fn programs(steps: usize, concatenate: bool) -> impl Strategy<Value = Program> {
    prop::collection::vec(any::<[u8; 24]>(), 0..=steps).prop_map(move |rolls| {
        let mut program = Program::default();
        program.value(8, ValueKind::External);
        program.value(16, ValueKind::External);
        program.value(8, ValueKind::State { swappable: false });
        program.value(24, ValueKind::State { swappable: true });
        program.value(32, ValueKind::Streamed { load_seconds: 0.5 });
        program.value(40, ValueKind::Input);
        program.value(8, ValueKind::Input);
        for dice in rolls {
            program.grow(&mut Dice(&dice), concatenate);
        }
        program
    })
}

struct Dice<'a>(&'a [u8]);

impl Dice<'_> {
    fn below(&mut self, bound: usize) -> usize {
        usize::from(*self.0.split_off_first().unwrap()) % bound
    }

    fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == odds - 1
    }
}

impl Program {
    pub fn kind(&self, name: usize) -> ValueKind {
        self.names[self.names[name].root].kind
    }

    fn value(&mut self, bytes: usize, kind: ValueKind) -> usize {
        let id = self.graph.value(bytes as u64, kind).unwrap();
        self.names.push(Name {
            id,
            root: id.index(),
            offset: 0,
            bytes,
            kind,
        });
        id.index()
    }

    /// Mostly a recent value, which makes chains; sometimes any, which makes long lives.
    fn pick(&self, dice: &mut Dice) -> usize {
        let reach = if dice.one_in(3) { self.names.len() } else { 3 };
        self.names.len() - 1 - dice.below(reach)
    }

    fn grow(&mut self, dice: &mut Dice, concatenate: bool) {
        let mut operation = Operation {
            repeatable: !dice.one_in(12),
            ..Operation::default()
        };
        operation.reads = (0..[1, 1, 1, 2, 2, 2, 3, 0][dice.below(8)])
            .map(|_| self.pick(dice))
            .collect();
        let joined = operation
            .reads
            .iter()
            .map(|&read| self.names[read].bytes)
            .sum();
        match dice.below(12) {
            0..=2 if concatenate && joined <= 256 => {
                operation.concatenation = true;
                operation
                    .writes
                    .push(self.value(joined, ValueKind::Temporary));
            }
            3 => {
                let mutable = |&name: &usize| {
                    matches!(
                        self.kind(name),
                        ValueKind::External | ValueKind::State { .. }
                    )
                };
                let targets: Vec<usize> = (0..self.names.len()).filter(mutable).collect();
                operation.updates.push(targets[dice.below(targets.len())]);
            }
            shape => {
                for output in 0..1 + usize::from(shape == 4) {
                    let mut bytes = [0, 4, 8, 8, 16, 16, 24, 40, 64][dice.below(9)];
                    if !operation.reads.is_empty() && dice.one_in(2) {
                        let input = dice.below(operation.reads.len());
                        bytes = self.names[operation.reads[input]].bytes;
                        operation
                            .in_place
                            .extend([(input, output), (0, output)].iter().take(1 + input));
                    }
                    operation
                        .writes
                        .push(self.value(bytes, ValueKind::Temporary));
                }
                operation.scratch = [0, 0, 0, 12, 48][dice.below(5)];
            }
        }
        self.add(operation, [0.0, 0.01, 0.1, 1.0, 5.0][dice.below(5)]);
        if dice.one_in(6) {
            let source = self.names[self.pick(dice)].clone();
            let (offset, bytes) =
                [(0, source.bytes), (source.bytes / 4, source.bytes / 2)][dice.below(2)];
            let id = self
                .graph
                .view(source.id, offset as u64, bytes as u64)
                .unwrap();
            self.names.push(Name {
                id,
                offset: source.offset + offset,
                bytes,
                ..source
            });
        }
        let last = self.names.last().unwrap().clone();
        if dice.one_in(8) && self.kind(last.root) == ValueKind::Temporary {
            self.graph.mark_output(last.id).unwrap();
            self.names[last.root].kind = ValueKind::Output;
        }
    }

    fn add(&mut self, operation: Operation, seconds: f64) {
        let ids = |names: &[usize]| {
            names
                .iter()
                .map(|&name| self.names[name].id)
                .collect::<Vec<_>>()
        };
        let mut step = Step::new(seconds)
            .reads(ids(&operation.reads))
            .writes(ids(&operation.writes))
            .updates(ids(&operation.updates))
            .scratch(operation.scratch);
        for &(input, output) in &operation.in_place {
            step = step.in_place(input, output);
        }
        if operation.concatenation {
            step = step.concatenation();
        }
        if !operation.repeatable {
            step = step.not_repeatable();
        }
        self.graph.step(step).unwrap();
        self.operations.push(operation);
    }
}
