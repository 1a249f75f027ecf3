//! How large each value and each step's scratch gets over a range of sizes.
//!
//! Neither need grow with the sizes, so both are taken at sample points. A call that would need
//! more than any sample is not admitted, so a missed point costs a compilation and never a byte.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use smallvec::SmallVec;

use super::domain::Domain;
use super::error::CompileError;
use super::passes::Lowered;
use crate::graph::TensorType;
use crate::ir::{Step, Type, Value};
use crate::kernels::threads::Target;
use crate::select::{self, Setting, TypeId};

/// About how many points are sampled.
const POINTS: f64 = 600.0;

pub(super) struct Extents {
    pub(super) types: Vec<Type>,
    ids: HashMap<Type, TypeId>,
    of_values: Vec<TypeId>,
    /// By type: its most bytes, and what it is at the largest sizes.
    pub(super) most: Vec<usize>,
    largest: Vec<TensorType>,
    /// Values of the symbols, the largest first.
    pub(super) points: Vec<Vec<i64>>,
    /// Points of the domain that break a condition, one for each.
    pub(super) outliers: Vec<Vec<i64>>,
}

/// Some `count` values of a range, dense at its start, where kernels change their methods.
fn ladder([least, most]: [i64; 2], count: i64) -> BTreeSet<i64> {
    let (span, steps) = (most - least, (count / 2).max(1));
    let even =
        (0..=steps).map(|step| (i128::from(span) * i128::from(step) / i128::from(steps)) as i64);
    let early =
        (0..steps - 1).map(|step| step.max((span as f64).powf(step as f64 / steps as f64) as i64));
    let offsets = even.chain(early).chain(
        0..if span < count {
            span
        } else {
            (count / 4).min(5)
        },
    );
    offsets.map(|offset| least + offset.min(span)).collect()
}

impl Extents {
    pub(super) fn new(lowered: &Lowered, domain: &Domain) -> Result<Self, CompileError> {
        let flow = &lowered.draft.flow;
        let mut this = Self {
            types: Vec::new(),
            ids: HashMap::new(),
            of_values: vec![TypeId(0); flow.value_count()],
            most: Vec::new(),
            largest: Vec::new(),
            points: Vec::new(),
            outliers: Vec::new(),
        };
        for value in flow
            .steps()
            .iter()
            .flat_map(|step| step.reads().chain(step.writes()))
            .chain(flow.outputs.iter().copied())
        {
            this.of_values[value.index()] = this.intern(flow.ty(value));
        }
        lowered
            .inputs
            .iter()
            .flatten()
            .chain(lowered.outputs.iter().map(|(ty, _)| ty))
            .for_each(|ty| _ = this.intern(ty));
        this.sample(lowered, domain);
        this.largest = this.at(&this.points[0])?;
        this.most = vec![0; this.types.len()];
        for point in &this.points {
            for (ty, most) in this.at(point)?.iter().zip(&mut this.most) {
                *most = ty.bytes().max(*most);
            }
        }
        Ok(this)
    }

    fn intern(&mut self, ty: &Type) -> TypeId {
        self.ids.get(ty).copied().unwrap_or_else(|| {
            self.ids.insert(ty.clone(), TypeId(self.types.len()));
            self.types.push(ty.clone());
            TypeId(self.types.len() - 1)
        })
    }

