//! Plans that outlive their pool.

use alloc::vec::Vec;
use core::fmt;

use serde::de::{self, MapAccess, SeqAccess, Visitor, value::MapAccessDeserializer};
use serde::{Deserialize, Deserializer, Serialize};

use super::error::ensure;
use super::{ErrorKind, Order, Pool, Result};
use crate::planners::{Plan, verify};

/// Only a resizable pool's plan needs the later version.
const OFFSETS_VERSION: u32 = 1;
const STACKINGS_VERSION: u32 = 2;

/// A pool's offsets, and a resizable pool's stackings, for any serde format. It fits a pool with
/// the same requests, made in the same sequence.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct SavedPlan(Fields);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename = "SavedPlan")]
struct Fields {
    version: u32,
    start: Order,
    end: Order,
    /// By memory, then by buffer of [`Pool::problem`]; at the maxima.
    offsets: Vec<Vec<u64>>,
    /// By memory, the sequences of its stacking.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    stackings: Vec<Vec<Vec<u32>>>,
}

/// In a format without field names, only the version tells whether `stackings` follows.
struct ByVersion;

impl<'de> Visitor<'de> for ByVersion {
    type Value = Fields;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a saved plan")
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Fields, A::Error> {
        Fields::deserialize(MapAccessDeserializer::new(map))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Fields, A::Error> {
        let missing = de::Error::missing_field;
        let version = seq.next_element()?.ok_or_else(|| missing("version"))?;
        Ok(Fields {
            version,
            start: seq.next_element()?.ok_or_else(|| missing("start"))?,
            end: seq.next_element()?.ok_or_else(|| missing("end"))?,
            offsets: seq.next_element()?.ok_or_else(|| missing("offsets"))?,
            stackings: match version {
                STACKINGS_VERSION => seq.next_element()?.ok_or_else(|| missing("stackings"))?,
                _ => Vec::new(),
            },
        })
    }
}

impl<'de> Deserialize<'de> for SavedPlan {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let names = &["version", "start", "end", "offsets", "stackings"];
        (deserializer.deserialize_struct("SavedPlan", names, ByVersion)).map(Self)
    }
}

impl Pool<'_> {
    /// The current plan.
    ///
    /// # Errors
    /// If there is none.
    pub fn save_plan(&self) -> Result<SavedPlan> {
        let plan = self.current_plan()?;
        let offsets = |memory: u8| match plan.stacks.get(usize::from(memory)) {
            Some(stack) => stack.ceiling.clone(),
            None => self
                .stays_in(plan, memory)
                .map(|(_, stay)| stay.offset)
                .collect(),
        };
        Ok(SavedPlan(Fields {
            version: if plan.stacks.is_empty() {
                OFFSETS_VERSION
            } else {
                STACKINGS_VERSION
            },
            start: plan.window.first,
            end: plan.window.last,
            offsets: (0..=u8::MAX).take(plan.arenas.len()).map(offsets).collect(),
            stackings: plan
                .stacks
                .iter()
                .map(|stack| stack.stacking.sequences())
                .collect(),
        }))
    }

    /// Finalizes with a saved plan instead of a planner. The offsets are verified against the
    /// present requests. A [resizable](Self::make_resizable) pool also takes the saved stackings,
    /// and needs no typical sizes.
    ///
    /// # Errors
    /// As [`finalize`](Self::finalize), or a version of the format that this one cannot read.
    pub fn load_plan(&mut self, saved: &SavedPlan) -> Result<()> {
        let (saved, resizable) = (&saved.0, self.setup.typical.is_some());
        let version = match saved.stackings.is_empty() {
            true => OFFSETS_VERSION,
            false => STACKINGS_VERSION,
        };
        ensure(
            saved.version == version,
            ErrorKind::Invalid("a saved plan is of version 1, or of version 2 with stackings"),
        )?;
        self.solve(saved.start..=saved.end, |memory, posed| {
            let offsets = saved.offsets.get(usize::from(memory)).cloned();
            let verified = verify(posed.problem, Plan::new(offsets.unwrap_or_default()))?;
            match resizable {
                true => posed.load(&verified, saved.stackings.get(usize::from(memory))),
                false => Ok((verified, None)),
            }
        })
    }
}