    fn sample(&mut self, lowered: &Lowered, domain: &Domain) {
        let symbols = &lowered.draft.flow.symbols;
        let ranged = Vec::from_iter(
            symbols
                .ranges()
                .iter()
                .enumerate()
                .filter(|(_, [least, most])| least < most),
        );
        let (count, mut points) = (
            POINTS.powf(1.0 / ranged.len().max(1) as f64) as i64,
            vec![symbols.largest().to_vec()],
        );
        for (symbol, &range) in ranged {
            // With many symbols, the later ones move alone.
            let starts = if points.len() < POINTS as usize {
                points.clone()
            } else {
                points[..1].to_vec()
            };
            for value in ladder(range, count)
                .into_iter()
                .filter(|&value| value != range[1])
            {
                points.extend(starts.iter().cloned().map(|mut point| {
                    point[symbol] = value;
                    point
                }));
            }
        }
        // The least and the greatest point that break each condition.
        let (conditions, mut broken) = (symbols.conditions(), BTreeMap::<_, [Vec<i64>; 2]>::new());
        for (index, mut point) in points.into_iter().enumerate() {
            domain.complete(&mut point);
            match conditions
                .iter()
                .position(|condition| !condition.holds(&point))
            {
                _ if index > 0 && !domain.admits(&point) => {}
                Some(condition) if index > 0 => {
                    let [greatest, least] = broken
                        .entry(condition)
                        .or_insert_with(|| [point.clone(), point.clone()]);
                    if point > *greatest {
                        *greatest = point;
                    } else if point < *least {
                        *least = point;
                    }
                }
                _ => self.points.push(point),
            }
        }
        self.outliers.extend(broken.into_values().flatten());
        self.outliers.dedup();
    }

    fn at(&self, point: &[i64]) -> Result<Vec<TensorType>, CompileError> {
        self.types
            .iter()
            .map(|ty| ty.at(point))
            .collect::<Result<_, _>>()
            .map_err(|error| CompileError::Options(error.to_string()))
    }

    /// Of an input's or an output's type.
    pub(super) fn id(&self, ty: &Type) -> TypeId {
        self.ids[ty]
    }

    pub(super) fn of(&self, value: Value) -> TypeId {
        self.of_values[value.index()]
    }

    pub(super) fn bytes(&self, value: Value) -> usize {
        self.most[self.of(value).0]
    }

    fn operands(&self, step: &Step) -> [SmallVec<[TypeId; 4]>; 2] {
        [
            step.inputs.iter().map(|&value| self.of(value)).collect(),
            step.writes().map(|value| self.of(value)).collect(),
        ]
    }

    /// Asks something about a step at the largest sizes.
    pub(super) fn ask<R>(
        &self,
        step: &Step,
        question: impl FnOnce(&crate::ir::Op, &Setting<'_>) -> R,
    ) -> R {
        let [inputs, outputs] = &self.operands(step);
        question(
            &step.op,
            &Setting {
                types: &self.largest,
                inputs,
                outputs,
                symbols: &self.points[0],
                target: Target::new(1),
                fetches: false,
            },
        )
    }

    /// The most scratch of each step. `fetches` marks those that may read a weight from its file.
    pub(super) fn scratch(
        &self,
        lowered: &Lowered,
        target: Target,
        fetches: &[bool],
    ) -> Result<Vec<usize>, CompileError> {
        let (steps, mut seen) = (lowered.draft.flow.steps(), BTreeSet::new());
        let need = |index: usize, types: &[TensorType], symbols: &[i64]| {
            let (step, [inputs, outputs]) = (&steps[index], &self.operands(&steps[index]));
            let bytes = select::scratch_bytes(
                &step.op,
                &Setting {
                    types,
                    inputs,
                    outputs,
                    symbols,
                    target,
                    fetches: fetches[index],
                },
            );
            bytes.map_err(|fault| CompileError::at(&lowered.draft.origins[step.origin], fault))
        };
        // Layers repeat, so one step of each kind finds the points that matter.
        let is_new = |&index: &usize| {
            self.points.len() > 1
                && seen.insert((
                    steps[index].op.name(),
                    self.operands(&steps[index]),
                    fetches[index],
                ))
        };
        let mut worst = Vec::from_iter((0..steps.len()).filter(is_new).map(|index| (index, 0, 0)));
        for (number, point) in self.points.iter().enumerate() {
            let types = self.at(point)?;
            for (index, most, at) in &mut worst {
                let bytes = need(*index, &types, point)?;
                if bytes > *most {
                    (*most, *at) = (bytes, number);
                }
            }
        }
        let mut scratch = vec![0; steps.len()];
        for number in BTreeSet::from_iter(worst.into_iter().map(|(.., at)| at).chain([0])) {
            let types = self.at(&self.points[number])?;
            for (index, most) in scratch.iter_mut().enumerate() {
                *most = need(index, &types, &self.points[number])?.max(*most);
            }
        }
        Ok(scratch)
    }
}
